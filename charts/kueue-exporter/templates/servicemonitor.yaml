{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "kueue-exporter.metadata" (dict "root" . "labels" $monitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "kueue-exporter.selectorLabels" . | nindent 6 }}
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  endpoints:
    - port: metrics
      path: /metrics
      scheme: {{ include "kueue-exporter.scheme" . }}
      # If true, enforcedNamespaceLabel would overwrite a job's namespace, and not move it to exported_namespace.
      honorLabels: false
      {{- range $field := list "interval" "tlsConfig" "basicAuth" "authorization" "metricRelabelings" }}
      {{- with get $monitor $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with include "kueue-exporter.scrapeTimeout" $monitor }}
      scrapeTimeout: {{ . }}
      {{- end }}
      {{- if and (include "kueue-exporter.tlsSecret" .) (not $monitor.tlsConfig) }}
      tlsConfig:
        serverName: {{ include "kueue-exporter.serviceHost" . }}
        ca:
          {{- if include "kueue-exporter.makesCertificate" . }}
          configMap: {name: {{ include "kueue-exporter.fullname" . }}-ca, key: ca.crt}
          {{- else }}
          secret: {name: {{ quote .Values.tls.secret }}, key: ca.crt}
          {{- end }}
      {{- end }}
      {{- with include "kueue-exporter.scraper" . }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      relabelings:
        # The name that the rules and dashboards expect, whatever the release is called.
        - action: replace
          targetLabel: job
          replacement: kueue-exporter
        # `namespace` names the tenant. A series that has none must not take the exporter's own.
        - action: labeldrop
          regex: namespace
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
