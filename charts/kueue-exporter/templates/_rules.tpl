{{- define "kueue-exporter.seconds" -}}
{{- $units := dict "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800 -}}
{{- $total := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]" . -1 -}}
{{- $total = add $total (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[a-z]" .))) -}}
{{- end -}}
{{- $total -}}
{{- end -}}

{{/* Where the runbooks are: as the values say, else under the status page. No other address reaches a pager's reader. */}}
{{- define "kueue-exporter.runbooks" -}}
{{- if .Values.alerts.runbookUrl -}}
  {{- trimSuffix "/" .Values.alerts.runbookUrl -}}
{{- else if .Values.alerts.pageUrl -}}
  {{- trimSuffix "/" .Values.alerts.pageUrl }}/runbooks
{{- end -}}
{{- end -}}

{{/* Changes an alerting rule in place. Takes rule, override, alerts and runbooks. docs/alerts.md says where a duration stands. */}}
{{- define "kueue-exporter.adaptAlert" -}}
{{- $rule := .rule -}}
{{- with .override.duration -}}
  {{- $marked := "[0-9]+ # duration" -}}
  {{- if hasKey $rule "for" -}}
    {{- $_ := set $rule "for" . -}}
  {{- else if regexMatch $marked $rule.expr -}}
    {{- $seconds := include "kueue-exporter.seconds" . -}}
    {{- $_ := set $rule "expr" (regexReplaceAllLiteral $marked $rule.expr (print $seconds " # duration")) -}}
  {{- else -}}
    {{- fail (printf "alerts.overrides: %s has no duration to change" $rule.alert) -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $rule "labels" (mergeOverwrite $rule.labels (default dict .alerts.labels) (default dict .override.labels)) -}}
{{- with .runbooks -}}
  {{- $_ := set $rule.annotations "runbook_url" (print . "/" $rule.alert ".md") -}}
{{- end -}}
{{- with .alerts.pageUrl -}}
  {{- $page := print "$page := " (trimSuffix "/" . | quote) -}}
  {{- $_ := set $rule.annotations "description" (replace `$page := ""` $page $rule.annotations.description) -}}
{{- end -}}
{{- end -}}

{{/* The groups of alerts/*.rules.yaml as one rule file. */}}
{{- define "kueue-exporter.rules" -}}
{{- $alerts := .Values.alerts -}}
{{- $overrides := default dict $alerts.overrides -}}
{{- $productOn := dict "kaiwo.rules.yaml" .Values.kaiwo.enabled "kai.rules.yaml" .Values.kai.enabled -}}
{{- $runbooks := include "kueue-exporter.runbooks" . -}}
{{- $groups := list -}}
{{- $known := list -}}
{{- range $path, $_ := .Files.Glob "alerts/*.rules.yaml" -}}
  {{- $file := $.Files.Get $path | fromYaml -}}
  {{- range $group := required (printf "%s is not a rule file" $path) $file.groups -}}
    {{- $rules := list -}}
    {{- range $rule := $group.rules -}}
      {{- $override := dig $rule.alert dict $overrides -}}
      {{- $known = append $known $rule.alert -}}
      {{- include "kueue-exporter.adaptAlert" (dict "rule" $rule "override" $override "alerts" $alerts "runbooks" $runbooks) -}}
      {{- if dig "enabled" true $override -}}
        {{- $rules = append $rules $rule -}}
      {{- end -}}
    {{- end -}}
    {{- if and $rules (dig (base $path) true $productOn) -}}
      {{- $groups = append $groups (set $group "rules" $rules) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if not $known -}}
  {{- fail "no rules found: the chart's alerts is a symbolic link, so use the chart inside a clone, or packaged" -}}
{{- end -}}
{{- range $name, $_ := $overrides -}}
  {{- if not (has $name $known) -}}
    {{- fail (printf "alerts.overrides: there is no alert %s; there are %s" $name ($known | uniq | sortAlpha | join ", ")) -}}
  {{- end -}}
{{- end -}}
{{- dict "groups" $groups | toYaml -}}
{{- end -}}
