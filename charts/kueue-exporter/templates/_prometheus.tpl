{{/* The flags for reading GPU use, as JSON. */}}
{{- define "kueue-exporter.prometheusFlags" -}}
{{- $values := .Values.prometheus }}
{{- $flags := dict
  "prometheus" $values.url
  "prometheus.selector" $values.selector
  "prometheus.username" $values.username
  "prometheus.timeout" $values.timeout
  "gpus-idle-after" .Values.gpusIdleAfter }}
{{- $keys := default dict $values.keys }}
{{- if ne (empty $values.secret) (empty (compact (values $keys))) }}
{{- fail "prometheus.secret and prometheus.keys need each other" }}
{{- end }}
{{- range $file, $key := $keys }}
{{- if $key }}
{{- $_ := set $flags (printf "prometheus.%s-file" $file) (printf "/etc/kueue-exporter-prometheus/%s" $key) }}
{{- end }}
{{- end }}
{{- if gt (len (compact (list $values.serviceAccountToken $keys.token $values.username))) 1 }}
{{- fail "give only one of prometheus.serviceAccountToken, prometheus.keys.token and prometheus.username" }}
{{- end }}
{{- if and (or $values.serviceAccountToken $keys.token $values.username) (not (hasPrefix "https://" $values.url)) }}
{{- fail "prometheus.url must be https, since a credential is sent to it" }}
{{- end }}
{{- if $values.serviceAccountToken }}
{{- $_ := set $flags "prometheus.token-file" "/var/run/secrets/kubernetes.io/serviceaccount/token" }}
{{- end }}
{{- toJson $flags }}
{{- end }}
