# For `promtool test rules`. Each case has two installations of two replicas: `ill` must fire, once, and `well` must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: lasting refusals fire, and one burst among placements does not
    interval: 1m
    input_series:
      - series: ate_scheduler_assignment_duration_seconds_count{job="ill", instance="a", ate_sandbox_class="gvisor", ate_scheduler_outcome="no_capacity"}
        values: 0+1x20 20x20
      - series: ate_scheduler_assignment_duration_seconds_count{job="ill", instance="b", ate_sandbox_class="gvisor", ate_scheduler_outcome="no_capacity"}
        values: 0x40
      - series: ate_scheduler_assignment_duration_seconds_count{job="well", instance="a", ate_sandbox_class="gvisor", ate_scheduler_outcome="no_capacity"}
        values: 0 0 50x38
      - series: ate_scheduler_assignment_duration_seconds_count{job="well", instance="b", ate_sandbox_class="gvisor", ate_scheduler_outcome="no_capacity"}
        values: 0x40
      - series: ate_scheduler_assignment_duration_seconds_count{job="well", instance="a", ate_sandbox_class="gvisor", ate_scheduler_outcome="assigned"}
        values: 0+9x40
      - series: ate_scheduler_assignment_duration_seconds_count{job="well", instance="b", ate_sandbox_class="gvisor", ate_scheduler_outcome="assigned"}
        values: 0+9x40
    alert_rule_test:
      - { alertname: BerthClassOutOfRoom, eval_time: 9m, exp_alerts: [] }
      - alertname: BerthClassOutOfRoom
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: ill, ate_sandbox_class: gvisor }
            exp_annotations:
              summary: Actors of class gvisor keep being refused, or waiting for room.
              description: Run `berth explain` on one to learn what is short, then add workers that fit it or suspend idle actors.
      - { alertname: BerthClassOutOfRoom, eval_time: 30m, exp_alerts: [] }

  - name: a lasting queue fires, and one that only a lagging replica remembers does not
    interval: 1m
    input_series:
      - series: berth_store_lag_seconds{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="ill", instance="b"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="b"}
        values: 10+60x40
      - series: berth_actors_waiting{job="ill", instance="a", ate_sandbox_class="gvisor", reason="FLEET_FULL"}
        values: 3x20 0x20
      - series: berth_actors_waiting{job="ill", instance="b", ate_sandbox_class="gvisor", reason="FLEET_FULL"}
        values: 3x20 0x20
      - series: berth_actors_waiting{job="well", instance="a", ate_sandbox_class="gvisor", reason="FLEET_FULL"}
        values: 3 0x39
      - series: berth_actors_waiting{job="well", instance="b", ate_sandbox_class="gvisor", reason="FLEET_FULL"}
        values: 3x40
    alert_rule_test:
      - { alertname: BerthClassOutOfRoom, eval_time: 9m, exp_alerts: [] }
      - alertname: BerthClassOutOfRoom
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: ill, ate_sandbox_class: gvisor }
            exp_annotations:
              summary: Actors of class gvisor keep being refused, or waiting for room.
              description: Run `berth explain` on one to learn what is short, then add workers that fit it or suspend idle actors.
      - { alertname: BerthClassOutOfRoom, eval_time: 30m, exp_alerts: [] }

  - name: workers that never register fire, counted once, and those that boot in ten minutes do not
    interval: 1m
    input_series:
      - series: berth_store_lag_seconds{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="ill", instance="b"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="b"}
        values: 0x40
      - series: ate_workerpool_workers{job="ill", instance="a", ate_workerpool_namespace="default", ate_workerpool_name="edge", ate_worker_state="unschedulable", ate_sandbox_class="unknown"}
        values: 2x20 stale
      - series: ate_workerpool_workers{job="ill", instance="b", ate_workerpool_namespace="default", ate_workerpool_name="edge", ate_worker_state="unschedulable", ate_sandbox_class="unknown"}
        values: 2x20 stale
      - series: ate_workerpool_workers{job="well", instance="a", ate_workerpool_namespace="default", ate_workerpool_name="edge", ate_worker_state="unschedulable", ate_sandbox_class="unknown"}
        values: 2x10 stale
      - series: ate_workerpool_workers{job="well", instance="b", ate_workerpool_namespace="default", ate_workerpool_name="edge", ate_worker_state="unschedulable", ate_sandbox_class="unknown"}
        values: 2x10 stale
      - series: ate_workerpool_workers{job="well", instance="a", ate_workerpool_namespace="default", ate_workerpool_name="edge", ate_worker_state="unschedulable", ate_sandbox_class="gvisor"}
        values: 2x40
      - series: ate_workerpool_workers{job="well", instance="b", ate_workerpool_namespace="default", ate_workerpool_name="edge", ate_worker_state="unschedulable", ate_sandbox_class="gvisor"}
        values: 2x40
    alert_rule_test:
      - { alertname: BerthWorkersUnregistered, eval_time: 14m, exp_alerts: [] }
      - alertname: BerthWorkersUnregistered
        eval_time: 16m
        exp_alerts:
          - exp_labels:
              { severity: warning, job: ill, ate_workerpool_namespace: default, ate_workerpool_name: edge }
            exp_annotations:
              summary: Pool default/edge has unregistered workers (2).
              description: Find those with no class in `berth get workers`, then mend their agents or delete the workers.
      - { alertname: BerthWorkersUnregistered, eval_time: 25m, exp_alerts: [] }

  - name: one mismatch on one replica fires, and an old count or a restart does not
    interval: 1m
    input_series:
      - series: berth_registrations_total{job="ill", instance="a", outcome="class_mismatch"}
        values: 0x40
      - series: berth_registrations_total{job="ill", instance="b", outcome="class_mismatch"}
        values: 0x4 1x35
      - series: berth_registrations_total{job="well", instance="a", outcome="class_mismatch"}
        values: 7x40
      - series: berth_registrations_total{job="well", instance="b", outcome="class_mismatch"}
        values: 7x3 0x36
      - series: berth_registrations_total{job="well", instance="a", outcome="first"}
        values: 0+5x40
    alert_rule_test:
      - { alertname: BerthClassMismatch, eval_time: 4m, exp_alerts: [] }
      - alertname: BerthClassMismatch
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: ill }
            exp_annotations:
              summary: An agent reports another class than its worker's.
              description: Find the worker in the log line "registration of another class refused", then mend its agent, or delete it and create it anew.
      - { alertname: BerthClassMismatch, eval_time: 20m, exp_alerts: [] }

  - name: three expiries over two replicas fire, and two do not
    interval: 1m
    input_series:
      - series: berth_operations_expired_total{job="ill", instance="a", ate_sandbox_class="gvisor"}
        values: 0x15 1 2x23
      - series: berth_operations_expired_total{job="ill", instance="b", ate_sandbox_class="gvisor"}
        values: 0x18 1x21
      - series: berth_operations_expired_total{job="well", instance="a", ate_sandbox_class="gvisor"}
        values: 0x15 1x24
      - series: berth_operations_expired_total{job="well", instance="b", ate_sandbox_class="gvisor"}
        values: 0x18 1x21
    alert_rule_test:
      - { alertname: BerthOperationsExpiring, eval_time: 18m, exp_alerts: [] }
      - alertname: BerthOperationsExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: ill, ate_sandbox_class: gvisor }
            exp_annotations:
              summary: Operations on actors of class gvisor keep hanging until their deadline.
              description: Find them by DeadlineExceeded in the log; `berth describe actor` says what each waited for. Cordon a worker that recurs, or raise --operation-timeout.
      - { alertname: BerthOperationsExpiring, eval_time: 39m, exp_alerts: [] }

  - name: operations that stay overdue fire, and those caught within a tick do not
    interval: 1m
    input_series:
      - series: berth_store_lag_seconds{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="ill", instance="b"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="b"}
        values: 10+60x40
      - series: berth_operations_overdue{job="ill", instance="a"}
        values: 4x20 0x20
      - series: berth_operations_overdue{job="ill", instance="b"}
        values: 4x20 0x20
      - series: berth_operations_overdue{job="well", instance="a"}
        values: 0 1 0 0 1 0 1 0x33
      - series: berth_operations_overdue{job="well", instance="b"}
        values: 1x40
    alert_rule_test:
      - { alertname: BerthOperationsOverdue, eval_time: 4m, exp_alerts: [] }
      - alertname: BerthOperationsOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: ill }
            exp_annotations:
              summary: Berth is not ending operations that are past their deadline (4).
              description: Look for a full write queue, or for "Berth met a bug" in the log, and run `berth check`.
      - { alertname: BerthOperationsOverdue, eval_time: 25m, exp_alerts: [] }

  - name: a crash fires, and an old count does not
    interval: 1m
    input_series:
      - series: ate_actor_crashes_total{job="ill", instance="a", ate_sandbox_class="gvisor"}
        values: 0x4 1x35
      - series: ate_actor_crashes_total{job="ill", instance="b", ate_sandbox_class="gvisor"}
        values: 0x40
      - series: ate_actor_crashes_total{job="well", instance="a", ate_sandbox_class="gvisor"}
        values: 3x40
      - series: ate_actor_crashes_total{job="well", instance="b", ate_sandbox_class="gvisor"}
        values: 0x40
    alert_rule_test:
      - { alertname: BerthActorsCrashing, eval_time: 4m, exp_alerts: [] }
      - alertname: BerthActorsCrashing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: info, job: ill, ate_sandbox_class: gvisor }
            exp_annotations:
              summary: Actors of class gvisor have crashed.
              description: Read the cause with `berth describe actor`, then `berth recover` and resume each.
      - { alertname: BerthActorsCrashing, eval_time: 20m, exp_alerts: [] }

  - name: drift fires, counted once, and drift that only a lagging replica remembers does not
    interval: 1m
    input_series:
      - series: berth_store_lag_seconds{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="ill", instance="b"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="b"}
        values: 10+60x40
      - series: berth_workers_drifted{job="ill", instance="a", ate_sandbox_class="gvisor"}
        values: 1x20 0x20
      - series: berth_workers_drifted{job="ill", instance="b", ate_sandbox_class="gvisor"}
        values: 1x20 0x20
      - series: berth_workers_drifted{job="well", instance="a", ate_sandbox_class="gvisor"}
        values: 1 0x39
      - series: berth_workers_drifted{job="well", instance="b", ate_sandbox_class="gvisor"}
        values: 1x40
    alert_rule_test:
      - { alertname: BerthLedgerDrift, eval_time: 4m, exp_alerts: [] }
      - alertname: BerthLedgerDrift
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: ill, ate_sandbox_class: gvisor }
            exp_annotations:
              summary: Workers of class gvisor hold other sandboxes than the ledger says (1).
              description: Run `berth check` for the workers and sandboxes, then cordon those workers and read their agents' logs.
      - { alertname: BerthLedgerDrift, eval_time: 25m, exp_alerts: [] }

  - name: half of the commits being slow fires, and one in a hundred does not
    interval: 1m
    input_series:
      - series: berth_commit_duration_seconds_bucket{job="ill", instance="a", le="0.25"}
        values: 0+50x20 1100+100x19
      - series: berth_commit_duration_seconds_bucket{job="ill", instance="b", le="0.25"}
        values: 0+50x20 1100+100x19
      - series: berth_commit_duration_seconds_bucket{job="well", instance="a", le="0.25"}
        values: 0+99x40
      - series: berth_commit_duration_seconds_bucket{job="well", instance="b", le="0.25"}
        values: 0+99x40
      - series: berth_commit_duration_seconds_bucket{job="ill", instance="a", le="1"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="ill", instance="b", le="1"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="well", instance="a", le="1"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="well", instance="b", le="1"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="ill", instance="a", le="+Inf"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="ill", instance="b", le="+Inf"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="well", instance="a", le="+Inf"}
        values: 0+100x40
      - series: berth_commit_duration_seconds_bucket{job="well", instance="b", le="+Inf"}
        values: 0+100x40
    alert_rule_test:
      - { alertname: BerthStoreSlow, eval_time: 9m, exp_alerts: [] }
      - alertname: BerthStoreSlow
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: ill }
            exp_annotations:
              summary: Over a tenth of commits take more than 250 ms.
              description: Check the database's disk and load, and the round trip to it from each replica.
      - { alertname: BerthStoreSlow, eval_time: 30m, exp_alerts: [] }

  - name: a replica that lags fires, and a moment's lag does not
    interval: 1m
    input_series:
      - series: berth_store_lag_seconds{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="ill", instance="b"}
        values: 10+60x10 0x29
      - series: berth_store_lag_seconds{job="well", instance="a"}
        values: 0 0 0 5 0x36
      - series: berth_store_lag_seconds{job="well", instance="b"}
        values: 0x40
      - series: berth_store_failing{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_failing{job="ill", instance="b"}
        values: 0 1x9 0x29
      - series: berth_store_failing{job="well", instance="a"}
        values: 0x40
      - series: berth_store_failing{job="well", instance="b"}
        values: 0x40
    alert_rule_test:
      - { alertname: BerthStoreUnavailable, eval_time: 1m, exp_alerts: [] }
      - alertname: BerthStoreUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: ill, instance: b }
            exp_annotations:
              summary: Replica b cannot write to the store, or cannot follow it.
              description: Find the cause in its log under "the store is failing", then mend the link, the database or its disk. It needs no restart.
      - { alertname: BerthStoreUnavailable, eval_time: 15m, exp_alerts: [] }

  - name: a replica that follows the store and cannot write fires, and one failed write does not
    interval: 1m
    input_series:
      - series: berth_store_lag_seconds{job="ill", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="ill", instance="b"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="a"}
        values: 0x40
      - series: berth_store_lag_seconds{job="well", instance="b"}
        values: 0x40
      - series: berth_store_failing{job="ill", instance="a"}
        values: 1x10 0x29
      - series: berth_store_failing{job="ill", instance="b"}
        values: 0x40
      - series: berth_store_failing{job="well", instance="a"}
        values: 0 0 0 1 0x36
      - series: berth_store_failing{job="well", instance="b"}
        values: 0x40
    alert_rule_test:
      - { alertname: BerthStoreUnavailable, eval_time: 1m, exp_alerts: [] }
      - alertname: BerthStoreUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: ill, instance: a }
            exp_annotations:
              summary: Replica a cannot write to the store, or cannot follow it.
              description: Find the cause in its log under "the store is failing", then mend the link, the database or its disk. It needs no restart.
      - { alertname: BerthStoreUnavailable, eval_time: 15m, exp_alerts: [] }
