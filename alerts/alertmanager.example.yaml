# An Alertmanager configuration for alerts/*.rules.yaml. Put your own receivers in. See docs/alerts.md.
route:
  # Warnings that name no namespace: the platform team reads them in office hours.
  receiver: platform
  group_by: [cluster, alertname]
  # Lets an alert's cause arrive, and inhibit it, before anyone is told.
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # One Pod can hold up Workloads of several ClusterQueues.
    - matchers: [severity = critical, alertname = KueuePodsStuckTerminating]
      receiver: pager
      repeat_interval: 4h
    - matchers: [severity = critical]
      receiver: pager
      group_by: [cluster, alertname, cluster_queue, name]
      repeat_interval: 4h
    - matchers: [severity = info]
      receiver: nobody
    # Under enforcedNamespaceLabel even these have a `namespace`: the exporter's.
    - matchers:
        - alertname =~ "Kueue(LeaseNotFound|Node.*|QuotaExceedsHardware|Exporter.*)|Kaiwo.*|Kai(Queue|Webhook).*"
      receiver: platform
    # With --team-label.
    - matchers: [team =~ ".+"]
      receiver: team
      group_by: [cluster, team, alertname]
    - matchers: [namespace =~ ".+"]
      receiver: namespace
      group_by: [cluster, namespace, exported_namespace, alertname]

inhibit_rules:
  # Nothing moves without Kueue, and Kaiwo fails on its webhook.
  - source_matchers: [alertname = KueueControllerDown]
    target_matchers:
      - alertname =~ "Kueue.*|Kaiwo.*"
      - alertname !~ "KueueControllerDown|KueueExporter.*"
    equal: [cluster]

  # Without the webhook no Workload is made, and no queue can be changed.
  - source_matchers: [alertname = KueueWebhookBroken]
    target_matchers: [alertname =~ "KueueJobsWithoutWorkload|KueueWorkloadsStalled|KaiwoQueueConfig.*"]
    equal: [cluster]

  # A FAILED config leaves queues and priority classes broken or missing.
  - source_matchers: [alertname = KaiwoQueueConfigFailed]
    target_matchers:
      - alertname =~ "KueueClusterQueueBroken|KueueJobsWithoutWorkload|KaiwoQueueConfig(Drift|Flapping)"
    equal: [cluster]
  # Workloads whose LocalQueue is missing have no ClusterQueue.
  - source_matchers: [alertname = KaiwoQueueConfigFailed]
    target_matchers: [alertname = KueueWorkloadsNeedAction, cluster_queue = ""]
    equal: [cluster]

  # Nothing else in a broken ClusterQueue can be fixed before it is.
  - source_matchers: [alertname = KueueClusterQueueBroken, cluster_queue != ""]
    target_matchers:
      - alertname =~ "KueueQueueBlocked|KueueWorkloads(NeedAction|Stuck|Stalled|WaitingLong)"
    equal: [cluster, cluster_queue]

  # The Workloads that wait for the head, or for the held quota. The head's own team is still told.
  - source_matchers: [alertname =~ "KueueQueueBlocked|KueueQuotaHeldByStuckWorkload|KueuePodsStuckTerminating"]
    target_matchers: [alertname =~ "KueueWorkloads(Stalled|WaitingLong)"]
    equal: [cluster, cluster_queue]

  # A Pod that does not stop can hold both its Workload's quota and its accelerators. The quota pages first.
  - source_matchers: [alertname = KueueQuotaHeldByStuckWorkload]
    target_matchers: [alertname = KueuePodsStuckTerminating]
    equal: [cluster, cluster_queue]

  # Pods that never become ready are why a Workload is evicted again and again.
  - source_matchers: [alertname = KueuePodsNotReady]
    target_matchers: [alertname = KueueWorkloadsEvictionLoop]
    equal: [cluster, namespace, exported_namespace, cluster_queue]

  - source_matchers: [alertname = KaiSchedulerDown]
    target_matchers: [alertname = KaiPodGroupsWaitingLong]
    equal: [cluster]
  - source_matchers: [alertname = KaiQueueControllerDown]
    target_matchers: [alertname = KaiWebhookBroken]
    equal: [cluster]
  - source_matchers: [alertname = KaiQueueOrphaned]
    target_matchers: [alertname = KaiPodGroupsStuck]
    equal: [cluster, queue]

receivers:
  - name: pager
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        description: "{{ .CommonAnnotations.summary }}"
  - name: platform
    slack_configs:
      - &slack
        api_url_file: /etc/alertmanager/secrets/slack-url
        channel: "#platform-alerts"
        send_resolved: true
        text: "{{ range .Alerts }}{{ .Annotations.description }} {{ .Annotations.runbook_url }}\n{{ end }}"
  - name: team
    slack_configs:
      - <<: *slack
        channel: "#{{ .GroupLabels.team }}-alerts"
  - name: namespace
    slack_configs:
      - <<: *slack
        channel: "#{{ or .GroupLabels.exported_namespace .GroupLabels.namespace }}-alerts"
  - name: nobody
