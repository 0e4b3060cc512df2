# Alerts on Kueue and its Workloads. docs/alerts.md explains them, and how to change a duration.
# The rules run in order and build on one another: keep them in one group, with every `record`.
# `offset 1ms` reads a recorded series as it was before this evaluation.
groups:
  - name: kueue-exporter.kueue
    rules:
      # 1. Which replicas to believe.

      - record: kueue_exporter:cluster:queues_known
        expr: |
          max by (cluster) (min by (cluster, instance, pod) (max_over_time(
            kueue_exporter_source_up{resource=~"(workloads|localqueues|clusterqueues).kueue.x-k8s.io"}[3m]
          ))) == 1

      # The time of the last scrape. A replica that has lost the queues counts only when all have.
      - record: kueue_exporter:replica:trusted
        expr: |
          max by (cluster, instance, pod) (
            timestamp(kueue_exporter_source_up{resource="workloads.kueue.x-k8s.io"}) >= time() - 180
            and kueue_exporter_source_up == 1
          )
          unless on (cluster, instance, pod) (
            kueue_exporter_source_up{resource=~"(localqueues|clusterqueues).kueue.x-k8s.io"} == 0
            and on (cluster) kueue_exporter:cluster:queues_known
          )

      # A restart or a bad scrape: for up to 3 minutes, each series of step 2 repeats its own last value.
      - record: kueue_exporter:cluster:held
        expr: |
          max by (cluster) (max_over_time(kueue_exporter_source_up{resource="workloads.kueue.x-k8s.io"}[3m])) == 1
          unless on (cluster) kueue_exporter:replica:trusted

      # 2. One view of each cluster, however many replicas it has.

      # Ages run up to this, not to time(), so that nothing starts to fire while nobody is looking.
      - record: kueue_exporter:cluster:seen_at
        expr: |
          max by (cluster) (kueue_exporter:replica:trusted)
          or kueue_exporter:cluster:seen_at and on (cluster) kueue_exporter:cluster:held

      # The causes listed here are those that need no queue.
      - record: kueue_exporter:group:workloads
        expr: |
          max by (cluster, namespace, local_queue, cluster_queue, phase, code, cause, attention) (
            (
              kueue_exporter_workloads{cause=~"|deletion_blocked|eviction_not_finished|pods_not_ready"}
              or kueue_exporter_workloads and on (cluster) kueue_exporter:cluster:queues_known
            ) > 0
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:group:workloads and on (cluster) kueue_exporter:cluster:held

      # The last scrape that showed the group. It stands still in a hold, and where a restart of Prometheus
      # has left a series to linger without a stale marker.
      - record: kueue_exporter:group:seen_at
        expr: |
          (
            max by (cluster, namespace, local_queue, cluster_queue, phase, code, cause, attention) (
              timestamp(kueue_exporter_workloads) and on (cluster, instance, pod) kueue_exporter:replica:trusted
            )
            or kueue_exporter:group:seen_at
          )
          and kueue_exporter:group:workloads

      - record: kueue_exporter:group:since
        expr: |
          min by (cluster, namespace, local_queue, cluster_queue, phase, code, cause, attention) (
            kueue_exporter_workloads_oldest_since_timestamp_seconds
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:group:since and on (cluster) kueue_exporter:cluster:held

      - record: kueue_exporter:group:deadline
        expr: |
          min by (cluster, namespace, local_queue, cluster_queue, phase, code, cause, attention) (
            kueue_exporter_workloads_earliest_deadline_timestamp_seconds
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:group:deadline and on (cluster) kueue_exporter:cluster:held

      # A ClusterQueue's series has no local_queue.
      - record: kueue_exporter:queue:stopped
        expr: |
          group by (cluster, cluster_queue) (
            (kueue_exporter_cluster_queue_info{stop_policy=~"Hold|HoldAndDrain"}
              or kueue_exporter_cluster_queue_active{reason="Stopped"})
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or group by (cluster, namespace, local_queue, cluster_queue) (
            kueue_exporter_local_queue_active{reason="Stopped"}
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:queue:stopped and on (cluster) kueue_exporter:cluster:held

      - record: kueue_exporter:queue:pods_ready_timeouts
        expr: |
          max by (cluster, namespace, cluster_queue) (
            kueue_exporter_workloads_max_evictions{reason="PodsReadyTimeout"}
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:queue:pods_ready_timeouts and on (cluster) kueue_exporter:cluster:held

      # MultiKueue's check can stay Pending while the job runs elsewhere, and only the AdmissionCheck
      # says whose a check is.
      - record: kueue_exporter:check:since
        expr: |
          min by (cluster, namespace, admission_check, state) (
            kueue_exporter_admission_check_oldest_since_timestamp_seconds{
              state=~"Pending|Retry", controller!="kueue.x-k8s.io/multikueue"
            }
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
            unless on (cluster, instance, pod)
              max_over_time(kueue_exporter_source_up{resource="admissionchecks.kueue.x-k8s.io"}[3m]) == 0
          )
          or kueue_exporter:check:since and on (cluster) kueue_exporter:cluster:held

      # Groups with an announced retry: a deadline that has not passed. Kueue gets 2 minutes to act on it.
      - record: kueue_exporter:retry:since
        expr: |
          (kueue_exporter:group:since{code=~"checks_pending|requeue_backoff"} or 0 * kueue_exporter:group:deadline)
          and kueue_exporter:group:deadline{code=~"checks_pending|requeue_backoff"} + 120
            > on (cluster) group_left () kueue_exporter:cluster:seen_at

      # For descriptions only: a bound can drop these series.
      - record: kueue_exporter:workload:age_seconds
        expr: |
          kueue_exporter:cluster:seen_at - on (cluster) group_right ()
          min by (
            cluster, namespace, local_queue, cluster_queue, phase, code, cause, attention,
            workload, owner_kind, owner_name
          ) (
            kueue_exporter_workload_since_timestamp_seconds
            and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:workload:age_seconds and on (cluster) kueue_exporter:cluster:held

      - record: kueue_exporter:queue:head
        expr: |
          group by (cluster, cluster_queue, namespace, workload, owner_kind, owner_name, code, cause) (
            kueue_exporter_cluster_queue_head_info and on (cluster, instance, pod) kueue_exporter:replica:trusted
          )
          or kueue_exporter:queue:head and on (cluster) kueue_exporter:cluster:held

      # The Lease is a source of its own, and so is held on its own.
      - record: kueue_exporter:lease:age_seconds
        expr: |
          max by (cluster) (
            timestamp(kueue_exporter_controller_lease_renew_timestamp_seconds)
            and on (cluster, instance, pod) kueue_exporter_source_up == 1
            unless on (cluster, instance, pod) kueue_exporter_source_up{resource="leases.coordination.k8s.io"} == 0
          )
          - max by (cluster) (kueue_exporter_controller_lease_renew_timestamp_seconds)
          or kueue_exporter:lease:age_seconds and on (cluster) (
            max_over_time(kueue_exporter_source_up{resource="leases.coordination.k8s.io"}[3m]) == 1
            unless on (cluster) kueue_exporter_source_up{resource="leases.coordination.k8s.io"} == 1
          )

      # The age leaps when sight returns after an outage, which may have kept Kueue out too. It gets
      # 2 minutes to renew, in which the age that the alert reads can only fall.
      - record: kueue_exporter:lease:leap_seconds
        expr: |
          kueue_exporter:lease:age_seconds - last_over_time(kueue_exporter:lease:age_seconds[1d] offset 1ms) > 150

      - record: kueue_exporter:lease:overdue_seconds
        expr: |
          last_over_time(kueue_exporter:lease:overdue_seconds[1d]) < kueue_exporter:lease:age_seconds
          and max_over_time(kueue_exporter:lease:leap_seconds[119s])
          or kueue_exporter:lease:age_seconds

      # 3. Which groups of Workloads are in which trouble.

      - record: kueue_exporter:trouble:workloads
        labels: {trouble: blocked}
        expr: kueue_exporter:group:workloads{cause="behind_blocked_head"}

      - record: kueue_exporter:trouble:workloads
        labels: {trouble: broken}
        expr: |
          kueue_exporter:group:workloads{
            cause=~"cluster_queue_deleted|queue_flavor_missing|queue_check_unavailable|queue_misconfigured"
          }
          or kueue_exporter:group:workloads{code="cluster_queue_missing", cause=""}
            and on (cluster) kueue_exporter:cluster:queues_known

      - record: kueue_exporter:trouble:workloads
        labels: {trouble: need_action}
        expr: |
          kueue_exporter:group:workloads{attention="action_needed", code!="deactivated_by_kueue"}
          unless ignoring (trouble) kueue_exporter:trouble:workloads{trouble=~"blocked|broken"}

      # Not in a drain, nor where a drain cannot be ruled out. Nor while Kueue, which must release the
      # quota, is down, unless this was already 15 minutes old by then.
      - record: kueue_exporter:trouble:workloads
        labels: {trouble: holding_quota}
        expr: |
          kueue_exporter:group:workloads{
            cause=~"eviction_not_finished|deletion_blocked", phase=~"quota_reserved|admitted"
          }
          and on (cluster) kueue_exporter:cluster:queues_known
          unless on (cluster, cluster_queue) kueue_exporter:queue:stopped{local_queue=""}
          unless on (cluster, namespace, local_queue) kueue_exporter:queue:stopped
          unless (
            kueue_exporter:group:workloads{local_queue="__other__"}
            and on (cluster, namespace, cluster_queue) kueue_exporter:queue:stopped
          )
          unless kueue_exporter:group:since > on (cluster) group_left ()
            (kueue_exporter:cluster:seen_at - (kueue_exporter:lease:age_seconds > 120) - 900)

      # Kueue parks the look-alikes of a Workload that does not fit, and writes nothing on them.
      - record: kueue_exporter:trouble:workloads
        labels: {trouble: stalled}
        expr: |
          kueue_exporter:group:workloads{code=~"quota_reserved|waiting_for_preemption", cause=""}
          or (
            kueue_exporter:group:workloads{code="requeue_backoff", cause=""}
            and kueue_exporter:group:deadline <= on (cluster) group_left () kueue_exporter:cluster:seen_at
          ) or (
            kueue_exporter:group:workloads{cause=~"eviction_not_finished|deletion_blocked"}
            unless ignoring (trouble) kueue_exporter:trouble:workloads{trouble="holding_quota"}
          ) or (
            kueue_exporter:group:workloads{
              phase="pending", code=~"no_decision|preempted|evicted|pods_ready_timeout", cause="", attention="waiting"
            }
            unless on (cluster, cluster_queue) kueue_exporter:group:workloads{code="insufficient_quota"}
          )

      - record: kueue_exporter:trouble:workloads
        labels: {trouble: pods_not_ready}
        expr: kueue_exporter:group:workloads{cause="pods_not_ready"}

      # action_needed keeps this clock going too, until it has stood for 15 minutes without a break.
      - record: kueue_exporter:trouble:workloads
        labels: {trouble: stuck}
        expr: |
          kueue_exporter:group:workloads{attention="unknown"}
          or kueue_exporter:group:workloads{attention="action_needed", code!="deactivated_by_kueue"}
          unless (
            kueue_exporter:group:workloads{attention="action_needed"} offset 15m
            and count_over_time(kueue_exporter:group:workloads{attention="action_needed"}[15m])
              >= on (cluster) group_left () count_over_time(kueue_exporter:cluster:seen_at[15m])
          )

      # 4. How long each trouble has lasted: since both the Workloads' `since` and our first sight of it.
      # `since` alone can be far older than the trouble. `for:` alone cannot tell one stuck Workload from
      # a stream of healthy ones, and starts again after an outage.

      # One series for each clock. A queue's fault lasts while Workloads come and go, and change their code.
      # Healthy Workloads pass through the stalled states all day, some with an old `since`: a clock for each group.
      - record: kueue_exporter:trouble:seen_at
        expr: |
          max by (cluster, trouble, cluster_queue) (
            0 * kueue_exporter:trouble:workloads{trouble=~"blocked|broken"}
            + ignoring (trouble) group_left () kueue_exporter:group:seen_at
          )
          or max by (cluster, trouble, namespace, cluster_queue) (
            0 * kueue_exporter:trouble:workloads{trouble!~"blocked|broken|stalled"}
            + ignoring (trouble) group_left () kueue_exporter:group:seen_at
          )
          or 0 * kueue_exporter:trouble:workloads{trouble="stalled"}
            + ignoring (trouble) group_left () kueue_exporter:group:seen_at

      - record: kueue_exporter:trouble:since
        expr: |
          min by (cluster, trouble, cluster_queue) (
            0 * kueue_exporter:trouble:workloads{trouble=~"blocked|broken"}
            + ignoring (trouble) group_left () kueue_exporter:group:since
          )
          or min by (cluster, trouble, namespace, cluster_queue) (
            0 * kueue_exporter:trouble:workloads{trouble!~"blocked|broken|stalled"}
            + ignoring (trouble) group_left () kueue_exporter:group:since
          )
          or 0 * kueue_exporter:trouble:workloads{trouble="stalled"}
            + ignoring (trouble) group_left ()
            (kueue_exporter:group:deadline{code="requeue_backoff", cause=""} or kueue_exporter:group:since)

      # A change of code can reset `since`. It shows as one group that goes as another comes, and then the
      # earlier time stands until `since` moves for another reason. Replicas can be a scrape apart.
      - record: kueue_exporter:trouble:stuck_since
        expr: |
          last_over_time(kueue_exporter:trouble:stuck_since[1h]) < kueue_exporter:trouble:since{trouble="stuck"}
          and on (cluster, namespace, cluster_queue) (
            kueue_exporter:trouble:since{trouble="stuck"}
              <= last_over_time(kueue_exporter:trouble:since{trouble="stuck"}[1h] offset 1ms)
            or (
              kueue_exporter:trouble:workloads{trouble="stuck"} offset 1ms
              unless kueue_exporter:trouble:workloads{trouble="stuck"}
            ) and on (cluster, namespace, local_queue, cluster_queue) (
              kueue_exporter:trouble:workloads{trouble="stuck"} unless (
                kueue_exporter:trouble:workloads{trouble="stuck"} offset 1ms
                and kueue_exporter:trouble:workloads{trouble="stuck"} offset 90s
              )
            )
          )
          or kueue_exporter:trouble:since{trouble="stuck"}

      # After an outage of up to an hour, a clock goes on if its trouble was there the last time that the
      # cluster was seen whole, and one of its Workloads dates from then.
      - record: kueue_exporter:trouble:first_seen
        expr: |
          kueue_exporter:trouble:first_seen and kueue_exporter:trouble:seen_at
          or last_over_time(kueue_exporter:trouble:first_seen[1h]) and kueue_exporter:trouble:since <= (
            last_over_time(kueue_exporter:trouble:seen_at[1h] offset 1ms)
            == on (cluster) group_left () last_over_time(kueue_exporter:cluster:seen_whole_at[1h])
          )
          or kueue_exporter:trouble:seen_at

      # This comes after first_seen, which thus reads it as it was at the evaluation before.
      - record: kueue_exporter:cluster:seen_whole_at
        expr: kueue_exporter:cluster:seen_at and kueue_exporter:cluster:queues_known

      # These troubles also need one Workload that is old enough.
      - record: kueue_exporter:trouble:seconds
        expr: |
          kueue_exporter:trouble:seen_at - (
            (
              kueue_exporter:trouble:since{trouble=~"holding_quota|pods_not_ready|stalled"}
              or kueue_exporter:trouble:stuck_since
            ) > kueue_exporter:trouble:first_seen
            or kueue_exporter:trouble:first_seen
          )

      # 5. The alerts.

      - alert: KueueControllerDown
        expr: |
          kueue_exporter:lease:overdue_seconds >= 300 # duration
        labels: {severity: critical}
        annotations:
          summary: Kueue's controller is down.
          description: >-
            Kueue has not renewed its leader Lease for {{ $value | humanizeDuration }}.
            No job is admitted, evicted or given a Workload until it is back.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueControllerDown.md

      - alert: KueueQueueBlocked
        expr: |
          max by (cluster, cluster_queue) (kueue_exporter:trouble:seconds{trouble="blocked"}) >= 600 # duration
        labels: {severity: critical}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} is blocked by the Workload at its head.
          description: >-
            {{ $here := printf "cluster=%q, cluster_queue=%q" $labels.cluster $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:trouble:workloads{trouble='blocked', %s}" $here -}}
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} Workload(s) in StrictFIFO ClusterQueue
            {{ $labels.cluster_queue }} have stood for {{ $value | humanizeDuration }} behind a head that cannot be admitted.
            {{- range printf "topk(1, kueue_exporter:queue:head{%s})" $here | query }}{{ with .Labels }}
            The head is {{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}.{{ end }}{{ end }}
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest behind it is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}{{ end }},
            waiting for {{ .Value | humanizeDuration }}.{{ end }}
            Deactivate, fix or delete the head.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueQueueBlocked.md

      - alert: KueueQuotaHeldByStuckWorkload
        expr: |
          max by (cluster, cluster_queue) (kueue_exporter:trouble:seconds{trouble="holding_quota"})
          >= 900 # duration
        labels: {severity: critical}
        annotations:
          summary: Workloads that should be gone still hold quota in ClusterQueue {{ $labels.cluster_queue }}.
          description: >-
            {{ $here := printf "cluster=%q, cluster_queue=%q" $labels.cluster $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:trouble:workloads{trouble='holding_quota', %s}" $here -}}
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} evicted or deleted Workload(s)
            still hold quota in ClusterQueue {{ $labels.cluster_queue }}, the longest for {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Find out why its pods do not stop, or which finalizer keeps it.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueQuotaHeldByStuckWorkload.md

      - alert: KueueClusterQueueBroken
        expr: |
          max by (cluster, cluster_queue) (kueue_exporter:trouble:seconds{trouble="broken"})
          >= 300 # duration
        labels: {severity: critical}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} is broken or deleted.
          description: >-
            {{ $here := printf "cluster=%q, cluster_queue=%q" $labels.cluster $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:trouble:workloads{trouble='broken', %s}" $here -}}
            ClusterQueue {{ $labels.cluster_queue }} is broken or deleted, and has held up
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} Workload(s) for {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Restore the ClusterQueue, or the flavor or check that it lacks.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueClusterQueueBroken.md

      - alert: KueueWorkloadsNeedAction
        expr: |
          max by (cluster, namespace, cluster_queue) (kueue_exporter:trouble:seconds{trouble="need_action"})
          >= 300 # duration
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ $labels.namespace }} will not start until someone acts.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:trouble:workloads{trouble='need_action', %s}" $here -}}
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} Workload(s) in {{ $labels.namespace }} will not start
            until someone acts. This has lasted {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Run `kueue-exporter explain -n {{ $labels.namespace }}` to see why.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsNeedAction.md

      - alert: KueueWorkloadsStuck
        expr: |
          max by (cluster, namespace, cluster_queue) (kueue_exporter:trouble:seconds{trouble="stuck"})
          >= 1800 # duration
          and on (cluster, namespace, cluster_queue) max_over_time(kueue_exporter:group:workloads{attention="unknown"}[15m])
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ $labels.namespace }} look stuck.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:trouble:workloads{trouble='stuck', %s}" $here -}}
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} Workload(s) in {{ $labels.namespace }} are not admitted,
            for a reason that may never clear. This has lasted {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Run `kueue-exporter explain -n {{ $labels.namespace }}` to see why.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsStuck.md

      - alert: KueueWorkloadsStalled
        expr: |
          max by (cluster, namespace, cluster_queue) (kueue_exporter:trouble:seconds{trouble="stalled"})
          >= 900 # duration
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ $labels.namespace }} have stalled in a state that should pass in seconds.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $these := printf "{trouble='stalled', %s}" $here -}}
            {{ range printf "sum(kueue_exporter:trouble:workloads%s)" $these | query }}{{ .Value }}{{ end }} Workload(s) in {{ $labels.namespace }}
            are in a state that should pass in seconds, the longest for {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) topk(1, kueue_exporter:trouble:seconds%s))" $here $these | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Run `kueue-exporter explain -n {{ $labels.namespace }}` to see why.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsStalled.md

      # An announced retry excuses a Retry check only if its group dates from that check, give or take
      # 10 minutes for the eviction. It excuses a Pending check only where no Retry check accounts for it.
      - alert: KueueAdmissionCheckSlow
        expr: |
          kueue_exporter:cluster:seen_at - on (cluster) group_right ()
          min by (cluster, namespace, admission_check) (
            (
              kueue_exporter:check:since{state="Pending"}
              or kueue_exporter:check:since{state="Retry"} and on (cluster, namespace)
                kueue_exporter:group:workloads{code=~"checks_pending|requeue_backoff", cause=""}
            )
            unless (
              (
                kueue_exporter:check:since{state="Retry"} + 600
                >= on (cluster, namespace) group_left () min by (cluster, namespace) (kueue_exporter:retry:since)
              ) or (
                kueue_exporter:check:since{state="Pending"}
                and on (cluster, namespace) kueue_exporter:retry:since{code="checks_pending"}
                unless on (cluster, namespace) kueue_exporter:check:since{state="Retry"}
              )
            )
          )
          >= 3600 # duration
        labels: {severity: warning}
        annotations:
          summary: AdmissionCheck {{ $labels.admission_check }} keeps Workloads in {{ $labels.namespace }} waiting.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q" $labels.cluster $labels.namespace -}}
            {{ $groups := printf "kueue_exporter:group:workloads{code='checks_pending', %s}" $here -}}
            {{ range printf "sum(max by (state) (last_over_time(kueue_exporter_admission_check_workloads{state=~'Pending|Retry', admission_check=%q, %s}[3m])))" $labels.admission_check $here | query }}{{ .Value }} {{ end -}}
            Workload(s) in {{ $labels.namespace }} wait for AdmissionCheck {{ $labels.admission_check }},
            the longest for {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest that waits for a check there is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Look at the check's message on the Workload, and at its controller.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueAdmissionCheckSlow.md

      - alert: KueuePodsNotReady
        expr: |
          max by (cluster, namespace, cluster_queue) (kueue_exporter:trouble:seconds{trouble="pods_not_ready"})
          >= 900 # duration
        labels: {severity: warning}
        annotations:
          summary: Admitted Workloads in {{ $labels.namespace }} hold quota, but their pods are not ready.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:trouble:workloads{trouble='pods_not_ready', %s}" $here -}}
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} admitted Workload(s) in {{ $labels.namespace }}
            have pods that are not ready, the longest for {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Look at the pods' events.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueuePodsNotReady.md

      # The count stays on a Workload that has since started or been switched off, so it takes a sign of a loop
      # in the last 15 minutes, unless no group tells. Every job starts with pods that are not ready, so that
      # is a sign only while the count is under an hour old. A deactivation ends the loop at once.
      - alert: KueueWorkloadsEvictionLoop
        expr: |
          kueue_exporter:queue:pods_ready_timeouts >= 3
          and on (cluster, namespace, cluster_queue) (
            kueue_exporter:queue:pods_ready_timeouts > min_over_time(kueue_exporter:queue:pods_ready_timeouts[15m])
            or max_over_time(kueue_exporter:group:workloads{code=~"requeue_backoff|pods_ready_timeout"}[15m])
            or max_over_time(kueue_exporter:group:workloads{cause="pods_not_ready"}[15m])
              unless on (cluster, namespace, cluster_queue) kueue_exporter:queue:pods_ready_timeouts
                <= last_over_time(kueue_exporter:queue:pods_ready_timeouts[1h] offset 1h)
            or kueue_exporter:queue:pods_ready_timeouts
              unless on (cluster, namespace, cluster_queue) kueue_exporter:group:workloads
          )
          unless on (cluster, namespace, cluster_queue) (
            kueue_exporter:group:workloads{code=~"deactivated|deactivated_by_kueue|on_hold"}
            unless on (cluster, namespace, cluster_queue) kueue_exporter:group:workloads{attention="waiting"}
          )
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: A Workload in {{ $labels.namespace }} is evicted again and again because its pods do not become ready.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:group:workloads{code=~'admitted|requeue_backoff|pods_ready_timeout', attention='waiting', %s}" $here -}}
            A Workload in {{ $labels.namespace }} has been evicted {{ $value }} times because its pods did not become ready in time.
            {{- range printf "sum(%s)" $groups | query }} {{ .Value }} Workload(s) there are starting or backing off now.{{ end }}
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Look at the pods' events.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsEvictionLoop.md

      - alert: KueueWorkloadsDeactivated
        expr: |
          sum by (cluster, namespace, cluster_queue) (kueue_exporter:group:workloads{code="deactivated_by_kueue"})
        for: 0m
        labels: {severity: info}
        annotations:
          summary: Kueue has deactivated Workloads in {{ $labels.namespace }}.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:group:workloads{code='deactivated_by_kueue', %s}" $here -}}
            Kueue has given up on {{ $value }} Workload(s) in {{ $labels.namespace }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Fix the cause and set spec.active to true, or delete the job.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsDeactivated.md

      # The second half ignores an old Workload that only passes through a waiting state.
      - alert: KueueWorkloadsWaitingLong
        expr: |
          kueue_exporter:cluster:seen_at - on (cluster) group_right ()
          min by (cluster, namespace, cluster_queue) (kueue_exporter:group:since{attention="waiting"})
          >= 86400 # duration
          and on (cluster, namespace, cluster_queue)
          kueue_exporter:cluster:seen_at - on (cluster) group_right () kueue_exporter:group:since{attention="waiting"} offset 2m
          >= 86400 # duration
        labels: {severity: info}
        annotations:
          summary: Workloads in {{ $labels.namespace }} have waited a long time.
          description: >-
            {{ $here := printf "cluster=%q, namespace=%q, cluster_queue=%q" $labels.cluster $labels.namespace $labels.cluster_queue -}}
            {{ $groups := printf "kueue_exporter:group:workloads{attention='waiting', %s}" $here -}}
            {{ range printf "sum(%s)" $groups | query }}{{ .Value }}{{ end }} Workload(s) in {{ $labels.namespace }} are waiting,
            the longest for {{ $value | humanizeDuration }}.
            {{- range printf "topk(1, kueue_exporter:workload:age_seconds{%s} and ignoring (trouble, workload, owner_kind, owner_name) %s)" $here $groups | query }}
            The oldest is {{ with .Labels }}{{ .namespace }}/{{ .workload }}{{ if .owner_name }} ({{ .owner_kind }} {{ .owner_name }}){{ end }}:
            {{ or .cause .code }}{{ end }} for {{ .Value | humanizeDuration }}.{{ end }}
            Run `kueue-exporter explain -n {{ $labels.namespace }}` to see why.
          runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsWaitingLong.md
