# An installation is told from another by the target labels cluster, namespace and job, of which any may be absent.
# Every replica reports the whole fleet, so its gauges go through `max`, without the replicas that lag.
groups:
  - name: berth
    rules:
      - alert: BerthClassOutOfRoom
        expr: |
          sum by (cluster, namespace, job, ate_sandbox_class) (
            increase(ate_scheduler_assignment_duration_seconds_count{ate_scheduler_outcome="no_capacity"}[5m])
          ) > 0
          or
          max by (cluster, namespace, job, ate_sandbox_class) (
            berth_actors_waiting and on (cluster, namespace, job, instance) berth_store_lag_seconds < 3
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Actors of class {{ $labels.ate_sandbox_class }} keep being refused, or waiting for room.
          description: Run `berth explain` on one to learn what is short, then add workers that fit it or suspend idle actors.

      # Keep `for` longer than a boot. This counts workers, so a pool in which one is always booting fires it too.
      - alert: BerthWorkersUnregistered
        expr: |
          max by (cluster, namespace, job, ate_workerpool_namespace, ate_workerpool_name) (
            ate_workerpool_workers{ate_sandbox_class="unknown"}
            and on (cluster, namespace, job, instance) berth_store_lag_seconds < 3
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.ate_workerpool_namespace }}/{{ $labels.ate_workerpool_name }} has unregistered workers ({{ $value }}).
          description: Find those with no class in `berth get workers`, then mend their agents or delete the workers.

      - alert: BerthClassMismatch
        expr: |
          sum by (cluster, namespace, job) (increase(berth_registrations_total{outcome="class_mismatch"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: An agent reports another class than its worker's.
          description: Find the worker in the log line "registration of another class refused", then mend its agent, or delete it and create it anew.

      - alert: BerthOperationsExpiring
        expr: |
          sum by (cluster, namespace, job, ate_sandbox_class) (increase(berth_operations_expired_total[15m])) > 2.5
        labels:
          severity: warning
        annotations:
          summary: Operations on actors of class {{ $labels.ate_sandbox_class }} keep hanging until their deadline.
          description: Find them by DeadlineExceeded in the log; `berth describe actor` says what each waited for. Cordon a worker that recurs, or raise --operation-timeout.

      - alert: BerthOperationsOverdue
        expr: |
          max by (cluster, namespace, job) (
            berth_operations_overdue and on (cluster, namespace, job, instance) berth_store_lag_seconds < 3
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Berth is not ending operations that are past their deadline ({{ $value }}).
          description: Look for a full write queue, or for "Berth met a bug" in the log, and run `berth check`.

      - alert: BerthActorsCrashing
        expr: |
          sum by (cluster, namespace, job, ate_sandbox_class) (increase(ate_actor_crashes_total[10m])) > 0
        labels:
          severity: info
        annotations:
          summary: Actors of class {{ $labels.ate_sandbox_class }} have crashed.
          description: Read the cause with `berth describe actor`, then `berth recover` and resume each.

      - alert: BerthLedgerDrift
        expr: |
          max by (cluster, namespace, job, ate_sandbox_class) (
            berth_workers_drifted and on (cluster, namespace, job, instance) berth_store_lag_seconds < 3
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Workers of class {{ $labels.ate_sandbox_class }} hold other sandboxes than the ledger says ({{ $value }}).
          description: Run `berth check` for the workers and sandboxes, then cordon those workers and read their agents' logs.

      - alert: BerthStoreSlow
        expr: |
          histogram_quantile(
            0.9,
            sum by (cluster, namespace, job, le) (rate(berth_commit_duration_seconds_bucket[5m]))
          ) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over a tenth of commits take more than 250 ms.
          description: Check the database's disk and load, and the round trip to it from each replica.

      - alert: BerthStoreUnavailable
        expr: |
          max by (cluster, namespace, job, instance) (berth_store_failing == 1 or berth_store_lag_seconds > 3)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Replica {{ $labels.instance }} cannot write to the store, or cannot follow it.
          description: Find the cause in its log under "the store is failing", then mend the link, the database or its disk. It needs no restart.
