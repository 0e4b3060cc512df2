# Alerts on the exporter itself. docs/alerts.md explains them, and how to change a duration.
# The rules run in order and build on one another: keep them in one group, with every `record`.
groups:
  - name: kueue-exporter.exporter
    rules:
      # 1 while a replica answers. build_info stands in where `up` has another job name or is not forwarded.
      - record: kueue_exporter:cluster:up
        expr: max by (cluster) (up{job="kueue-exporter"} or on (cluster, instance, pod) kueue_exporter_build_info)

      - record: kueue_exporter:replica:source_up
        expr: |
          max by (cluster, instance, pod, resource) (
            last_over_time(kueue_exporter_source_up[3m]) and kueue_exporter_source_up
          )

      # Sources that no replica sees. Workloads and their queues are of use only where one replica sees all three.
      # While no replica answers, the last word stands for 15 minutes, which outlasts a crash loop's back-off.
      - record: kueue_exporter:source:down
        expr: |
          max by (cluster, resource) (kueue_exporter:replica:source_up) == 0
          or min by (cluster, resource) (
            kueue_exporter:replica:source_up{resource=~"(workloads|localqueues|clusterqueues).kueue.x-k8s.io"}
          ) == 0 and on (cluster) max by (cluster) (min by (cluster, instance, pod) (
            kueue_exporter:replica:source_up{resource=~"(workloads|localqueues|clusterqueues).kueue.x-k8s.io"}
          )) == 0
          or kueue_exporter:source:down and on (cluster) (
            max_over_time(kueue_exporter_source_up[15m]) unless on (cluster) kueue_exporter:replica:source_up
          )

      - record: kueue_exporter:cluster:blind
        expr: |
          count by (cluster) (kueue_exporter:source:down{
            resource=~"(workloads|localqueues|clusterqueues).kueue.x-k8s.io|kaiwoqueueconfigs.kaiwo.silogen.ai"
          })

      # A cluster whose targets have vanished is remembered for a day. An exporter that was blind when it
      # last answered is paging as SourceDown already, and this takes over when that ends.
      - alert: KueueExporterAbsent
        expr: |
          max_over_time(kueue_exporter:cluster:up[1d]) unless kueue_exporter:cluster:up == 1
          unless (kueue_exporter:cluster:blind and on (cluster) max_over_time(kueue_exporter_source_up[10m]))
          or absent_over_time(kueue_exporter:cluster:up[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of kueue-exporter answers.
          description: >-
            Prometheus cannot scrape any replica of kueue-exporter.
            No other alert on Workloads or queues can fire until it can.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueExporterAbsent.md

      - alert: KueueExporterSourceDown
        expr: kueue_exporter:cluster:blind
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: kueue-exporter has lost sight of Workloads, queues or KaiwoQueueConfigs.
          description: >-
            No replica of kueue-exporter can read
            {{ range $i, $down := printf "kueue_exporter:source:down{cluster=%q}" $labels.cluster | query | sortByLabel "resource" }}
            {{- if $i }}, {{ end }}{{ $down.Labels.resource }}{{ end }}.
            Their metrics are out of date, and the alerts that need them are off. The exporter's log says why.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueExporterSourceDown.md

      - alert: KueueExporterSourceDown
        expr: count by (cluster) (kueue_exporter:source:down) unless kueue_exporter:cluster:blind
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: kueue-exporter has lost sight of a resource.
          description: >-
            No replica of kueue-exporter can read
            {{ range $i, $down := printf "kueue_exporter:source:down{cluster=%q}" $labels.cluster | query | sortByLabel "resource" }}
            {{- if $i }}, {{ end }}{{ $down.Labels.resource }}{{ end }}.
            Their metrics are out of date, and the alerts that need them are off. The exporter's log says why.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueExporterSourceDown.md
