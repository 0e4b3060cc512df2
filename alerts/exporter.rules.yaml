# Alerts on the exporter itself. docs/alerts.md explains them, how to change a duration, and how to set $page.
groups:
  - name: kueue-exporter.exporter
    rules:
      # Line 1: a cluster whose targets have vanished is remembered for a day. build_info stands in where `up`
      # has another job name or is not forwarded. Line 3: an exporter whose last answer was that it cannot read
      # is paging as SourceDown, and this takes over when that ends. Line 6: nothing was ever scraped.
      - alert: KueueExporterAbsent
        expr: |
          group by (cluster) (max_over_time(up{job="kueue-exporter"}[1d]) or max_over_time(kueue_exporter_build_info[1d]))
          unless on (cluster) (up{job="kueue-exporter"} or on (cluster, instance, pod) kueue_exporter_build_info) == 1
          unless on (cluster) last_over_time(
            kueue_exporter_source_up{resource=~"(workloads|localqueues|clusterqueues|kaiwoqueueconfigs)[.].*"}[10m]
          ) == 0
          or absent(max_over_time(up{job="kueue-exporter"}[1d]) or max_over_time(kueue_exporter_build_info[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of kueue-exporter answers.
          description: >-
            Prometheus cannot scrape any replica of kueue-exporter.
            No other alert on Workloads or queues can fire until it can.

            First steps: Run `kubectl get pods -A -l app.kubernetes.io/name=kueue-exporter`. If a Pod is OOMKilled, raise its memory limit; if it exits, read its log.
            If it runs, Prometheus's /targets page has the error of the last scrape.
          # runbook_url: $page/runbooks/KueueExporterAbsent.md

      # Workloads and their queues are of use only where one replica reads all three. While no replica
      # answers, the last answer stands for 15 minutes, which outlasts a crash loop's back-off.
      - alert: KueueExporterSourceDown
        expr: |
          max by (cluster) (min by (cluster, instance, pod) (
            kueue_exporter_source_up{resource=~"(workloads|localqueues|clusterqueues).kueue.x-k8s.io"}
          )) == 0
          or max by (cluster) (kueue_exporter_source_up{resource="kaiwoqueueconfigs.kaiwo.silogen.ai"}) == 0
          or min by (cluster) (last_over_time(
            kueue_exporter_source_up{resource=~"(workloads|localqueues|clusterqueues|kaiwoqueueconfigs)[.].*"}[15m]
          )) == 0 unless on (cluster) kueue_exporter_source_up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: kueue-exporter cannot read Workloads, queues or KaiwoQueueConfigs.
          description: &source-down >-
            {{ $page := "" -}}
            {{ $up := printf "kueue_exporter_source_up{cluster=%q}" $labels.cluster -}}
            kueue-exporter cannot read
            {{ range $i, $down := printf "min by (resource) (%[1]s or last_over_time(%[1]s[15m]) unless on () %[1]s) == 0" $up | query | sortByLabel "resource" }}
            {{- if $i }}, {{ end }}{{ $down.Labels.resource }}{{ end }}.
            Their metrics are out of date, and the alerts that need them are off. The exporter's log says why.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Find its Pod with `kubectl get pods -A -l app.kubernetes.io/name=kueue-exporter`, and read the log.
            After `forbidden`, grant get, list and watch on the resource. Otherwise check the API server and Kueue's webhook. It needs no restart.
          # runbook_url: $page/runbooks/KueueExporterSourceDown.md

      # Any other resource, unless the rule above pages. The last answer stands through a restart.
      - alert: KueueExporterSourceDown
        expr: |
          group by (cluster) (
            max by (cluster, resource) (kueue_exporter_source_up) == 0
            or max by (cluster, resource) (last_over_time(kueue_exporter_source_up[3m])) == 0 unless on (cluster) kueue_exporter_source_up
          )
          unless max by (cluster) (min by (cluster, instance, pod) (
            kueue_exporter_source_up{resource=~"(workloads|localqueues|clusterqueues).kueue.x-k8s.io"}
          )) == 0
          unless max by (cluster) (kueue_exporter_source_up{resource="kaiwoqueueconfigs.kaiwo.silogen.ai"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: kueue-exporter cannot read a resource.
          description: *source-down
          # runbook_url: $page/runbooks/KueueExporterSourceDown.md

      # A live exporter advances this timestamp at least once a minute, even when nothing changes.
      - alert: KueueExporterTroublesMissing
        expr: |
          group by (cluster) (last_over_time(kueue_exporter_build_info[3m]))
          unless on (cluster) changes(kueue_exporter_troubles_last_review_timestamp_seconds[3m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: kueue-exporter has stopped evaluating the cluster.
          description: >-
            kueue-exporter answers, but no replica finishes an evaluation of the cluster.
            Its numbers are out of date, so the alerts on Workloads and queues cannot be trusted.

            First steps: Find its Pod with `kubectl get pods -A -l app.kubernetes.io/name=kueue-exporter`, save its log, and restart it.
          # runbook_url: $page/runbooks/KueueExporterTroublesMissing.md
