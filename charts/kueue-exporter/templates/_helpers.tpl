{{- define "kueue-exporter.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "kueue-exporter.fullname" -}}
{{- $name := include "kueue-exporter.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- default $joined .Values.fullnameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where releases of one name must not collide. */}}
{{- define "kueue-exporter.globalName" -}}
{{- printf "%s:%s" .Release.Namespace (include "kueue-exporter.fullname" .) -}}
{{- end -}}

{{- define "kueue-exporter.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- default (include "kueue-exporter.fullname" .) .Values.serviceAccount.name -}}
{{- else -}}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "kueue-exporter.selectorLabels" -}}
app.kubernetes.io/name: {{ include "kueue-exporter.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes root, and optionally labels. No value can replace a label that the selectors use. */}}
{{- define "kueue-exporter.labels" -}}
{{- $root := .root -}}
{{- $standard := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") -}}
{{- $selector := include "kueue-exporter.selectorLabels" $root | fromYaml -}}
{{- mergeOverwrite $standard (default dict $root.Values.extraLabels) (default dict .labels) $selector | toYaml -}}
{{- end -}}

{{/* Takes root, and optionally name, namespace, clusterScoped, labels and annotations. */}}
{{- define "kueue-exporter.metadata" -}}
metadata:
  name: {{ default (include "kueue-exporter.fullname" .root) .name | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ default .root.Release.Namespace .namespace | quote }}
  {{- end }}
  labels: {{- include "kueue-exporter.labels" . | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "kueue-exporter.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ default .Chart.AppVersion .Values.image.tag }}
{{- end -}}
{{- end -}}

{{/* Three quarters of a claim, which also holds the file system and SQLite's journal. */}}
{{- define "kueue-exporter.historyMaxSize" -}}
{{- if .maxSize -}}
{{ .maxSize }}
{{- else if .size -}}
{{- $mebibytes := get (dict "M" 1 "Mi" 1 "G" 953 "Gi" 1024 "T" 953674 "Ti" 1048576) (regexFind "[A-Za-z]+" .size) -}}
{{ mul (atoi (regexFind "[0-9]+" .size)) $mebibytes 768 | printf "%dKi" }}
{{- end -}}
{{- end -}}
