# Alerts on the KAI Scheduler. docs/alerts.md explains them, how to change a duration, and how to set $page.
# Where Prometheus enforces `namespace`, as on OpenShift, the job's own is in `exported_namespace`.
groups:
  - name: kueue-exporter.kai
    rules:
      - alert: KaiSchedulerDown
        expr: |
          max by (cluster, name) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kai_scheduler_down"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: KAI's scheduler is down.
          description: >-
            {{ $page := "" -}}
            The scheduler of KAI's SchedulingShard {{ $labels.name }} has no available replica, or hangs on a cycle of Queues. No PodGroup starts on its nodes until it is back.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl -n kai-scheduler describe pods -l app=kai-scheduler-{{ $labels.name }}`, and undo the last change to kai-config or the SchedulingShard.
            If the Pod is Ready, break the cycle in the Queues' spec.parentQueue, and then delete the Pod.
          # runbook_url: $page/runbooks/KaiSchedulerDown.md

      - alert: KaiQueueControllerDown
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kai_queue_controller_down"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: KAI's queue controller is down.
          description: >-
            {{ $page := "" -}}
            KAI's queue-controller Deployment is not available. Queues cannot be created or edited, and their status is going stale.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl -n kai-scheduler describe deployment queue-controller`, and read its log.
            Undo a bad change in kai-config, since KAI's operator owns the Deployment.
          # runbook_url: $page/runbooks/KaiQueueControllerDown.md

      - alert: KaiWebhookBroken
        expr: |
          max by (cluster) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kai_webhook_broken"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: KAI's queue validation webhook is broken.
          description: >-
            {{ $page := "" -}}
            {{ $here := printf "{cluster=%q}" $labels.cluster -}}
            KAI's queue validation webhook is broken, so edits to Queues are refused or go unchecked.
            {{- range printf "max by (problem) (last_over_time(kueue_exporter_kai_webhook_problems%s[3m])) > 0" $here | query | sortByLabel "problem" }}
            Problem: {{ .Labels.problem }}.{{ end }}
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: KAI's operator writes the webhook, so read `kubectl -n kai-scheduler logs deployment/kai-operator --tail=100`, and restart it.
            If the problem comes back, look for a tool that prunes or overwrites the webhook.
          # runbook_url: $page/runbooks/KaiWebhookBroken.md

      - alert: KaiQueueOrphaned
        expr: |
          max by (cluster, queue) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kai_queue_orphaned"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: KAI Queue {{ $labels.queue }} is cut off from the queue tree.
          description: >-
            {{ $page := "" -}}
            {{ $here := printf "{cluster=%q, queue=%q}" $labels.cluster $labels.queue -}}
            Nothing in KAI Queue {{ $labels.queue }} is scheduled, because its chain of parents is broken.
            {{- range printf "max by (problem) (last_over_time(kueue_exporter_kai_queue_problems%s[3m])) > 0" $here | query | sortByLabel "problem" }}
            Problem: {{ .Labels.problem }}.{{ end }}
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl get queues.scheduling.run.ai -o custom-columns=NAME:.metadata.name,PARENT:.spec.parentQueue`.
            Create the missing parent, or correct spec.parentQueue.
          # runbook_url: $page/runbooks/KaiQueueOrphaned.md

      - alert: KaiPodGroupsStuck
        expr: |
          max by (cluster, namespace, exported_namespace, queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kai_pod_groups_stuck"}[3m]) >= 1800 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: KAI PodGroups in {{ or $labels.exported_namespace $labels.namespace }} look stuck.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='kai_pod_groups_stuck', cluster=%q, namespace=%q, exported_namespace=%q, queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.queue -}}
            {{ range printf "max(sum by (instance, pod) (last_over_time(kueue_exporter_trouble_workloads%s[3m])))" $these | query }}{{ .Value }} {{ end -}}
            PodGroup(s) of Queue {{ $labels.queue }} in {{ $namespace }} are not scheduled, for a reason that may never clear.
            This has lasted {{ $value | humanizeDuration }}.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/podgroups/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: `kubectl -n {{ $namespace }} describe podgroups.scheduling.run.ai` has KAI's reason.
            Check that the Queue exists, that its limit holds the job, and that some node suits the Pods.
          # runbook_url: $page/runbooks/KaiPodGroupsStuck.md

      - alert: KaiPodGroupsWaitingLong
        expr: |
          max by (cluster, namespace, exported_namespace, queue, team) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kai_pod_groups_waiting_long"}[3m]) >= 86400 # duration
          ) > 0
        labels: {severity: info}
        annotations:
          summary: KAI PodGroups in {{ or $labels.exported_namespace $labels.namespace }} have waited a long time.
          description: >-
            {{ $page := "" -}}
            {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
            {{ $these := printf "{trouble='kai_pod_groups_waiting_long', cluster=%q, namespace=%q, exported_namespace=%q, queue=%q}" $labels.cluster $labels.namespace $labels.exported_namespace $labels.queue -}}
            A PodGroup of Queue {{ $labels.queue }} in {{ $namespace }} has waited for {{ $value | humanizeDuration }}.
            {{- with printf "kueue_exporter_trouble_oldest_info%[1]s or last_over_time(kueue_exporter_trouble_oldest_info%[1]s[3m])" $these | query }}{{ with (first .).Labels }}
            The oldest is {{ or .exported_namespace .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}, {{ .reason }}: {{ .summary }}
            {{- if $page }} {{ $page }}/podgroups/{{ or .exported_namespace .namespace }}/{{ .workload }}{{ end }}{{ end }}{{ end }}

            First steps: Run `kubectl describe queues.scheduling.run.ai {{ $labels.queue }}`.
            Raise its quota or limit, or submit the job again with a higher priority.
          # runbook_url: $page/runbooks/KaiPodGroupsWaitingLong.md

      - alert: KaiWebhookCertificateExpiring
        expr: |
          max by (cluster, webhook) (
            last_over_time(kueue_exporter_kai_webhook_ca_expiry_timestamp_seconds[3m])
            and on (cluster, instance, pod) min by (cluster, instance, pod) (
              max_over_time(kueue_exporter_source_up{resource=~"configs.kai.scheduler|validatingwebhookconfigurations.*"}[3m])
            ) == 1
          ) - time() <= 1209600 # duration
        labels: {severity: warning}
        annotations:
          summary: The certificate of KAI's queue validation webhook is about to expire, or has.
          description: >-
            {{ $page := "" -}}
            The CA certificate of webhook {{ $labels.webhook }}
            {{ if gt $value 0.0 }}expires in {{ $value | humanizeDuration }}{{ else }}has expired{{ end }}.
            KAI does not renew it, and without it every edit to a Queue is refused.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Unless you supply the certificate yourself, run `kubectl -n kai-scheduler delete secret queue-webhook-tls-secret`.
            Once the operator has made it again, run `kubectl -n kai-scheduler rollout restart deployment/queue-controller`.
          # runbook_url: $page/runbooks/KaiWebhookCertificateExpiring.md
