{{- with include "kueue-exporter.scraper" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "kueue-exporter.metadata" (dict "root" $ "name" .) }}
automountServiceAccountToken: false
---
# Kubernetes fills in the token.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
{{ include "kueue-exporter.metadata" (dict "root" $ "name" . "annotations" (dict "kubernetes.io/service-account.name" .)) }}
{{- end }}
