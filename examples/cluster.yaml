# A small saved cluster. Job train is admitted and cannot be scheduled, and Job finetune has failed.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {gpu: h100}
spec:
  taints:
  - {key: reserved, value: research, effect: NoSchedule}
status:
  allocatable: {nvidia.com/gpu: 8, memory: 1Ti, pods: 110}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec:
  nodeLabels: {gpu: h100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: ml}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-train
  namespace: ml
  creationTimestamp: '2026-03-02T10:00:00Z'
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}
spec:
  queueName: main
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: 8}
status:
  conditions:
  - type: QuotaReserved
    status: 'True'
    reason: QuotaReserved
    message: Quota reserved in ClusterQueue research
    lastTransitionTime: '2026-03-02T10:00:00Z'
  - type: Admitted
    status: 'True'
    reason: Admitted
    message: The workload is admitted
    lastTransitionTime: '2026-03-02T10:00:00Z'
  admission:
    clusterQueue: research
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-x7k2p
  namespace: ml
  creationTimestamp: '2026-03-02T10:00:00Z'
  annotations: {kueue.x-k8s.io/workload: job-train}
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}
spec:
  restartPolicy: Never
  nodeSelector: {gpu: h100}
  containers:
  - name: main
    image: registry.example.com/train:1
    resources:
      requests: {nvidia.com/gpu: 8, memory: 64Gi}
      limits: {nvidia.com/gpu: 8, memory: 64Gi}
status:
  phase: Pending
  conditions:
  - type: PodScheduled
    status: 'False'
    reason: Unschedulable
    message: '0/1 nodes are available: 1 node(s) had untolerated taint(s).'
    lastTransitionTime: '2026-03-02T10:00:00Z'
---
apiVersion: v1
kind: Event
metadata: {name: train-x7k2p.1, namespace: ml}
involvedObject: {apiVersion: v1, kind: Pod, name: train-x7k2p, namespace: ml}
type: Warning
reason: FailedScheduling
message: '0/1 nodes are available: 1 node(s) had untolerated taint(s).'
lastTimestamp: '2026-03-02T10:00:00Z'
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-finetune
  namespace: ml
  creationTimestamp: '2026-03-02T08:00:00Z'
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: finetune, uid: finetune, controller: true}
spec:
  queueName: main
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: 8}
status:
  conditions:
  - type: QuotaReserved
    status: 'True'
    reason: QuotaReserved
    message: Quota reserved in ClusterQueue research
    lastTransitionTime: '2026-03-02T08:00:00Z'
  - type: Admitted
    status: 'True'
    reason: Admitted
    message: The workload is admitted
    lastTransitionTime: '2026-03-02T08:00:00Z'
  - type: Finished
    status: 'True'
    reason: Failed
    message: Job has reached the specified backoff limit
    lastTransitionTime: '2026-03-02T09:30:02Z'
  admission:
    clusterQueue: research
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Pod
metadata:
  name: finetune-m4q9d
  namespace: ml
  creationTimestamp: '2026-03-02T08:00:00Z'
  annotations: {kueue.x-k8s.io/workload: job-finetune}
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: finetune, uid: finetune, controller: true}
spec:
  nodeName: gpu-1
  tolerations:
  - {key: reserved, operator: Exists}
  restartPolicy: Never
  nodeSelector: {gpu: h100}
  containers:
  - name: main
    image: registry.example.com/finetune:1
    resources:
      requests: {nvidia.com/gpu: 8, memory: 64Gi}
      limits: {nvidia.com/gpu: 8, memory: 64Gi}
status:
  phase: Failed
  startTime: '2026-03-02T08:00:00Z'
  containerStatuses:
  - name: main
    state:
      terminated: {exitCode: 137, reason: OOMKilled, startedAt: '2026-03-02T08:00:00Z', finishedAt: '2026-03-02T09:30:00Z'}
