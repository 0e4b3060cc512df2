# Alerts on Kueue and its Workloads. docs/alerts.md explains them, how to change a duration, and how to set $page.
# Where Prometheus enforces `namespace`, as on OpenShift, the job's own is in `exported_namespace`.
groups:
  - name: kueue-exporter.kueue
    rules:
      - alert: KueueControllerDown
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="controller_down"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Kueue's controller is down.
          description: >-
            {{ $page := "" -}}
            Kueue has not renewed its leader Lease for at least {{ $value | humanizeDuration }}.
            No job is admitted, evicted or given a Workload until it is back.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Find Kueue's Pod with `kubectl get pods -A | grep kueue`, and read its log with --previous.
            If it is OOMKilled, raise its memory limit. If it crashes at start, undo the last change to its ConfigMap or image.
          # runbook_url: $page/runbooks/KueueControllerDown.md

      - alert: KueueWebhookBroken
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="webhook_broken"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: The API server cannot call Kueue's webhook.
          description: >-
            {{ $page := "" -}}
            Calls to Kueue's own webhook have failed for {{ $value | humanizeDuration }}.
            Jobs or Pods cannot be created until it is repaired.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl get events -A | grep 'failed calling webhook'`.
            For an x509 error, repair the webhook's certificate or caBundle. Otherwise check that Kueue's Pods are Ready, and that the API server can reach them.
          # runbook_url: $page/runbooks/KueueWebhookBroken.md

      - alert: KueuePodsNotScheduled
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kube_scheduler_down"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: kube-scheduler has stopped placing Pods.
          description: >-
            {{ $page := "" -}}
            For {{ $value | humanizeDuration }} kube-scheduler has placed or refused no Pod, while those of admitted jobs wait.
            No job starts until it is back.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: `kubectl -n kube-system get lease kube-scheduler -o yaml` shows whether it has a leader.
            Read its log, or tell the provider of a managed control plane.
          # runbook_url: $page/runbooks/KueuePodsNotScheduled.md

      - alert: KueueLeaseNotFound
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="lease_not_found"}[3m]) >= 900 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Kueue's leader Lease cannot be found.
          description: >-
            {{ $page := "" -}}
            Kueue is installed, and for at least {{ $value | humanizeDuration }} the exporter has found no leader Lease.
            KueueControllerDown cannot fire until it does.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl get leases -A | grep kueue`.
            If the Lease exists, set the exporter's --kueue-namespace to its namespace. If not, check that Kueue runs, with leader election.
          # runbook_url: $page/runbooks/KueueLeaseNotFound.md

      - alert: KueueQueueBlocked
        expr: |
          max by (cluster, cluster_queue) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="blocked"}[3m]) >= 600 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} is blocked by the Workload at its head.
          description: >-
            {{ $page := "" -}}
            {{ $these := printf "{trouble='blocked', cluster=%q, cluster_queue=%q}" $labels.cluster $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in StrictFIFO ClusterQueue {{ $labels.cluster_queue }} have stood for {{ $value | humanizeDuration }}
            behind a head that cannot be admitted. Deactivate, fix or delete the head.
            {{- range printf "max(last_over_time(kueue_exporter_cluster_queue_later_blockers{cluster=%q, cluster_queue=%q}[3m])) > 0" $labels.cluster $labels.cluster_queue | query }}
            {{ .Value }} more behind it cannot be admitted either, and will block the queue next.{{ end }}
            {{- $head := printf "kueue_exporter_cluster_queue_head_info{cluster=%q, cluster_queue=%q}" $labels.cluster $labels.cluster_queue }}
            {{- $blocked := printf "kueue_exporter_trouble_workloads%s" $these }}
            {{- with printf "%[1]s and on (instance, pod) %[2]s or last_over_time(%[1]s[3m]) and on (instance, pod) last_over_time(%[2]s[3m])" $head $blocked | query }}{{ with (first .).Labels }}
            The head is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}: {{ or .cause .code }}.
            To deactivate it: `kubectl -n {{ or .exported_namespace .namespace }} patch workloads.kueue.x-k8s.io {{ .workload }} --type=merge -p '{"spec":{"active":false}}'`
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl describe clusterqueue {{ $labels.cluster_queue }}` shows the quota that the head must fit.
            Setting spec.active to false on the head's Workload lets the others pass, and deletes nothing. Then tell its owner.
          # runbook_url: $page/runbooks/KueueQueueBlocked.md

      - alert: KueueQuotaHeldByStuckWorkload
        expr: |
          max by (cluster, cluster_queue) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="holding_quota"}[3m]) >= 900 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Workloads that should be gone still hold quota in ClusterQueue {{ $labels.cluster_queue }}.
          description: >-
            {{ $page := "" -}}
            {{ $these := printf "{trouble='holding_quota', cluster=%q, cluster_queue=%q}" $labels.cluster $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            evicted or deleted Workload(s) still hold quota in ClusterQueue {{ $labels.cluster_queue }}, the longest for {{ $value | humanizeDuration }}.
            Find out why its pods do not stop, or which finalizer keeps it.
            {{- with printf "(kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])) and on (namespace, exported_namespace) topk(1, last_over_time(kueue_exporter_trouble_seconds%[1]s[3m]))" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl get pods -A -o wide | grep Terminating`, and check the nodes of that job's Pods. If they still run, read the log of the job's controller.
            Remove the Workload's finalizers only once its Pods are gone, or the same quota is handed out twice.
          # runbook_url: $page/runbooks/KueueQuotaHeldByStuckWorkload.md

      - alert: KueuePodsStuckTerminating
        expr: |
          max by (cluster, cluster_queue) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="pods_stuck_terminating"}[3m]) >= 900 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Pods that do not terminate hold accelerators that admitted Workloads need.
          description: >-
            {{ $page := "" -}}
            {{ $these := printf "{trouble='pods_stuck_terminating', cluster=%q, cluster_queue=%q}" $labels.cluster $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            admitted Workload(s) in ClusterQueue {{ $labels.cluster_queue }} cannot be scheduled: their accelerators are held by Pods
            that should have stopped {{ $value | humanizeDuration }} ago. Check those Pods' nodes.
            {{- with printf "(kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])) and on (namespace, exported_namespace) topk(1, last_over_time(kueue_exporter_trouble_seconds%[1]s[3m]))" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl get pods -A -o wide | grep Terminating`. Bring back a node that is not Ready, or delete the Node if it is gone for good.
            Force a Pod's deletion only once you know that its processes have stopped.
          # runbook_url: $page/runbooks/KueuePodsStuckTerminating.md

      - alert: KueueClusterQueueBroken
        expr: |
          max by (cluster, cluster_queue) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="broken"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} is broken or deleted.
          description: >-
            {{ $page := "" -}}
            {{ $these := printf "{trouble='broken', cluster=%q, cluster_queue=%q}" $labels.cluster $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) are held up by ClusterQueue {{ $labels.cluster_queue }}, which has been broken or deleted for {{ $value | humanizeDuration }}.
            It admits nothing.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            One of them is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: The Active condition in `kubectl describe clusterqueue {{ $labels.cluster_queue }}` names what is wrong.
            Create what is missing. A ClusterQueue that is being deleted cannot be restored: create it again once its last Workload has ended.
            Where Kaiwo manages the queues, make the change in the KaiwoQueueConfig. The Workloads need no resubmitting.
          # runbook_url: $page/runbooks/KueueClusterQueueBroken.md

      - alert: KueueWorkloadsNeedAction
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="need_action"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ or $labels.exported_namespace $labels.namespace }} will not start until someone acts.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='need_action', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} will not start until someone acts. This has lasted {{ $value | humanizeDuration }}.
            Run `kueue-exporter explain -n {{ $namespace }}` to see what to do.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} describe workloads.kueue.x-k8s.io` has Kueue's reason under Conditions.
            Correct the job and submit it again, or have its queue changed.
          # runbook_url: $page/runbooks/KueueWorkloadsNeedAction.md

      - alert: KueueWorkloadsStuck
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="stuck"}[3m]) >= 1800 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ or $labels.exported_namespace $labels.namespace }} look stuck.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='stuck', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} are not admitted, for a reason that may never clear. This has lasted {{ $value | humanizeDuration }}.
            Run `kueue-exporter explain -n {{ $namespace }}` to see what to do.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} describe workloads.kueue.x-k8s.io` has Kueue's reason under Conditions.
            Compare the job's requests, selectors and tolerations with the queue's quota and flavors.
          # runbook_url: $page/runbooks/KueueWorkloadsStuck.md

      - alert: KueueWorkloadsStalled
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="stalled"}[3m]) >= 900 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ or $labels.exported_namespace $labels.namespace }} have stalled in a state that should pass in seconds.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='stalled', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} are in a state that should pass in seconds, the longest for {{ $value | humanizeDuration }}.
            Run `kueue-exporter explain -n {{ $namespace }}` to see what to do.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} describe workloads.kueue.x-k8s.io` shows the last change under Conditions.
            Have an administrator look for the Workload's name in Kueue's log, and for a preempted Workload that still holds quota.
          # runbook_url: $page/runbooks/KueueWorkloadsStalled.md

      - alert: KueueGpusIdle
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="gpus_idle"}[3m]) >= 600 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ or $labels.exported_namespace $labels.namespace }} hold idle GPUs while others wait.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='gpus_idle', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q, queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue $labels.queue -}}
            GPUs that {{ $namespace }} holds in {{ or $labels.cluster_queue $labels.queue }} have been idle while other jobs waited for them, for {{ $value | humanizeDuration }}.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/{{ if .queue }}podgroups{{ else }}workloads{{ end }}/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Find its Pods with `kubectl -n {{ $namespace }} get pods`, and look in their log for a hang.
            Stop the job if it is no longer needed, or ask for fewer GPUs.
          # runbook_url: $page/runbooks/KueueGpusIdle.md

      - alert: KueueAdmissionCheckSlow
        expr: |
          max by (cluster, namespace, exported_namespace, admission_check, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="admission_check_slow"}[3m]) >= 3600 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: AdmissionCheck {{ $labels.admission_check }} keeps Workloads in {{ or $labels.exported_namespace $labels.namespace }} waiting.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='admission_check_slow', cluster=%q, namespace=%q, exported_namespace=%q, admission_check=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.admission_check -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} wait for AdmissionCheck {{ $labels.admission_check }}, the longest for {{ $value | humanizeDuration }}.
            Look at the check's message on the Workload, and at its controller.
            {{- with printf "(kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])) and on (cluster_queue) topk(1, last_over_time(kueue_exporter_trouble_seconds%[1]s[3m]))" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} describe workloads.kueue.x-k8s.io` has the check's message.
            If there is none, check the controller that `kubectl describe admissioncheck {{ $labels.admission_check }}` names.
          # runbook_url: $page/runbooks/KueueAdmissionCheckSlow.md

      - alert: KueuePodsNotReady
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="pods_not_ready"}[3m]) >= 900 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Admitted Workloads in {{ or $labels.exported_namespace $labels.namespace }} hold quota, but their pods are not ready.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='pods_not_ready', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} have pods that do not become ready, the longest for {{ $value | humanizeDuration }}.
            Look at the pods' events.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl -n {{ $namespace }} get pods -o wide`
            and `kubectl -n {{ $namespace }} get events --field-selector type=Warning`.
          # runbook_url: $page/runbooks/KueuePodsNotReady.md

      - alert: KueueQuotaExceedsHardware
        expr: |
          max by (cluster, cluster_queue) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="quota_exceeds_hardware"}[3m]) >= 900 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} admits more than the nodes can run.
          description: >-
            {{ $page := "" -}}
            {{ $these := printf "{trouble='quota_exceeds_hardware', cluster=%q, cluster_queue=%q}" $labels.cluster $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            admitted Workload(s) in ClusterQueue {{ $labels.cluster_queue }} cannot be scheduled, the longest for {{ $value | humanizeDuration }}:
            their flavor's usable nodes offer too little. That is not for their teams to fix.
            {{- with printf "(kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])) and on (namespace, exported_namespace) topk(1, last_over_time(kueue_exporter_trouble_seconds%[1]s[3m]))" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Compare `kubectl describe clusterqueue {{ $labels.cluster_queue }}` with `kubectl get nodes`.
            Look for a typo in the flavor's nodeLabels, and for nodes that are cordoned, not Ready or short of devices. Lower the quota only if there is none of these.
          # runbook_url: $page/runbooks/KueueQuotaExceedsHardware.md

      - alert: KueueJobsWithoutWorkload
        expr: |
          max by (cluster, namespace, exported_namespace, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="jobs_without_workload"}[3m]) >= 600 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ or $labels.exported_namespace $labels.namespace }} name a queue, but have no Workload.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='jobs_without_workload', cluster=%q, namespace=%q, exported_namespace=%q}" $labels.cluster $labels.namespace $labels.exported_namespace -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            job(s) in {{ $namespace }} have no Workload, so Kueue will not start them. This has lasted {{ $value | humanizeDuration }}.
            Run `kueue-exporter explain -n {{ $namespace }}` to see what to do.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ .owner_kind }} {{ or .exported_namespace .namespace }}/{{ .owner_name }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/?namespace={{ or .exported_namespace .namespace }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl -n {{ $namespace }} describe jobs`.
            Check that the priority class exists, that a pod group has all its Pods, and that Kueue manages this kind and namespace.
          # runbook_url: $page/runbooks/KueueJobsWithoutWorkload.md

      - alert: KueueWorkloadsEvictionLoop
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="eviction_loop"}[3m]) > 0
          )
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: A Workload in {{ or $labels.exported_namespace $labels.namespace }} is evicted again and again because its pods do not become ready.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='eviction_loop', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} are evicted again and again because their pods do not become ready in time.
            {{- range printf "max(last_over_time(kueue_exporter_workloads_max_evictions{reason='PodsReadyTimeout', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}[3m]))" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue | query }}
            One has been evicted {{ .Value }} times.{{ end }} Look at the pods' events.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl -n {{ $namespace }} get events --field-selector type=Warning`.
            If the Pods are only slow to start, have waitForPodsReady.timeout raised in Kueue's configuration.
          # runbook_url: $page/runbooks/KueueWorkloadsEvictionLoop.md

      - alert: KueueWorkloadsPreemptionLoop
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="preemption_loop"}[3m]) > 0
          )
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: A Workload in {{ or $labels.exported_namespace $labels.namespace }} is preempted again and again.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='preemption_loop', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $namespace }} are preempted again and again, and may never finish.
            {{- range printf "max(last_over_time(kueue_exporter_workloads_max_evictions{reason='Preempted', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}[3m]))" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue | query }}
            One has been preempted {{ .Value }} times.{{ end }} A higher priority helps only if it does not run on borrowed quota.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} get events --field-selector reason=Preempted` says whether it lost to a higher priority or ran on borrowed quota.
          # runbook_url: $page/runbooks/KueueWorkloadsPreemptionLoop.md

      - alert: KueueInfrastructureFailingJobs
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="infrastructure_failing_jobs"}[3m]) >= 0 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: The infrastructure is failing jobs.
          description: >-
            {{ $page := "" -}}
            Within an hour, lost nodes, unhealthy devices or kubelets have failed at least 3 jobs,
            in more than one namespace, and over 5% of all that ended.
            {{- range printf "topk(5, max by (node, fault) (kueue_exporter_node_faults{cluster=%q}))" $labels.cluster | query }}
            Node {{ .Labels.node }}: {{ .Labels.fault }}.{{ end }}
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: `kubectl get pods -A -o wide --field-selector status.phase=Failed` shows where they failed.
            Cordon those nodes. If they are many, look for what they share: a rack, an image or a driver.
          # runbook_url: $page/runbooks/KueueInfrastructureFailingJobs.md

      - alert: KueueNodeFailingJobs
        expr: |
          max by (cluster, node) (label_replace(
            last_over_time(kueue_exporter_trouble_seconds{trouble="node_failing_jobs"}[3m]) >= 0 # duration
          , "node", "$1", "name", "(.*)")) > 0
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is failing jobs.
          description: >-
            {{ $page := "" -}}
            Node {{ $labels.node }} rejects Pods, keeps going NotReady, or fails far more jobs than its peers.
            {{- range printf "max by (fault) (kueue_exporter_node_faults{cluster=%q, node=%q})" $labels.cluster $labels.node | query | sortByLabel "fault" }}
            Fault: {{ .Labels.fault }}.{{ end }}
            {{- if $page }} {{ $page }}/nodes{{ end }}

            First steps: `kubectl cordon {{ $labels.node }}` keeps new Pods off it, and ends this alert.
            Then read the logs of its kubelet and device plugin, and test its GPUs.
          # runbook_url: $page/runbooks/KueueNodeFailingJobs.md

      - alert: KueueNodeAcceleratorsUnhealthy
        expr: |
          max by (cluster, node) (label_replace(
            last_over_time(kueue_exporter_trouble_seconds{trouble="node_accelerators_unhealthy", name!=""}[3m]) >= 900 # duration
          , "node", "$1", "name", "(.*)")) > 0
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has unhealthy accelerators.
          description: >-
            {{ $page := "" -}}
            For {{ $value | humanizeDuration }} node {{ $labels.node }} has offered fewer devices than it has, or reported a GPU fault.
            {{- if $page }} {{ $page }}/nodes{{ end }}

            First steps: In `kubectl describe node {{ $labels.node }}`, compare Capacity with Allocatable, and read Conditions and Taints.
            Cordon it, then reset the GPU, reboot or replace the node.
          # runbook_url: $page/runbooks/KueueNodeAcceleratorsUnhealthy.md

      - alert: KueueWorkloadsFailing
        expr: |
          max by (cluster, namespace, exported_namespace, team, reason) (label_replace(
            last_over_time(kueue_exporter_trouble_seconds{trouble="workloads_failing"}[3m]) >= 0 # duration
          , "reason", "$1", "name", "(.*)")) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ or $labels.exported_namespace $labels.namespace }} keep failing.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            At least 5 jobs in {{ $namespace }} have failed within an hour for one reason: {{ $labels.reason }}.
            Run `kueue-exporter history -n {{ $namespace }} --outcome failed` for each one's fix.
            {{- if $page }} {{ $page }}/history?namespace={{ $namespace }}&outcome=failed{{ end }}

            First steps: Find one with `kubectl -n {{ $namespace }} get pods --field-selector status.phase=Failed`, and read its log.
            Stop whatever submits more until that is fixed.
          # runbook_url: $page/runbooks/KueueWorkloadsFailing.md

      - alert: KueueWorkloadsDeactivated
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_workloads{trouble="deactivated"}[3m]) > 0
          )
        for: 0m
        labels: {severity: info}
        annotations:
          summary: Kueue has deactivated Workloads in {{ or $labels.exported_namespace $labels.namespace }}.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='deactivated', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            Kueue has deactivated {{ $value }} Workload(s) in {{ $namespace }}.
            Fix the cause and submit the job again. Setting spec.active to true does not requeue it.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} describe workloads.kueue.x-k8s.io` has Kueue's reason under Conditions.
          # runbook_url: $page/runbooks/KueueWorkloadsDeactivated.md

      # trouble_oldest_info names a Workload only after a day, so $since stands in under a shorter duration.
      - alert: KueueWorkloadsWaitingLong
        expr: |
          max by (cluster, namespace, exported_namespace, cluster_queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="waiting_long"}[3m]) >= 86400 # duration
          ) > 0
        labels: {severity: info}
        annotations:
          summary: Workloads in {{ or $labels.exported_namespace $labels.namespace }} have waited a long time.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='waiting_long', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue -}}
            A Workload in {{ $namespace }} has waited for {{ $value | humanizeDuration }}.
            Run `kueue-exporter explain -n {{ $namespace }}` to see what to do.
            {{- $since := printf "kueue_exporter_workload_since_timestamp_seconds{attention='waiting', cluster=%q, namespace=%q, exported_namespace=%q, cluster_queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.cluster_queue }}
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m]) or bottomk(1, %[2]s and on (instance, pod) kueue_exporter_trouble_seconds%[1]s)" $these $since | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ or .reason .cause .code }}{{ with .summary }}: {{ . }}{{ else }}.{{ end }}
            {{- if $page }} {{ $page }}/workloads/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl describe clusterqueue {{ $labels.cluster_queue }}`.
            If the queue is always full, add quota or let it borrow. If smaller jobs keep passing this one, it needs StrictFIFO, or preemption and a higher priority.
          # runbook_url: $page/runbooks/KueueWorkloadsWaitingLong.md
