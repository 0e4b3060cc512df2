# promtool test rules alerts/tests/schedulers/kueue.test.yaml
# Each alert is silent a minute before its time, fires at it, and resolves with the fix.
rule_files: [../kueue.rules.yaml]
evaluation_interval: 1m
tests:
  - name: KueueControllerDown
    interval: 1m
    input_series:
      - &leases
        series: kueue_exporter_source_up{resource="leases.coordination.k8s.io"}
        values: 1x60
      - series: kueue_exporter_controller_lease_renew_timestamp_seconds
        values: 0+60x5 300x13 1200+60x40
    alert_rule_test:
      - {eval_time: 9m, alertname: KueueControllerDown}
      - eval_time: 10m
        alertname: KueueControllerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Kueue's controller is down.
              description: >-
                Kueue has not renewed its leader Lease for 5m 0s. No job is admitted, evicted or given a
                Workload until it is back.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueControllerDown.md
      - {eval_time: 20m, alertname: KueueControllerDown}

  - name: KueueQueueBlocked
    interval: 1m
    input_series:
      - &workloads
        series: kueue_exporter_source_up{resource="workloads.kueue.x-k8s.io"}
        values: 1x60
      - &localqueues
        series: kueue_exporter_source_up{resource="localqueues.kueue.x-k8s.io"}
        values: 1x60
      - &clusterqueues
        series: kueue_exporter_source_up{resource="clusterqueues.kueue.x-k8s.io"}
        values: 1x60
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="no_decision", cause="behind_blocked_head", attention="action_needed"}
        values: _x2 2x17 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="no_decision", cause="behind_blocked_head", attention="action_needed"}
        values: _x2 120x17 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="no_decision", cause="behind_blocked_head", attention="action_needed", workload="job-sweep-1", owner_kind="Job", owner_name="sweep"}
        values: _x2 120x17 stale
      - series: kueue_exporter_workloads{namespace="vision", local_queue="main", cluster_queue="gpu", phase="pending", code="no_decision", cause="behind_blocked_head", attention="action_needed"}
        values: _x3 3x16 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="vision", local_queue="main", cluster_queue="gpu", phase="pending", code="no_decision", cause="behind_blocked_head", attention="action_needed"}
        values: _x3 180x16 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="vision", local_queue="main", cluster_queue="gpu", phase="pending", code="no_decision", cause="behind_blocked_head", attention="action_needed", workload="job-detect-1", owner_kind="Job", owner_name="detect"}
        values: _x3 180x16 stale
      - series: kueue_exporter_cluster_queue_head_info{cluster_queue="gpu", namespace="speech", workload="job-giant-1", owner_kind="Job", owner_name="giant", code="exceeds_quota", cause="request_exceeds_capacity"}
        values: 1x19 stale
    alert_rule_test:
      - {eval_time: 11m, alertname: KueueQueueBlocked}
      - eval_time: 12m
        alertname: KueueQueueBlocked
        exp_alerts:
          - exp_labels: {severity: critical, cluster_queue: gpu}
            exp_annotations:
              summary: ClusterQueue gpu is blocked by the Workload at its head.
              description: >-
                5 Workload(s) in StrictFIFO ClusterQueue gpu have stood for 10m 0s behind a head that cannot
                be admitted. The head is speech/job-giant-1 (Job giant): request_exceeds_capacity. The oldest
                behind it is research/job-sweep-1 (Job sweep), waiting for 10m 0s. Deactivate, fix or delete
                the head.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueQueueBlocked.md
      - {eval_time: 20m, alertname: KueueQueueBlocked}

  - name: KueueQuotaHeldByStuckWorkload
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="admitted", code="preempted", cause="eviction_not_finished", attention="waiting"}
        values: _x2 1x22 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="admitted", code="preempted", cause="eviction_not_finished", attention="waiting"}
        values: _x2 120x22 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="admitted", code="preempted", cause="eviction_not_finished", attention="waiting", workload="rayjob-tune-1", owner_kind="RayJob", owner_name="tune"}
        values: _x2 120x22 stale
      - series: kueue_exporter_workloads{namespace="vision", local_queue="main", cluster_queue="gpu", phase="admitted", code="admitted", cause="deletion_blocked", attention="waiting"}
        values: _x4 1x20 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="vision", local_queue="main", cluster_queue="gpu", phase="admitted", code="admitted", cause="deletion_blocked", attention="waiting"}
        values: _x4 240x20 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="vision", local_queue="main", cluster_queue="gpu", phase="admitted", code="admitted", cause="deletion_blocked", attention="waiting", workload="undead"}
        values: _x4 240x20 stale
    alert_rule_test:
      - {eval_time: 16m, alertname: KueueQuotaHeldByStuckWorkload}
      - eval_time: 17m
        alertname: KueueQuotaHeldByStuckWorkload
        exp_alerts:
          - exp_labels: {severity: critical, cluster_queue: gpu}
            exp_annotations:
              summary: Workloads that should be gone still hold quota in ClusterQueue gpu.
              description: >-
                2 evicted or deleted Workload(s) still hold quota in ClusterQueue gpu, the longest for 15m 0s.
                The oldest is research/rayjob-tune-1 (RayJob tune): eviction_not_finished for 15m 0s. Find out
                why its pods do not stop, or which finalizer keeps it.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueQuotaHeldByStuckWorkload.md
      - {eval_time: 25m, alertname: KueueQuotaHeldByStuckWorkload}

  - name: KueueClusterQueueBroken
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="cluster_queue_inactive", cause="queue_flavor_missing", attention="action_needed"}
        values: _x2 4x12 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="cluster_queue_inactive", cause="queue_flavor_missing", attention="action_needed"}
        values: _x2 -3300x12 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="cluster_queue_inactive", cause="queue_flavor_missing", attention="action_needed", workload="job-train-1", owner_kind="Job", owner_name="train"}
        values: _x2 -3300x12 stale
      - series: kueue_exporter_workloads{namespace="vision", local_queue="main", cluster_queue="gpu", phase="pending", code="cluster_queue_inactive", cause="queue_flavor_missing", attention="action_needed"}
        values: _x3 1x11 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="vision", local_queue="main", cluster_queue="gpu", phase="pending", code="cluster_queue_inactive", cause="queue_flavor_missing", attention="action_needed"}
        values: _x3 180x11 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="vision", local_queue="main", cluster_queue="gpu", phase="pending", code="cluster_queue_inactive", cause="queue_flavor_missing", attention="action_needed", workload="job-detect-1", owner_kind="Job", owner_name="detect"}
        values: _x3 180x11 stale
    alert_rule_test:
      - {eval_time: 6m, alertname: KueueClusterQueueBroken}
      - eval_time: 7m
        alertname: KueueClusterQueueBroken
        exp_alerts:
          - exp_labels: {severity: critical, cluster_queue: gpu}
            exp_annotations:
              summary: ClusterQueue gpu is broken or deleted.
              description: >-
                ClusterQueue gpu is broken or deleted, and has held up 5 Workload(s) for 5m 0s. The oldest is
                research/job-train-1 (Job train): queue_flavor_missing for 1h 2m 0s. Restore the ClusterQueue,
                or the flavor or check that it lacks.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueClusterQueueBroken.md
      - {eval_time: 15m, alertname: KueueClusterQueueBroken}

  - name: KueueWorkloadsNeedAction
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="exceeds_quota", cause="request_exceeds_capacity", attention="action_needed"}
        values: _x2 2x12 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="exceeds_quota", cause="request_exceeds_capacity", attention="action_needed"}
        values: _x2 120x12 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="exceeds_quota", cause="request_exceeds_capacity", attention="action_needed", workload="job-giant-1", owner_kind="Job", owner_name="giant"}
        values: _x2 120x12 stale
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="resource_unavailable", attention="action_needed"}
        values: _x3 1x11 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="resource_unavailable", attention="action_needed"}
        values: _x3 180x11 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="resource_unavailable", attention="action_needed", workload="job-amd-1", owner_kind="Job", owner_name="amd"}
        values: _x3 180x11 stale
    alert_rule_test:
      - {eval_time: 6m, alertname: KueueWorkloadsNeedAction}
      - eval_time: 7m
        alertname: KueueWorkloadsNeedAction
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: Workloads in research will not start until someone acts.
              description: >-
                3 Workload(s) in research will not start until someone acts. This has lasted 5m 0s. The oldest
                is research/job-giant-1 (Job giant): request_exceeds_capacity for 5m 0s. Run `kueue-exporter
                explain -n research` to see why.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsNeedAction.md
      - {eval_time: 15m, alertname: KueueWorkloadsNeedAction}

  - name: KueueWorkloadsStuck
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="no_matching_flavor", attention="unknown"}
        values: _x2 2x37 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="no_matching_flavor", attention="unknown"}
        values: _x2 120x37 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="no_matching_flavor", attention="unknown", workload="by-hand"}
        values: _x2 120x37 stale
    alert_rule_test:
      - {eval_time: 31m, alertname: KueueWorkloadsStuck}
      - eval_time: 32m
        alertname: KueueWorkloadsStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: Workloads in research look stuck.
              description: >-
                2 Workload(s) in research are not admitted, for a reason that may never clear. This has lasted
                30m 0s. The oldest is research/by-hand: no_matching_flavor for 30m 0s. Run `kueue-exporter
                explain -n research` to see why.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsStuck.md
      - {eval_time: 40m, alertname: KueueWorkloadsStuck}

  - name: KueueWorkloadsStalled
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="waiting_for_preemption", attention="waiting"}
        values: _x2 1x22 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="waiting_for_preemption", attention="waiting"}
        values: _x2 120x22 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="waiting_for_preemption", attention="waiting", workload="job-urgent-1", owner_kind="Job", owner_name="urgent"}
        values: _x2 120x22 stale
    alert_rule_test:
      - {eval_time: 16m, alertname: KueueWorkloadsStalled}
      - eval_time: 17m
        alertname: KueueWorkloadsStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: Workloads in research have stalled in a state that should pass in seconds.
              description: >-
                1 Workload(s) in research are in a state that should pass in seconds, the longest for 15m 0s.
                The oldest is research/job-urgent-1 (Job urgent): waiting_for_preemption for 15m 0s. Run
                `kueue-exporter explain -n research` to see why.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsStalled.md
      - {eval_time: 25m, alertname: KueueWorkloadsStalled}

  - name: KueueAdmissionCheckSlow
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - &admissionchecks
        series: kueue_exporter_source_up{resource="admissionchecks.kueue.x-k8s.io"}
        values: 1x60
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="quota_reserved", code="checks_pending", attention="waiting"}
        values: 2x17 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="quota_reserved", code="checks_pending", attention="waiting"}
        values: -3000x17 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="quota_reserved", code="checks_pending", attention="waiting", workload="job-train-1", owner_kind="Job", owner_name="train"}
        values: -3000x17 stale
      - series: kueue_exporter_admission_check_workloads{admission_check="capacity", controller="kueue.x-k8s.io/provisioning-request", state="Pending", namespace="research"}
        values: 2x17 stale
      - series: kueue_exporter_admission_check_oldest_since_timestamp_seconds{admission_check="capacity", controller="kueue.x-k8s.io/provisioning-request", state="Pending", namespace="research"}
        values: -3000x17 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: KueueAdmissionCheckSlow}
      - eval_time: 10m
        alertname: KueueAdmissionCheckSlow
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, admission_check: capacity}
            exp_annotations:
              summary: AdmissionCheck capacity keeps Workloads in research waiting.
              description: >-
                2 Workload(s) in research wait for AdmissionCheck capacity, the longest for 1h 0m 0s. The
                oldest that waits for a check there is research/job-train-1 (Job train): checks_pending for 1h
                0m 0s. Look at the check's message on the Workload, and at its controller.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueAdmissionCheckSlow.md
      - {eval_time: 18m, alertname: KueueAdmissionCheckSlow}

  - name: KueuePodsNotReady
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="admitted", code="admitted", cause="pods_not_ready", attention="waiting"}
        values: _x2 1x22 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="admitted", code="admitted", cause="pods_not_ready", attention="waiting"}
        values: _x2 120x22 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="admitted", code="admitted", cause="pods_not_ready", attention="waiting", workload="job-train-1", owner_kind="Job", owner_name="train"}
        values: _x2 120x22 stale
    alert_rule_test:
      - {eval_time: 16m, alertname: KueuePodsNotReady}
      - eval_time: 17m
        alertname: KueuePodsNotReady
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: Admitted Workloads in research hold quota, but their pods are not ready.
              description: >-
                1 admitted Workload(s) in research have pods that are not ready, the longest for 15m 0s. The
                oldest is research/job-train-1 (Job train): pods_not_ready for 15m 0s. Look at the pods'
                events.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueuePodsNotReady.md
      - {eval_time: 25m, alertname: KueuePodsNotReady}

  - name: KueueWorkloadsEvictionLoop
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="requeue_backoff", attention="waiting"}
        values: 1x17 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="requeue_backoff", attention="waiting"}
        values: 0x17 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="requeue_backoff", attention="waiting", workload="job-train-1", owner_kind="Job", owner_name="train"}
        values: 0x17 stale
      - series: kueue_exporter_workloads_max_evictions{namespace="research", cluster_queue="gpu", reason="PodsReadyTimeout"}
        values: 2x9 3x7 stale
      - series: kueue_exporter_workloads_max_evictions{namespace="research", cluster_queue="gpu", reason="Preempted"}
        values: 9x60
    alert_rule_test:
      - {eval_time: 9m, alertname: KueueWorkloadsEvictionLoop}
      - eval_time: 10m
        alertname: KueueWorkloadsEvictionLoop
        exp_alerts:
          - exp_labels: {severity: warning, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: A Workload in research is evicted again and again because its pods do not become ready.
              description: >-
                A Workload in research has been evicted 3 times because its pods did not become ready in time.
                1 Workload(s) there are starting or backing off now. The oldest is research/job-train-1 (Job
                train): requeue_backoff for 10m 0s. Look at the pods' events.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsEvictionLoop.md
      - {eval_time: 18m, alertname: KueueWorkloadsEvictionLoop}

  - name: KueueWorkloadsDeactivated
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="deactivated_by_kueue", attention="action_needed"}
        values: _x10 1x39 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="deactivated_by_kueue", attention="action_needed"}
        values: _x10 570x39 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="deactivated_by_kueue", attention="action_needed", workload="job-train-1", owner_kind="Job", owner_name="train"}
        values: _x10 570x39 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: KueueWorkloadsDeactivated}
      - eval_time: 10m
        alertname: KueueWorkloadsDeactivated
        exp_alerts:
          - exp_labels: {severity: info, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: Kueue has deactivated Workloads in research.
              description: >-
                Kueue has given up on 1 Workload(s) in research. The oldest is research/job-train-1 (Job
                train): deactivated_by_kueue for 30s. Fix the cause and set spec.active to true, or delete the
                job.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsDeactivated.md
      - {eval_time: 50m, alertname: KueueWorkloadsDeactivated}

  - name: KueueWorkloadsWaitingLong
    interval: 1m
    input_series:
      - *workloads
      - *localqueues
      - *clusterqueues
      - series: kueue_exporter_workloads{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="insufficient_quota", attention="waiting"}
        values: 40x17 stale
      - series: kueue_exporter_workloads_oldest_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="insufficient_quota", attention="waiting"}
        values: -85800x17 stale
      - series: kueue_exporter_workload_since_timestamp_seconds{namespace="research", local_queue="main", cluster_queue="gpu", phase="pending", code="insufficient_quota", attention="waiting", workload="job-sweep-1", owner_kind="Job", owner_name="sweep"}
        values: -85800x17 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: KueueWorkloadsWaitingLong}
      - eval_time: 10m
        alertname: KueueWorkloadsWaitingLong
        exp_alerts:
          - exp_labels: {severity: info, namespace: research, cluster_queue: gpu}
            exp_annotations:
              summary: Workloads in research have waited a long time.
              description: >-
                40 Workload(s) in research are waiting, the longest for 1d 0h 0m 0s. The oldest is
                research/job-sweep-1 (Job sweep): insufficient_quota for 1d 0h 0m 0s. Run `kueue-exporter
                explain -n research` to see why.
              runbook_url: https://github.com/kueue-exporter/kueue-exporter/blob/main/docs/runbooks/KueueWorkloadsWaitingLong.md
      - {eval_time: 18m, alertname: KueueWorkloadsWaitingLong}
