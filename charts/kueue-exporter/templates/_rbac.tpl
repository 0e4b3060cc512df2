{{/* Takes group, resources, and optionally the name of the one object, or fetched for what is not watched. No other verb is granted on any object. */}}
{{- define "kueue-exporter.read" }}
- apiGroups: [{{ quote .group }}]
  resources: {{ toJson .resources }}
  {{- with .name }}
  resourceNames: [{{ quote . }}]
  {{- end }}
  verbs: [list{{ if not .fetched }}, watch{{ end }}]
{{- end -}}

{{/* Not empty if Pods are read. After `helm upgrade --reuse-values` the value may be absent. */}}
{{- define "kueue-exporter.readsPods" -}}
{{- if dig "enabled" true (default dict .Values.pods) }}true{{ end }}
{{- end -}}

{{- define "kueue-exporter.tenantRules" -}}
{{- include "kueue-exporter.read" (dict "group" "kueue.x-k8s.io" "resources" (list "workloads" "localqueues")) }}
{{- if include "kueue-exporter.readsPods" . }}
{{- include "kueue-exporter.read" (dict "group" "" "resources" (list "pods" "events")) }}
{{- include "kueue-exporter.read" (dict "group" "batch" "resources" (list "jobs")) }}
{{- range $group, $resources := dict "jobset.x-k8s.io" (list "jobsets") "kubeflow.org" (list "jaxjobs" "mpijobs" "mxjobs" "paddlejobs" "pytorchjobs" "tfjobs" "xgboostjobs") "ray.io" (list "rayclusters" "rayjobs" "rayservices") "sparkoperator.k8s.io" (list "sparkapplications") "trainer.kubeflow.org" (list "trainjobs") "workload.codeflare.dev" (list "appwrappers") }}
{{- include "kueue-exporter.read" (dict "group" $group "resources" $resources) }}
{{- end }}
{{- range .Values.jobKinds }}
{{- include "kueue-exporter.read" (dict "group" .group "resources" (list .resource)) }}
{{- end }}
{{- range $group, $resources := dict "" (list "persistentvolumeclaims") "apps" (list "deployments" "replicasets" "statefulsets") "autoscaling.x-k8s.io" (list "provisioningrequests") "batch" (list "cronjobs") "leaderworkerset.x-k8s.io" (list "leaderworkersets") "resource.k8s.io" (list "resourceclaims") }}
{{- include "kueue-exporter.read" (dict "group" $group "resources" $resources "fetched" true) }}
{{- end }}
{{- if .Values.kaiwo.enabled }}
{{- include "kueue-exporter.read" (dict "group" "kaiwo.silogen.ai" "resources" (list "kaiwojobs" "kaiwoservices") "fetched" true) }}
{{- end }}
{{- if .Values.kai.enabled }}
{{- include "kueue-exporter.read" (dict "group" "scheduling.run.ai" "resources" (list "bindrequests") "fetched" true) }}
{{- end }}
{{- end }}
{{- if .Values.kai.enabled }}
{{- include "kueue-exporter.read" (dict "group" "scheduling.run.ai" "resources" (list "podgroups")) }}
{{- end }}
{{- end -}}

{{- define "kueue-exporter.configMapRules" -}}
{{- include "kueue-exporter.read" (dict "group" "" "resources" (list "configmaps")) }}
{{- end -}}

{{- define "kueue-exporter.kaiControllerRules" -}}
{{- include "kueue-exporter.read" (dict "group" "apps" "resources" (list "deployments") "name" "queue-controller") }}
{{- range .Values.kai.schedulerDeployments }}
{{- include "kueue-exporter.read" (dict "group" "apps" "resources" (list "deployments") "name" .) }}
{{- end }}
{{- end -}}

{{/* A review is a question: the API server stores nothing. */}}
{{- define "kueue-exporter.reviewRules" }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- /* What `check --server` lists for tenants, who seldom may. */}}
{{- range $group, $resources := dict "" (list "limitranges" "namespaces" "resourcequotas") "trainer.kubeflow.org" (list "clustertrainingruntimes" "trainingruntimes") "resource.k8s.io" (list "deviceclasses" "resourceclaimtemplates") "config.kaiwo.silogen.ai" (list "kaiwoconfigs") "kaiwo.silogen.ai" (list "kaiwoqueueconfigs") "node.k8s.io" (list "runtimeclasses") "scheduling.k8s.io" (list "priorityclasses") "kueue.x-k8s.io" (list "resourceflavors" "workloadpriorityclasses") }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $resources }}
  verbs: [list]
{{- end }}
{{- end -}}

