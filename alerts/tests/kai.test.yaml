# promtool test rules alerts/tests/schedulers/kai.test.yaml
# Each alert is silent a minute before its time, fires at it, and resolves with the fix.
rule_files: [../kai.rules.yaml]
evaluation_interval: 1m
tests:
  - name: KaiQueueControllerDown
    interval: 1m
    input_series:
      - &configs
        series: kueue_exporter_source_up{resource="configs.kai.scheduler"}
        values: 1x60
      - &deployments
        series: kueue_exporter_source_up{resource="deployments.apps"}
        values: 1x60
      - series: kueue_exporter_kai_queue_controller_available
        values: 1x4 0x12 1x42
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiQueueControllerDown}
      - eval_time: 10m
        alertname: KaiQueueControllerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: KAI's queue controller is down.
              description: >-
                KAI's queue-controller Deployment is not available. Queues cannot be created or edited, and
                their status is going stale.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiQueueControllerDown.md
      - {eval_time: 18m, alertname: KaiQueueControllerDown}

  - name: KaiWebhookBroken
    interval: 1m
    input_series:
      - *configs
      - &webhooks
        series: kueue_exporter_source_up{resource="validatingwebhookconfigurations.admissionregistration.k8s.io"}
        values: 1x60
      - series: kueue_exporter_kai_webhook_problems{problem="ca_bundle_missing"}
        values: 0x4 1x12 0x42
      - series: kueue_exporter_kai_webhook_problems{problem="missing"}
        values: "0x60"
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiWebhookBroken}
      - eval_time: 10m
        alertname: KaiWebhookBroken
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: KAI's queue validation webhook is broken.
              description: >-
                KAI's queue validation webhook is broken, so edits to Queues are refused or go unchecked.
                Problem: ca_bundle_missing.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiWebhookBroken.md
      - {eval_time: 18m, alertname: KaiWebhookBroken}

  - name: KaiQueueOrphaned
    interval: 1m
    input_series:
      - &queues
        series: kueue_exporter_source_up{resource="queues.scheduling.run.ai"}
        values: 1x60
      - series: kueue_exporter_kai_queue_problems{queue="team-a", problem="parent_missing"}
        values: _x5 1x12 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiQueueOrphaned}
      - eval_time: 10m
        alertname: KaiQueueOrphaned
        exp_alerts:
          - exp_labels: {severity: warning, queue: team-a}
            exp_annotations:
              summary: KAI Queue team-a is cut off from the queue tree.
              description: >-
                Nothing in KAI Queue team-a is scheduled, because its chain of parents is broken. Problem:
                parent_missing.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiQueueOrphaned.md
      - {eval_time: 18m, alertname: KaiQueueOrphaned}

  - name: KaiPodGroupsStuck
    interval: 1m
    input_series:
      - &podgroups
        series: kueue_exporter_source_up{resource="podgroups.scheduling.run.ai"}
        values: 1x60
      - *queues
      - series: kueue_exporter_kai_pod_groups{namespace="research", queue="team-a", code="no_matching_flavor", attention="unknown"}
        values: _x2 2x37 stale
      - series: kueue_exporter_kai_pod_groups_oldest_since_timestamp_seconds{namespace="research", queue="team-a", code="no_matching_flavor", attention="unknown"}
        values: _x2 120x37 stale
      - series: kueue_exporter_kai_pod_groups{namespace="research", queue="team-a", code="insufficient_quota", attention="waiting"}
        values: 7x60
    alert_rule_test:
      - {eval_time: 31m, alertname: KaiPodGroupsStuck}
      - eval_time: 32m
        alertname: KaiPodGroupsStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, queue: team-a}
            exp_annotations:
              summary: KAI PodGroups in research look stuck.
              description: >-
                2 PodGroup(s) of Queue team-a in research are not scheduled, for a reason that may never
                clear. The oldest has been no_matching_flavor for 30m 0s.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiPodGroupsStuck.md
      - {eval_time: 40m, alertname: KaiPodGroupsStuck}

  - name: KaiWebhookCertificateExpiring
    interval: 1m
    input_series:
      - *configs
      - *webhooks
      - series: kueue_exporter_kai_webhook_ca_expiry_timestamp_seconds{webhook="kai-queue-validation-v2"}
        values: 1210200x17 315360000x42
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiWebhookCertificateExpiring}
      - eval_time: 10m
        alertname: KaiWebhookCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, webhook: kai-queue-validation-v2}
            exp_annotations:
              summary: The certificate of KAI's queue validation webhook is about to expire, or has.
              description: >-
                The CA certificate of webhook kai-queue-validation-v2 expires in 14d 0h 0m 0s. KAI does not
                renew it, and without it every edit to a Queue is refused.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiWebhookCertificateExpiring.md
      - {eval_time: 18m, alertname: KaiWebhookCertificateExpiring}
