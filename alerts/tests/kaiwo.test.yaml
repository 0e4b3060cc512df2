# promtool test rules alerts/tests/schedulers/kaiwo.test.yaml
# Each alert is silent a minute before its time, fires at it, and resolves with the fix.
rule_files: [../kaiwo.rules.yaml]
evaluation_interval: 1m
tests:
  - name: KaiwoQueueConfigFailed
    interval: 1m
    input_series:
      - &kaiwo
        series: kueue_exporter_source_up{resource="kaiwoqueueconfigs.kaiwo.silogen.ai"}
        values: 1x60
      - series: kueue_exporter_kaiwo_queue_config_status{name="kaiwo", status="READY"}
        values: 1x7 0x9 1x42
      - series: kueue_exporter_kaiwo_queue_config_status{name="kaiwo", status="FAILED"}
        values: 0x7 1x9 0x42
      - series: kueue_exporter_kaiwo_queue_config_status_since_timestamp_seconds{name="kaiwo"}
        values: 0x7 480x9 1080x42
      - series: kueue_exporter_kaiwo_queue_config_problems{name="kaiwo", problem="namespace_missing"}
        values: 0x7 1x9 0x42
      - series: kueue_exporter_kaiwo_queue_config_problems{name="kaiwo", problem="empty_topology_name"}
        values: "0x60"
      - series: kueue_exporter_kaiwo_queue_config_missing_objects{name="kaiwo", kind="LocalQueue"}
        values: 0x7 1x9 0x42
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiwoQueueConfigFailed}
      - eval_time: 10m
        alertname: KaiwoQueueConfigFailed
        exp_alerts:
          - exp_labels: {severity: critical, name: kaiwo}
            exp_annotations:
              summary: KaiwoQueueConfig kaiwo is FAILED.
              description: >-
                KaiwoQueueConfig kaiwo has been FAILED for 2m 0s, so Kueue's queues may not match it. Problem:
                namespace_missing (1). Missing: 1 LocalQueue. The error is in the Kaiwo operator's log.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiwoQueueConfigFailed.md
      - {eval_time: 18m, alertname: KaiwoQueueConfigFailed}

  - name: KaiwoQueueConfigFlapping
    interval: 1m
    input_series:
      - *kaiwo
      - series: kueue_exporter_kaiwo_queue_config_failures_total{name="kaiwo"}
        values: 0 0 1 1 1 2 2 2 2 2 3x50
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiwoQueueConfigFlapping}
      - eval_time: 10m
        alertname: KaiwoQueueConfigFlapping
        exp_alerts:
          - exp_labels: {severity: warning, name: kaiwo}
            exp_annotations:
              summary: KaiwoQueueConfig kaiwo keeps failing and recovering.
              description: >-
                KaiwoQueueConfig kaiwo became FAILED 3 times in 30 minutes. Look for something else that edits
                or deletes the queues that Kaiwo manages.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiwoQueueConfigFlapping.md
      - {eval_time: 33m, alertname: KaiwoQueueConfigFlapping}

  - name: KaiwoQueueConfigDrift
    interval: 1m
    input_series:
      - *kaiwo
      - &localqueues
        series: kueue_exporter_source_up{resource="localqueues.kueue.x-k8s.io"}
        values: 1x60
      - &clusterqueues
        series: kueue_exporter_source_up{resource="clusterqueues.kueue.x-k8s.io"}
        values: 1x60
      - series: kueue_exporter_kaiwo_queue_config_status{name="kaiwo", status="READY"}
        values: 1x60
      - series: kueue_exporter_kaiwo_queue_config_missing_objects{name="kaiwo", kind="LocalQueue"}
        values: 0x4 2x12 0x42
      - series: kueue_exporter_kaiwo_queue_config_missing_objects{name="kaiwo", kind="ClusterQueue"}
        values: "0x60"
    alert_rule_test:
      - {eval_time: 9m, alertname: KaiwoQueueConfigDrift}
      - eval_time: 10m
        alertname: KaiwoQueueConfigDrift
        exp_alerts:
          - exp_labels: {severity: warning, name: kaiwo}
            exp_annotations:
              summary: KaiwoQueueConfig kaiwo is READY, but objects that it lists are missing.
              description: >-
                KaiwoQueueConfig kaiwo says READY, but 2 object(s) that it lists do not exist. Missing: 2
                LocalQueue. Check that the Kaiwo operator runs, and make it reconcile.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiwoQueueConfigDrift.md
      - {eval_time: 18m, alertname: KaiwoQueueConfigDrift}