{{- define "kueue-exporter.scraperRules" }}
- nonResourceURLs: [/metrics]
  verbs: [get]
{{- end -}}

{{/* The name of the ServiceAccount and Secret with which Prometheus signs in. Empty where the chart makes none. */}}
{{- define "kueue-exporter.scraper" -}}
{{- if and (include "kueue-exporter.needsTokens" .) (not .Values.serviceMonitor.authorization) }}
{{- include "kueue-exporter.fullname" . }}-scraper
{{- end }}
{{- end -}}

{{- define "kueue-exporter.clusterRules" -}}
{{- include "kueue-exporter.read" (dict "group" "kueue.x-k8s.io" "resources" (list "clusterqueues" "cohorts" "admissionchecks")) }}
{{- include "kueue-exporter.read" (dict "group" "" "resources" (list "namespaces")) }}
{{- /* Not a Role in Kueue's namespace, which need not exist yet. */}}
{{- include "kueue-exporter.read" (dict "group" "coordination.k8s.io" "resources" (list "leases") "name" "c1f6bfd2.kueue.x-k8s.io") }}
{{- with .Values.kueue.leaseName }}
{{- include "kueue-exporter.read" (dict "group" "coordination.k8s.io" "resources" (list "leases") "name" .) }}
{{- end }}
{{- include "kueue-exporter.read" (dict "group" "" "resources" (list "configmaps") "name" "kueue-manager-config") }}
{{- if include "kueue-exporter.readsPods" . }}
{{- include "kueue-exporter.read" (dict "group" "" "resources" (list "nodes")) }}
{{- include "kueue-exporter.read" (dict "group" "karpenter.sh" "resources" (list "nodeclaims" "nodepools") "fetched" true) }}
{{- include "kueue-exporter.read" (dict "group" "" "resources" (list "configmaps") "name" "cluster-autoscaler-status") }}
{{- include "kueue-exporter.read" (dict "group" "scheduling.k8s.io" "resources" (list "priorityclasses")) }}
{{- include "kueue-exporter.read" (dict "group" "kueue.x-k8s.io" "resources" (list "resourceflavors" "topologies" "workloadpriorityclasses")) }}
{{- end }}
{{- if not .Values.namespaces }}
{{- include "kueue-exporter.tenantRules" . }}
{{- end }}
{{- if .Values.kaiwo.enabled }}
{{- include "kueue-exporter.read" (dict "group" "kaiwo.silogen.ai" "resources" (list "kaiwoqueueconfigs")) }}
{{- include "kueue-exporter.read" (dict "group" "kueue.x-k8s.io" "resources" (list "resourceflavors" "topologies" "workloadpriorityclasses")) }}
{{- end }}
{{- if .Values.kai.enabled }}
{{- include "kueue-exporter.read" (dict "group" "scheduling.run.ai" "resources" (list "queues")) }}
{{- include "kueue-exporter.read" (dict "group" "kai.scheduler" "resources" (list "configs" "schedulingshards")) }}
{{- include "kueue-exporter.read" (dict "group" "admissionregistration.k8s.io" "resources" (list "validatingwebhookconfigurations")) }}
{{- if not .Values.kai.namespace }}
{{- include "kueue-exporter.kaiControllerRules" . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A role and its binding. Takes root, rules (a template's name), and optionally namespace, suffix and account. */}}
{{- define "kueue-exporter.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := print (include "kueue-exporter.globalName" .root) (default "" .suffix) }}
{{- $metadata := dict "root" .root "name" $name "namespace" .namespace "clusterScoped" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "kueue-exporter.metadata" $metadata }}
rules: {{- include .rules .root }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "kueue-exporter.metadata" $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ default (include "kueue-exporter.serviceAccountName" .root) .account | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end -}}
