{{/* The value of --web.auth. Empty leaves it to the web config file: the exporter stops if that lets everyone in. */}}
{{- define "kueue-exporter.webAuth" -}}
{{- default (ternary "kubernetes" "" (empty .Values.webConfig.secret)) .Values.webAuth -}}
{{- end -}}

{{- define "kueue-exporter.needsTokens" -}}
{{- if eq (include "kueue-exporter.webAuth" .) "kubernetes" }}true{{ end }}
{{- end -}}

{{/* After `helm upgrade --reuse-values` the value tls may be absent. */}}
{{- define "kueue-exporter.behindProxy" -}}
{{- if (.Values.tls).behindProxy }}true{{ end }}
{{- end -}}

{{- define "kueue-exporter.makesCertificate" -}}
{{- $provided := or .Values.webConfig.secret (.Values.tls).secret (.Values.tls).behindProxy }}
{{- if and (include "kueue-exporter.needsTokens" .) (not $provided) }}true{{ end }}
{{- end -}}

{{/* The Secret that the chart's own web config file serves. Empty where there is no such file. */}}
{{- define "kueue-exporter.tlsSecret" -}}
{{- if include "kueue-exporter.makesCertificate" . }}
{{- include "kueue-exporter.fullname" . }}-certificate
{{- else }}
{{- default "" (.Values.tls).secret }}
{{- end }}
{{- end -}}

{{- define "kueue-exporter.scheme" -}}
{{- if or .Values.webConfig.tls (include "kueue-exporter.tlsSecret" .) }}https{{ else }}http{{ end }}
{{- end -}}

{{- define "kueue-exporter.serviceHost" -}}
{{- include "kueue-exporter.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "kueue-exporter.checkWebValues" -}}
{{- $web := .Values.webConfig }}
{{- if and (or $web.tls $web.extraSecrets) (not $web.secret) }}
{{- fail "webConfig.tls and webConfig.extraSecrets need webConfig.secret, the Secret that holds the web config file" }}
{{- end }}
{{- if and $web.secret (.Values.tls).secret }}
{{- fail "set only one of tls.secret and webConfig.secret; a web config file's certificate goes in webConfig.extraSecrets" }}
{{- end }}
{{- if include "kueue-exporter.needsTokens" . }}
{{- if and $web.secret (not $web.tls) (not (.Values.tls).behindProxy) }}
{{- fail "tokens would travel unencrypted: switch TLS on in the web config file and set webConfig.tls, or set tls.behindProxy" }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled .Values.serviceMonitor.basicAuth }}
{{- fail "serviceMonitor.basicAuth cannot be used where the exporter asks for tokens: put the passwords in webConfig.secret, and leave webAuth empty" }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Prometheus Operator drops a ServiceMonitor whose timeout is longer than its interval. */}}
{{- define "kueue-exporter.scrapeTimeout" -}}
{{- $timeout := default "" .scrapeTimeout }}
{{- with .interval }}
{{- $interval := include "kueue-exporter.seconds" . | atoi }}
{{- $timeout = default (printf "%ds" (div (mul $interval 2) 3 | min 20 | max 1)) $timeout }}
{{- if gt (include "kueue-exporter.seconds" $timeout | atoi) $interval }}
{{- fail (printf "serviceMonitor.interval (%s) must be at least serviceMonitor.scrapeTimeout (%s), which follows it if left empty" . $timeout) }}
{{- end }}
{{- end }}
{{- $timeout }}
{{- end -}}
