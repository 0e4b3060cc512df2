# No image is published. Build one from the Dockerfile, and name it here.
image:
  repository: kueue-exporter
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
# Labels for every object and for the pods.
extraLabels: {}

# Replicas need no leader. Each holds the whole picture, and the rules count it once.
replicas: 1

# Read Workloads, LocalQueues, PodGroups, Pods, Events and Jobs only in these namespaces, which must exist.
# Default: all.
namespaces: []
# Read only the Workloads that match this label selector.
selector: ""
# The Namespace label that names a team, for accounting and for routing alerts. See docs/platform.md.
teamLabel: ""
# Accelerators besides the well-known ones: [example.com/npu, example.com/slice-*=part]. See docs/platform.md.
accelerators: []
# The resources to account for. Default: the accelerators.
accountingResources: []
# Requests a second to the API server, and how many may go at once.
qps: 50
burst: 100
# null leaves the exporter's default.
maxGroups: null
maxNamedWorkloads: null
log:
  level: info
  format: json
extraArgs: []
extraEnv: []

# The jobs that have ended. See docs/configuration.md.
history:
  # Such as 2Gi: a claim for each replica, in a StatefulSet. Default: an emptyDir, which goes with its pod.
  size: ""
  storageClass: ""
  retention: 30d
  # Default: three quarters of the claim, or else 512Mi.
  maxSize: ""

# Where the series of dcgm-exporter or AMD's device-metrics-exporter are, to find idle GPUs. See docs/platform.md.
prometheus:
  # Such as http://prometheus-operated.monitoring:9090. Credentials need https.
  url: ""
  # For a Prometheus that holds several clusters, such as cluster="west".
  selector: ""
  # Such as ["X-Scope-OrgID: platform"]. They show in the pod's arguments.
  headers: []
  username: ""
  # An existing Secret, and its keys that hold the token, password, CA, client certificate and its key.
  secret: ""
  keys: {token: "", password: "", ca: "", cert: "", key: ""}
  # Send the exporter's own ServiceAccount token, as OpenShift's monitoring asks.
  serviceAccountToken: false
  # For each query. Default: 2m.
  timeout: ""
# How long a GPU must have done nothing to be idle.
gpusIdleAfter: 30m

kueue:
  # Where Kueue's ConfigMap and leader Lease are.
  namespace: kueue-system
  # If Kueue's configuration sets another leaderElection.resourceName: that name, for the permission to read it.
  leaseName: ""
  # If Kueue's ConfigMap is not kueue-manager-config: let the exporter list those of Kueue's namespace, to find it.
  configMapRenamed: false
  # Override the waitForPodsReady timeouts, such as 5m. Default: those of Kueue's ConfigMap.
  podsReadyTimeout: ""
  podsReadyRecoveryTimeout: ""
# Read Pods, Nodes, Events, jobs and claims, to say why an admitted job does not run and to find jobs without a Workload.
# Disabling it also removes those permissions. See docs/security.md.
pods:
  enabled: true
# More kinds of job or owner to read, such as {kind: Workflow, resource: workflows, group: argoproj.io}.
jobKinds: []
# A product that is not installed is no error. Disabling it also removes its permissions and its alerts.
kaiwo:
  enabled: true
kai:
  enabled: true
  # KAI's namespace, which must exist. Default: permission to read KAI's Deployments, by name,
  # is granted in every namespace.
  namespace: ""
  # The Deployment of each SchedulingShard, for KaiSchedulerDown: kai-scheduler-<shard>.
  schedulerDeployments: [kai-scheduler-default]

# Who may read the exporter. See docs/security.md.
#   kubernetes: each request needs a token, and sees only the namespaces in which that may list Workloads
#     or PodGroups.
#   none: no token is needed, and the chart makes no certificate.
# Default: kubernetes. With webConfig.secret: the passwords or client certificates in that file.
webAuth: ""
tls:
  # An existing Secret with tls.crt, tls.key and ca.crt, for the name <service>.<namespace>.svc.
  # Default: the chart makes a certificate, and keeps it across upgrades.
  secret: ""
  # Take tokens over plain HTTP, Prometheus's too, since a proxy or a service mesh ends TLS.
  behindProxy: false
# A web config file of your own, for passwords, client certificates or other TLS settings. It replaces tls.secret.
webConfig:
  # An existing Secret that holds the file, and perhaps the files that it names.
  secret: ""
  key: web-config.yaml
  # More Secrets to mount in the same folder, such as one that cert-manager renews.
  extraSecrets: []
  # Whether the file switches TLS on. The probes and the ServiceMonitor then use HTTPS.
  tls: false

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# The request suits 10,000 Workloads, and the limit 100,000 with 50,000 Pods on 1,000 Nodes.
# Memory grows with Workloads, Pods, Nodes and Events: see docs/performance.md for the formula.
# A CPU limit would only slow the first list.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 768Mi

# The start-up probe allows ten minutes for the first list.
startupProbe:
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 300
readinessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
livenessProbe:
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Default: replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # The peers that may connect, as in a NetworkPolicy. Default: pods of the release's namespace.
  from: []
  # Egress rules, which must let the API server through. Default: egress is not restricted.
  egress: []

# Needs Prometheus Operator.
serviceMonitor:
  enabled: false
  # What your Prometheus selects ServiceMonitors by, such as release: kube-prometheus-stack.
  labels: {}
  interval: 30s
  # Default: two thirds of the interval, and at most 20s.
  scrapeTimeout: ""
  # As in an endpoint of a ServiceMonitor. Default: trust the CA of the chart's certificate, or of tls.secret.
  tlsConfig: {}
  basicAuth: {}
  # Default: a token that the chart makes, and that may only get /metrics.
  authorization: {}
  relabelings: []
  metricRelabelings: []

# The rules for Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}
# The same rules as a plain rule file in a ConfigMap, for a Prometheus without the operator.
rulesConfigMap:
  enabled: false
  labels: {}

alerts:
  # Where people reach the exporter's status page. Descriptions and runbook links lead there once this is set.
  pageUrl: ""
  # Where you publish your own copy of docs/runbooks. Default: the exporter serves them under pageUrl.
  # With neither, alerts have their first steps and no link.
  runbookUrl: ""
  # Labels for every alert.
  labels: {}
  # By alert name:
  #   KueueWorkloadsWaitingLong: {enabled: false}
  #   KueueQueueBlocked: {duration: 30m, labels: {severity: warning}}
  overrides: {}

# One ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # Default: the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
