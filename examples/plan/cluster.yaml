# A small saved cluster: 16 GPUs, two teams, and a job running and a job waiting in each.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {gpu: h100}
status:
  allocatable: {nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
  labels: {gpu: h100}
status:
  allocatable: {nvidia.com/gpu: 8, pods: 110}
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
status:
  conditions:
  - {type: Active, status: 'True', reason: Ready, message: '', lastTransitionTime: '2026-12-01T08:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: serving}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 8}
status:
  conditions:
  - {type: Active, status: 'True', reason: Ready, message: '', lastTransitionTime: '2026-12-01T08:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: research}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: serving}
spec: {clusterQueue: serving}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-finetune
  namespace: research
  creationTimestamp: '2026-12-01T08:00:00Z'
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: finetune, controller: true}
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
            requests: {nvidia.com/gpu: 4}
status:
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, message: '', lastTransitionTime: '2026-12-01T08:00:00Z'}
  - {type: Admitted, status: 'True', reason: Admitted, message: '', lastTransitionTime: '2026-12-01T08:00:00Z'}
  admission:
    clusterQueue: research
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-pretrain
  namespace: research
  creationTimestamp: '2026-12-01T08:00:00Z'
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}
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
  - {type: QuotaReserved, status: 'False', reason: Pending, message: 'couldn''t assign flavors to pod set main:
      insufficient unused quota for nvidia.com/gpu in flavor h100, 4 more needed', lastTransitionTime: '2026-12-01T08:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-embed
  namespace: serving
  creationTimestamp: '2026-12-01T08:00:00Z'
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: embed, controller: true}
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
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, message: '', lastTransitionTime: '2026-12-01T08:00:00Z'}
  - {type: Admitted, status: 'True', reason: Admitted, message: '', lastTransitionTime: '2026-12-01T08:00:00Z'}
  admission:
    clusterQueue: serving
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-rerank
  namespace: serving
  creationTimestamp: '2026-12-01T08:00:00Z'
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: rerank, controller: true}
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
            requests: {nvidia.com/gpu: 4}
status:
  conditions:
  - {type: QuotaReserved, status: 'False', reason: Pending, message: 'couldn''t assign flavors to pod set main:
      insufficient unused quota for nvidia.com/gpu in flavor h100, 4 more needed', lastTransitionTime: '2026-12-01T08:00:00Z'}
