# Alerts on Kaiwo's KaiwoQueueConfig. docs/alerts.md explains them, how to change a duration, and how to set $page.
groups:
  - name: kueue-exporter.kaiwo
    rules:
      - alert: KaiwoQueueConfigFailed
        expr: |
          max by (cluster, name) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kaiwo_failed"}[3m]) >= 120 # duration
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: KaiwoQueueConfig {{ $labels.name }} is FAILED.
          description: >-
            {{ $page := "" -}}
            {{ $config := printf "{cluster=%q, name=%q}" $labels.cluster $labels.name -}}
            KaiwoQueueConfig {{ $labels.name }} has been FAILED for {{ $value | humanizeDuration }}, so Kueue's queues may not match it.
            {{- range printf "max by (problem) (last_over_time(kueue_exporter_kaiwo_queue_config_problems%s[3m])) > 0" $config | query | sortByLabel "problem" }}
            Problem: {{ .Labels.problem }} ({{ .Value }}).{{ end }}
            {{- range printf "max by (kind) (last_over_time(kueue_exporter_kaiwo_queue_config_missing_objects%s[3m])) > 0" $config | query | sortByLabel "kind" }}
            Missing: {{ .Value }} {{ .Labels.kind }}.{{ end }}
            The error is in the Kaiwo operator's log.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl -n kaiwo-system logs -l control-plane=kaiwo-controller-manager --tail=200`, and correct the entry that it names.
            Do not delete the config: Kaiwo then makes a default one, and deletes every queue that this does not list.
          # runbook_url: $page/runbooks/KaiwoQueueConfigFailed.md

      - alert: KaiwoQueueConfigFlapping
        expr: |
          max by (cluster, name) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kaiwo_flapping"}[3m]) > 0
          )
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: KaiwoQueueConfig {{ $labels.name }} keeps failing and recovering.
          description: >-
            {{ $page := "" -}}
            KaiwoQueueConfig {{ $labels.name }} became FAILED at least 3 times in 30 minutes.
            Look for something else that edits or deletes the queues that Kaiwo manages.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl -n kaiwo-system logs -l control-plane=kaiwo-controller-manager --tail=200`.
            After webhook errors, check whether Kueue restarts.
          # runbook_url: $page/runbooks/KaiwoQueueConfigFlapping.md

      - alert: KaiwoQueueConfigDrift
        expr: |
          max by (cluster, name) (
            last_over_time(kueue_exporter_trouble_seconds{trouble="kaiwo_drift"}[3m]) >= 300 # duration
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: KaiwoQueueConfig {{ $labels.name }} is READY, but objects that it lists are missing.
          description: >-
            {{ $page := "" -}}
            {{ $config := printf "{cluster=%q, name=%q}" $labels.cluster $labels.name -}}
            KaiwoQueueConfig {{ $labels.name }} says READY, but objects that it lists have been missing for {{ $value | humanizeDuration }}.
            {{- range printf "max by (kind) (last_over_time(kueue_exporter_kaiwo_queue_config_missing_objects%s[3m])) > 0" $config | query | sortByLabel "kind" }}
            Missing: {{ .Value }} {{ .Labels.kind }}.{{ end }}
            Check that the Kaiwo operator runs, and make it reconcile.
            {{- if $page }} {{ $page }}/{{ end }}

            First steps: Run `kubectl -n kaiwo-system get pods`.
            Any change makes it reconcile: `kubectl annotate --overwrite kaiwoqueueconfig {{ $labels.name }} reconcile-at=$(date +%s)`.
          # runbook_url: $page/runbooks/KaiwoQueueConfigDrift.md
