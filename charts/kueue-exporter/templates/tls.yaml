{{- $name := include "kueue-exporter.fullname" . }}
{{- $secret := include "kueue-exporter.tlsSecret" . }}
{{- if $secret }}
apiVersion: v1
kind: ConfigMap
{{ include "kueue-exporter.metadata" (dict "root" . "name" (print $name "-web-config")) }}
data:
  web-config.yaml: |
    tls_server_config: {cert_file: tls.crt, key_file: tls.key}
{{- end }}
{{- if include "kueue-exporter.makesCertificate" . }}
{{- $data := dig "data" dict (lookup "v1" "Secret" .Release.Namespace $secret) }}
{{- if not (and (get $data "tls.crt") (get $data "tls.key") (get $data "ca.crt")) }}
{{- /* The CA's key is thrown away, so trusting the CA means trusting this one certificate. */}}
{{- $ca := genCA "kueue-exporter CA" 3650 }}
{{- $host := include "kueue-exporter.serviceHost" . }}
{{- /* localhost is for a port-forward. */}}
{{- $hosts := list $name (trimSuffix ".svc" $host) $host (print $host ".cluster.local") "localhost" }}
{{- $issued := genSignedCert $name (list "127.0.0.1" "::1") $hosts 3650 $ca }}
{{- $data = dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
{{ include "kueue-exporter.metadata" (dict "root" . "name" $secret) }}
data: {{- toYaml $data | nindent 2 }}
---
# For clients, which must not need to read the key's Secret.
apiVersion: v1
kind: ConfigMap
{{ include "kueue-exporter.metadata" (dict "root" . "name" (print $name "-ca")) }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | quote }}
{{- end }}
