# The least with which an operator could alert on a stuck Workload: whose it is, its age, and its conditions.
# It has no requests and no messages, so it asks less of kube-state-metrics than the exporter does of itself.
kind: CustomResourceStateMetrics
spec:
  resources:
    - groupVersionKind: {group: kueue.x-k8s.io, version: v1beta2, kind: Workload}
      metricNamePrefix: kueue_workload
      labelsFromPath:
        namespace: [metadata, namespace]
        workload: [metadata, name]
      metrics:
        - name: queue_info
          help: The queues and the owner.
          each:
            type: Info
            info:
              labelsFromPath:
                local_queue: [spec, queueName]
                cluster_queue: [status, admission, clusterQueue]
                active: [spec, active]
                owner_kind: [metadata, ownerReferences, "0", kind]
                owner_name: [metadata, ownerReferences, "0", name]
        - name: created
          help: When it was created.
          each:
            type: Gauge
            gauge:
              path: [metadata, creationTimestamp]
        - name: condition_since
          help: When each condition took its status.
          each:
            type: Gauge
            gauge:
              path: [status, conditions]
              valueFrom: [lastTransitionTime]
              labelsFromPath:
                type: [type]
                status: [status]
                reason: [reason]
      # Or it logs a line for each Workload that has no conditions yet.
      errorLogV: 5
