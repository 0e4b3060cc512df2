{{- if .Values.rbac.create }}
{{- include "kueue-exporter.grant" (dict "root" . "rules" "kueue-exporter.clusterRules") }}
{{- if include "kueue-exporter.needsTokens" . }}
{{- include "kueue-exporter.grant" (dict "root" . "rules" "kueue-exporter.reviewRules" "suffix" ":reviews") }}
{{- end }}
{{- with include "kueue-exporter.scraper" . }}
{{- include "kueue-exporter.grant" (dict "root" $ "rules" "kueue-exporter.scraperRules" "suffix" ":scraper" "account" .) }}
{{- end }}
{{- range .Values.namespaces }}
{{- include "kueue-exporter.grant" (dict "root" $ "rules" "kueue-exporter.tenantRules" "namespace" .) }}
{{- end }}
{{- if .Values.kueue.configMapRenamed }}
{{- include "kueue-exporter.grant" (dict "root" . "rules" "kueue-exporter.configMapRules" "namespace" .Values.kueue.namespace "suffix" ":kueue") }}
{{- end }}
{{- if and .Values.kai.enabled .Values.kai.namespace }}
{{- include "kueue-exporter.grant" (dict "root" . "rules" "kueue-exporter.kaiControllerRules" "namespace" .Values.kai.namespace "suffix" ":kai") }}
{{- end }}
{{- end }}
