{{- $web := .Values.webConfig }}
{{- $history := default dict .Values.history }}
{{- $prometheus := default dict .Values.prometheus }}
{{- $prometheusSecret := and $prometheus.url $prometheus.secret }}
{{- $tlsSecret := include "kueue-exporter.tlsSecret" . }}
{{- include "kueue-exporter.checkWebValues" . }}
apiVersion: apps/v1
{{- /* Only a StatefulSet gives each replica a claim of its own. */}}
kind: {{ if $history.size }}StatefulSet{{ else }}Deployment{{ end }}
{{ include "kueue-exporter.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "kueue-exporter.selectorLabels" . | nindent 6 }}
  {{- if $history.size }}
  serviceName: {{ include "kueue-exporter.fullname" . | quote }}
  # A claim that cannot bind holds up only its own replica.
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: history
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $history.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $history.size }}
  {{- else }}
  strategy:
    # The old pod serves until the new one has listed everything.
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  {{- end }}
  template:
    metadata:
      labels: {{- include "kueue-exporter.labels" (dict "root" . "labels" .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "kueue-exporter.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      # A Service's variables, such as KUEUE_EXPORTER_PORT, share their prefix with the exporter's flags.
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: exporter
          image: {{ include "kueue-exporter.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --web.listen-address=:8080
            - --history.path=/var/lib/kueue-exporter/history.db
            - {{ ternary "--kaiwo" "--no-kaiwo" .Values.kaiwo.enabled }}
            - {{ ternary "--kai" "--no-kai" .Values.kai.enabled }}
            {{- /* Permissions that were granted by hand may not cover Pods, and --pods would alert on that. */}}
            {{- if not (include "kueue-exporter.readsPods" .) }}
            - --no-pods
            {{- else if .Values.rbac.create }}
            - --pods
            {{- end }}
            {{- range .Values.jobKinds }}
            - --job-kind={{ .kind }}={{ .resource }}.{{ .group }}
            {{- end }}
            {{- if $web.secret }}
            - --web.config.file=/etc/kueue-exporter/{{ $web.key }}
            {{- else if $tlsSecret }}
            - --web.config.file=/etc/kueue-exporter/web-config.yaml
            {{- end }}
            {{- with include "kueue-exporter.webAuth" . }}
            - --web.auth={{ . }}
            {{- end }}
            {{- if include "kueue-exporter.behindProxy" . }}
            - --web.behind-tls-proxy
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range .Values.accelerators }}
            - {{ printf "--accelerator=%s" . | quote }}
            {{- end }}
            {{- range .Values.accountingResources }}
            - {{ printf "--accounting-resource=%s" . | quote }}
            {{- end }}
            {{- $flags := dict
              "team-label" .Values.teamLabel
              "scrape-interval" .Values.serviceMonitor.interval
              "selector" .Values.selector
              "qps" .Values.qps
              "burst" .Values.burst
              "max-groups" .Values.maxGroups
              "max-named-workloads" .Values.maxNamedWorkloads
              "kueue-namespace" .Values.kueue.namespace
              "pods-ready-timeout" .Values.kueue.podsReadyTimeout
              "pods-ready-recovery-timeout" .Values.kueue.podsReadyRecoveryTimeout
              "history.retention" $history.retention
              "history.max-size" (include "kueue-exporter.historyMaxSize" $history)
              "log.level" .Values.log.level
              "log.format" .Values.log.format }}
            {{- if $prometheus.url }}
            {{- $flags = merge $flags (include "kueue-exporter.prometheusFlags" . | fromJson) }}
            {{- range $prometheus.headers }}
            - {{ printf "--prometheus.header=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- range $flag, $value := $flags }}
            {{- /* toJson, because Helm would print a million as 1e+06. */}}
            {{- $text := ternary (toString $value) (toJson $value) (kindIs "string" $value) }}
            {{- if not (has $text (list "" "null")) }}
            - {{ printf "--%s=%s" $flag $text | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
          {{- range $probe, $path := dict "startupProbe" "/readyz" "readinessProbe" "/readyz" "livenessProbe" "/healthz" }}
          {{ $probe }}:
            httpGet:
              path: {{ $path }}
              port: metrics
              scheme: {{ include "kueue-exporter.scheme" $ | upper }}
            {{- with get $.Values $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: history
              mountPath: /var/lib/kueue-exporter
      {{- if or $web.secret $tlsSecret }}
            - name: web-config
              mountPath: /etc/kueue-exporter
              readOnly: true
      {{- end }}
      {{- if $prometheusSecret }}
            - name: prometheus
              mountPath: /etc/kueue-exporter-prometheus
              readOnly: true
      {{- end }}
      {{- if or $web.secret $tlsSecret $prometheusSecret (not $history.size) }}
      volumes:
      {{- end }}
      {{- with $prometheusSecret }}
        - name: prometheus
          secret:
            secretName: {{ quote . }}
      {{- end }}
      {{- if not $history.size }}
        # With no sizeLimit, past which the kubelet would evict the pod.
        - name: history
          emptyDir: {}
      {{- end }}
      {{- if or $web.secret $tlsSecret }}
        - name: web-config
          projected:
            sources:
              {{- if $tlsSecret }}
              - configMap:
                  name: {{ include "kueue-exporter.fullname" . }}-web-config
              {{- end }}
              {{- range prepend (default list $web.extraSecrets) (or $web.secret $tlsSecret) }}
              - secret:
                  name: {{ quote . }}
              {{- end }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "kueue-exporter.selectorLabels" . | nindent 20 }}
      {{- end }}
