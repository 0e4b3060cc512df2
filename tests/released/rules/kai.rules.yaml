# Alerts on the KAI Scheduler. docs/alerts.md explains them, and how to change a duration.
# The rules run in order and build on one another: keep them in one group, with every `record`.
groups:
  - name: kueue-exporter.kai
    rules:
      # The time of the last scrape, of each replica that sees every source of a subject.
      - record: kueue_exporter:kai_replica:trusted
        labels: {about: controller}
        expr: |
          max by (cluster, instance, pod) (timestamp(
            kueue_exporter_source_up{resource=~"configs.kai.scheduler|deployments.apps"}
          )) >= time() - 180
          unless on (cluster, instance, pod)
            kueue_exporter_source_up{resource=~"configs.kai.scheduler|deployments.apps"} == 0

      - record: kueue_exporter:kai_replica:trusted
        labels: {about: webhook}
        expr: |
          max by (cluster, instance, pod) (timestamp(
            kueue_exporter_source_up{resource=~"configs.kai.scheduler|validatingwebhookconfigurations.*"}
          )) >= time() - 180
          unless on (cluster, instance, pod)
            kueue_exporter_source_up{resource=~"configs.kai.scheduler|validatingwebhookconfigurations.*"} == 0

      - record: kueue_exporter:kai_replica:trusted
        labels: {about: queues}
        expr: |
          max by (cluster, instance, pod) (timestamp(
            kueue_exporter_source_up{resource="queues.scheduling.run.ai"}
          )) >= time() - 180
          unless on (cluster, instance, pod)
            kueue_exporter_source_up{resource="queues.scheduling.run.ai"} == 0

      - record: kueue_exporter:kai_replica:trusted
        labels: {about: pod_groups}
        expr: |
          max by (cluster, instance, pod) (timestamp(
            kueue_exporter_source_up{resource="podgroups.scheduling.run.ai"}
          )) >= time() - 180
          unless on (cluster, instance, pod)
            kueue_exporter_source_up{resource="podgroups.scheduling.run.ai"} == 0

      # A restart or a bad scrape: for up to 3 minutes, the series below repeat their own last value.
      - record: kueue_exporter:kai_cluster:held
        expr: |
          max by (cluster, about) (max_over_time(kueue_exporter:kai_replica:trusted[3m])) >= time() - 180
          unless on (cluster, about) kueue_exporter:kai_replica:trusted

      - record: kueue_exporter:kai_webhook:ca_expiry
        expr: |
          max by (cluster, webhook) (
            kueue_exporter_kai_webhook_ca_expiry_timestamp_seconds
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="webhook"}
          )
          or kueue_exporter:kai_webhook:ca_expiry
            and on (cluster) kueue_exporter:kai_cluster:held{about="webhook"}

      # For the description only.
      - record: kueue_exporter:kai_pod_groups:stuck
        expr: |
          max by (cluster, namespace, queue, code, attention) (
            kueue_exporter_kai_pod_groups{attention=~"action_needed|unknown"} > 0
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="pod_groups"}
          )
          or kueue_exporter:kai_pod_groups:stuck
            and on (cluster) kueue_exporter:kai_cluster:held{about="pod_groups"}

      # Each fault, with the time of the last scrape that showed it.
      - record: kueue_exporter:kai_fault:scraped_at
        labels: {about: controller}
        expr: |
          max by (cluster) (
            timestamp(kueue_exporter_kai_queue_controller_available)
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="controller"}
          )
          and max by (cluster) (
            kueue_exporter_kai_queue_controller_available
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="controller"}
          ) == 0

      - record: kueue_exporter:kai_fault:scraped_at
        labels: {about: webhook}
        expr: |
          max by (cluster, problem) (
            timestamp(kueue_exporter_kai_webhook_problems)
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="webhook"}
          )
          and min by (cluster, problem) (
            kueue_exporter_kai_webhook_problems
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="webhook"}
          ) > 0

      - record: kueue_exporter:kai_fault:scraped_at
        labels: {about: queues}
        expr: |
          max by (cluster, queue, problem) (
            timestamp(kueue_exporter_kai_queue_problems{problem=~"parent_missing|parent_cycle"})
            and kueue_exporter_kai_queue_problems > 0
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="queues"}
          )

      - record: kueue_exporter:kai_fault:scraped_at
        labels: {about: pod_groups}
        expr: |
          max by (cluster, namespace, queue) (
            timestamp(kueue_exporter_kai_pod_groups{attention=~"action_needed|unknown"})
            and kueue_exporter_kai_pod_groups > 0
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="pod_groups"}
          )

      # A stream of PodGroups that each move on is no fault: one must have been there all along.
      - record: kueue_exporter:kai_fault:not_before
        labels: {about: pod_groups}
        expr: |
          min by (cluster, namespace, queue) (
            kueue_exporter_kai_pod_groups_oldest_since_timestamp_seconds{attention=~"action_needed|unknown"}
            and on (cluster, instance, pod) kueue_exporter:kai_replica:trusted{about="pod_groups"}
          )

      # A clock runs from the first scrape that showed the fault to the last. Unlike `for:`, it stands
      # still while it is held, so a hold keeps a firing alert and never starts one.
      - record: kueue_exporter:kai_fault:seen_at
        expr: |
          kueue_exporter:kai_fault:scraped_at
          or kueue_exporter:kai_fault:seen_at and on (cluster, about) kueue_exporter:kai_cluster:held

      - record: kueue_exporter:kai_fault:first_seen
        expr: |
          (kueue_exporter:kai_fault:not_before > kueue_exporter:kai_fault:first_seen or kueue_exporter:kai_fault:first_seen)
          and ignoring (problem) kueue_exporter:kai_fault:seen_at
          or max without (problem) (kueue_exporter:kai_fault:seen_at)

      - record: kueue_exporter:kai_fault:seconds
        expr: max without (problem) (kueue_exporter:kai_fault:seen_at) - kueue_exporter:kai_fault:first_seen

      - alert: KaiQueueControllerDown
        expr: |
          max by (cluster) (kueue_exporter:kai_fault:seconds{about="controller"}) >= 300 # duration
        labels: {severity: critical}
        annotations:
          summary: KAI's queue controller is down.
          description: >-
            KAI's queue-controller Deployment is not available. Queues cannot be created or edited,
            and their status is going stale.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiQueueControllerDown.md

      - alert: KaiWebhookBroken
        expr: |
          max by (cluster) (kueue_exporter:kai_fault:seconds{about="webhook"}) >= 300 # duration
        labels: {severity: critical}
        annotations:
          summary: KAI's queue validation webhook is broken.
          description: >-
            KAI's queue validation webhook is broken, so edits to Queues are refused or go unchecked.
            {{- range printf "kueue_exporter:kai_fault:seen_at{about='webhook', cluster=%q}" $labels.cluster | query | sortByLabel "problem" }}
            Problem: {{ .Labels.problem }}.{{ end }}
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiWebhookBroken.md

      - alert: KaiQueueOrphaned
        expr: |
          max by (cluster, queue) (kueue_exporter:kai_fault:seconds{about="queues"}) >= 300 # duration
        labels: {severity: warning}
        annotations:
          summary: KAI Queue {{ $labels.queue }} is cut off from the queue tree.
          description: >-
            Nothing in KAI Queue {{ $labels.queue }} is scheduled, because its chain of parents is broken.
            {{- range printf "kueue_exporter:kai_fault:seen_at{about='queues', cluster=%q, queue=%q}" $labels.cluster $labels.queue | query | sortByLabel "problem" }}
            Problem: {{ .Labels.problem }}.{{ end }}
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiQueueOrphaned.md

      - alert: KaiPodGroupsStuck
        expr: |
          max by (cluster, namespace, queue) (kueue_exporter:kai_fault:seconds{about="pod_groups"}) >= 1800 # duration
        labels: {severity: warning}
        annotations:
          summary: KAI PodGroups in {{ $labels.namespace }} look stuck.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, queue=%q" $labels.cluster $labels.namespace $labels.queue -}}
            {{ range printf "sum(kueue_exporter:kai_pod_groups:stuck{%s})" $here | query }}{{ .Value }}{{ end }}
            PodGroup(s) of Queue {{ $labels.queue }} in {{ $labels.namespace }} are not scheduled,
            for a reason that may never clear.
            {{- range printf "topk(1, time() - last_over_time(kueue_exporter_kai_pod_groups_oldest_since_timestamp_seconds{%s}[3m]) and on (code, attention) kueue_exporter:kai_pod_groups:stuck{%s})" $here $here | query }}
            The oldest has been {{ .Labels.code }} for {{ .Value | humanizeDuration }}.{{ end }}
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiPodGroupsStuck.md

      - alert: KaiWebhookCertificateExpiring
        expr: |
          kueue_exporter:kai_webhook:ca_expiry - time() <= 1209600 # duration
        labels: {severity: warning}
        annotations:
          summary: The certificate of KAI's queue validation webhook is about to expire, or has.
          description: >-
            The CA certificate of webhook {{ $labels.webhook }}
            {{ if gt $value 0.0 }}expires in {{ $value | humanizeDuration }}{{ else }}has expired{{ end }}.
            KAI does not renew it, and without it every edit to a Queue is refused.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiWebhookCertificateExpiring.md
