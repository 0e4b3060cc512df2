# Alerts on Kaiwo's KaiwoQueueConfig. docs/alerts.md explains them, and how to change a duration.
# The rules run in order and build on one another: keep them in one group, with every `record`.
groups:
  - name: kueue-exporter.kaiwo
    rules:
      - record: kueue_exporter:kaiwo_replica:trusted
        expr: |
          group by (cluster, instance, pod) (
            timestamp(kueue_exporter_source_up{resource="kaiwoqueueconfigs.kaiwo.silogen.ai"}) >= time() - 180
            and kueue_exporter_source_up == 1
          )

      # A restart or a bad scrape: for up to 3 minutes, the series below repeat their own last value.
      - record: kueue_exporter:kaiwo_cluster:held
        expr: |
          max by (cluster) (
            max_over_time(kueue_exporter_source_up{resource="kaiwoqueueconfigs.kaiwo.silogen.ai"}[3m])
          ) == 1
          unless on (cluster) kueue_exporter:kaiwo_replica:trusted

      # The age at the last scrape, so that a blip just before a restart does not grow old unseen.
      - record: kueue_exporter:kaiwo_failed:seconds
        expr: |
          max by (cluster, name) (
            timestamp(kueue_exporter_kaiwo_queue_config_status_since_timestamp_seconds)
            - kueue_exporter_kaiwo_queue_config_status_since_timestamp_seconds
            and on (cluster, instance, pod) kueue_exporter:kaiwo_replica:trusted
          )
          and min by (cluster, name) (
            kueue_exporter_kaiwo_queue_config_status{status="FAILED"}
            and on (cluster, instance, pod) kueue_exporter:kaiwo_replica:trusted
          ) == 1
          or kueue_exporter:kaiwo_failed:seconds and on (cluster) kueue_exporter:kaiwo_cluster:held

      # A counter that survives restarts: a new replica goes on from the cluster's count. increase()
      # extrapolates, and can make three out of two.
      - record: kueue_exporter:kaiwo_replica_failures:total
        expr: |
          last_over_time(kueue_exporter:kaiwo_replica_failures:total[30m]) + (
            kueue_exporter_kaiwo_queue_config_failures_total
            - last_over_time(kueue_exporter:kaiwo_replica_failures:last[30m]) >= 0
            or kueue_exporter_kaiwo_queue_config_failures_total
          )
          or 0 * kueue_exporter_kaiwo_queue_config_failures_total
            + on (cluster, name) group_left () last_over_time(kueue_exporter:kaiwo_failures:total[30m])
          or 0 * kueue_exporter_kaiwo_queue_config_failures_total

      - record: kueue_exporter:kaiwo_replica_failures:last
        expr: kueue_exporter_kaiwo_queue_config_failures_total

      # Replicas report a failure at different moments, and the one that is ahead counts it.
      - record: kueue_exporter:kaiwo_failures:total
        expr: max by (cluster, name) (last_over_time(kueue_exporter:kaiwo_replica_failures:total[30m]))

      # Each kind counts only while its own source is up.
      - record: kueue_exporter:kaiwo_replica_missing:objects
        expr: |
          kueue_exporter_kaiwo_queue_config_missing_objects
          and on (cluster, instance, pod) kueue_exporter:kaiwo_replica:trusted
          unless on (cluster, instance, pod, kind)
            label_replace(label_replace(label_replace(label_replace(label_replace(
              kueue_exporter_source_up == 0,
              "kind", "ClusterQueue", "resource", "clusterqueues.kueue.x-k8s.io"),
              "kind", "LocalQueue", "resource", "localqueues.kueue.x-k8s.io"),
              "kind", "ResourceFlavor", "resource", "resourceflavors.kueue.x-k8s.io"),
              "kind", "Topology", "resource", "topologies.kueue.x-k8s.io"),
              "kind", "WorkloadPriorityClass", "resource", "workloadpriorityclasses.kueue.x-k8s.io")

      # The last scrape that showed the drift. One scrape that catches a blip is still READY.
      # A kind of which no replica can tell is held for 3 minutes, and its clock stands still meanwhile.
      - record: kueue_exporter:kaiwo_drift:seen_at
        expr: |
          max by (cluster, name, kind) (
            timestamp(kueue_exporter_kaiwo_queue_config_missing_objects)
            and kueue_exporter:kaiwo_replica_missing:objects > 0
            and ignoring (kind, status)
              max_over_time(kueue_exporter_kaiwo_queue_config_status{status="READY"}[90s]) == 1
          )
          or kueue_exporter:kaiwo_drift:seen_at >= time() - 180
            unless on (cluster, name, kind) kueue_exporter:kaiwo_replica_missing:objects
            unless on (cluster) (
              kueue_exporter:kaiwo_replica:trusted unless on (cluster, instance, pod) kueue_exporter_source_up == 0
            )

      - record: kueue_exporter:kaiwo_drift:first_seen
        expr: |
          kueue_exporter:kaiwo_drift:first_seen and ignoring (kind) kueue_exporter:kaiwo_drift:seen_at
          or max without (kind) (kueue_exporter:kaiwo_drift:seen_at)

      - alert: KaiwoQueueConfigFailed
        expr: |
          kueue_exporter:kaiwo_failed:seconds >= 120 # duration
        labels: {severity: critical}
        annotations:
          summary: KaiwoQueueConfig {{ $labels.name }} is FAILED.
          description: >-
            {{ $config := printf "{cluster=%q, name=%q}" $labels.cluster $labels.name -}}
            KaiwoQueueConfig {{ $labels.name }} has been FAILED for {{ $value | humanizeDuration }},
            so Kueue's queues may not match it.
            {{- range printf "max by (problem) (last_over_time(kueue_exporter_kaiwo_queue_config_problems%s[3m])) > 0" $config | query | sortByLabel "problem" }}
            Problem: {{ .Labels.problem }} ({{ .Value }}).{{ end }}
            {{- range printf "max by (kind) (last_over_time(kueue_exporter_kaiwo_queue_config_missing_objects%s[3m])) > 0" $config | query | sortByLabel "kind" }}
            Missing: {{ .Value }} {{ .Labels.kind }}.{{ end }}
            The error is in the Kaiwo operator's log.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiwoQueueConfigFailed.md

      # The first count runs across restarts; the second holds for a replica that had fallen behind.
      # The extra minute reaches the value before the first failure.
      - alert: KaiwoQueueConfigFlapping
        expr: |
          (
            kueue_exporter:kaiwo_failures:total - min_over_time(kueue_exporter:kaiwo_failures:total[31m]) >= 3
            or max by (cluster, name) (
              kueue_exporter:kaiwo_replica_failures:total - min_over_time(kueue_exporter:kaiwo_replica_failures:total[31m])
            ) >= 3
          )
          and on (cluster) (kueue_exporter:kaiwo_replica:trusted or kueue_exporter:kaiwo_cluster:held)
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: KaiwoQueueConfig {{ $labels.name }} keeps failing and recovering.
          description: >-
            KaiwoQueueConfig {{ $labels.name }} became FAILED {{ $value }} times in 30 minutes.
            Look for something else that edits or deletes the queues that Kaiwo manages.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiwoQueueConfigFlapping.md

      - alert: KaiwoQueueConfigDrift
        expr: |
          max without (kind) (kueue_exporter:kaiwo_drift:seen_at) - kueue_exporter:kaiwo_drift:first_seen >= 300 # duration
        labels: {severity: warning}
        annotations:
          summary: KaiwoQueueConfig {{ $labels.name }} is READY, but objects that it lists are missing.
          description: >-
            {{ $config := printf "{cluster=%q, name=%q}" $labels.cluster $labels.name -}}
            {{ $missing := printf "max by (kind) (last_over_time(kueue_exporter:kaiwo_replica_missing:objects%s[3m])) and on (kind) kueue_exporter:kaiwo_drift:seen_at%s" $config $config -}}
            KaiwoQueueConfig {{ $labels.name }} says READY, but {{ range printf "sum(%s)" $missing | query }}{{ .Value }}{{ end }}
            object(s) that it lists do not exist.
            {{- range query $missing | sortByLabel "kind" }}
            Missing: {{ .Value }} {{ .Labels.kind }}.{{ end }}
            Check that the Kaiwo operator runs, and make it reconcile.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KaiwoQueueConfigDrift.md
