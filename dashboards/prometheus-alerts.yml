# Alerts for slurm-collectors. Name this file under rule_files in prometheus.yml.
# `max by` keeps an alert's identity when the collector moves to another host.
groups:
  - name: slurm-collector
    rules:
      - alert: SlurmCollectionFailing
        expr: max by (cluster, section, node) (slurm_collector_up) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: the section {{ $labels.section }} cannot be read"
          description: Its values are absent, so their alerts are blind. Run slurm-collectors doctor.

      # The last values are still served, but nothing renews them.
      - alert: SlurmCollectionStale
        expr: >-
          time() - max by (cluster, section, node) (slurm_collector_last_success_timestamp_seconds)
          > 15 * 60
          and max by (cluster, section, node) (slurm_collector_up) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: the section {{ $labels.section }} is out of date"
          description: It was last read {{ $value | humanizeDuration }} ago. Look at the collector's log.

      # A cluster is forgotten a day after it was last seen. With none left, absent() takes over.
      - alert: SlurmCollectorSilent
        expr: >-
          (
            max by (cluster) (max_over_time(slurm_collector_up{node=""}[1d]))
            unless max by (cluster) (slurm_collector_up{node=""})
          )
          or absent(max(max_over_time(slurm_collector_up{node=""}[1d])))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.cluster "Slurm" }}: no values from the collector'
          description: Check that it runs, and that Prometheus can scrape it.

      - alert: SlurmUsageLedgerStale
        expr: max by (cluster) (slurm_usage_ledger_age_seconds) > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: usage hours are {{ $value | humanizeDuration }} behind"
          description: Run slurm-collectors usage sync, and check the timer that should.

  - name: slurm
    rules:
      # Either controller, or slurmdbd.
      - alert: SlurmDaemonDown
        expr: max by (cluster, daemon, role) (slurm_daemon_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: the {{ $labels.role }} {{ $labels.daemon }} is down"
          description: It does not answer the collector's host.

      - alert: SlurmBackupInCharge
        expr: max by (cluster, role) (slurm_daemon_active{role!="primary"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: the {{ $labels.role }} controller is in charge"
          description: The primary takes control again when it starts.

      - alert: SlurmNodeFailingJobs
        expr: >-
          max by (cluster, node) (slurm_node_trouble_jobs_failed_quickly) >= 10
          >= max by (cluster, node) (slurm_node_trouble_jobs_ended) / 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: {{ $value }} jobs failed at once on {{ $labels.node }}"
          description: Drain it, and look at sacct --nodelist and its slurmd's log.

      - alert: SlurmNodeFlapping
        expr: max by (cluster, node) (slurm_node_trouble_down_events) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: {{ $labels.node }} went down {{ $value }} times"
          description: sacctmgr show event gives the reasons.

      - alert: SlurmNodeStuckCompleting
        expr: max by (cluster, node) (slurm_node_trouble_completing_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: {{ $labels.node }} is stuck completing"
          description: Its Epilog hangs, or a process cannot be killed. See scontrol completing.

      # A limit on what runs at once is meant to be reached, so only limits on time count.
      # Under AccountingStorageEnforce=safe, what running jobs may still use holds others back too.
      - alert: SlurmAllocationNearlySpent
        expr: >-
          max by (cluster, account, user, partition, qos, kind, resource) (
            slurm_limit_used_and_committed_ratio
            or slurm_limit_used_ratio{kind=~"tres_seconds|wall_seconds"}
          ) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cluster }}: {{ or $labels.user $labels.account $labels.qos }} has spent
            or committed {{ $value | humanizePercentage }} of its {{ $labels.resource }} time
          description: Its jobs will soon be held back. See slurm-collectors show --only limits.

      # The forecast goes by the jobs that run at the moment, so a short burst must not count.
      # At 0 the allocation is spent, which the alert above reports.
      - alert: SlurmAllocationRunningOut
        expr: >-
          max by (cluster, account, user, partition, qos, kind, resource) (
            slurm_limit_exhausted_in_seconds
          ) > 0 < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cluster }}: {{ or $labels.user $labels.account $labels.qos }} will have spent
            its {{ $labels.resource }} time in {{ $value | humanizeDuration }}
          description: That is at the rate of its running jobs. See slurm-collectors show --only limits.

      # A budget that lasts to its last day has no forecast, and so no alert.
      - alert: SlurmBudgetRunningOut
        expr: >-
          max by (cluster, account, resource) (slurm_budget_exhausted_in_seconds) < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cluster }}: {{ $labels.account }}
            {{ if $value }}will have spent{{ else }}has spent{{ end }} its budget for
            {{ $labels.resource }}{{ if $value }} in {{ $value | humanizeDuration }}{{ end }}
          description: Nothing stops its jobs. See slurm-collectors usage budgets.

      # Drained nodes are left out: somebody, or a health check, meant that.
      - alert: SlurmNodesLost
        expr: >-
          sum by (cluster) (
            max by (cluster, state) (slurm_node_state_nodes{state=~"down|not_responding"})
          )
          / max by (cluster) (slurm_cluster_nodes_configured) > 0.05
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: {{ $value | humanizePercentage }} of nodes are lost"
          description: They are down or not responding. sinfo -R gives the reasons.

      - alert: SlurmGpusStranded
        expr: >-
          max by (cluster, partition, type) (slurm_partition_gpu_type_stranded) > 0
          and (
            max by (cluster, partition, type) (slurm_partition_gpu_type_pending_eligible) > 0
            or max by (cluster, partition, type) (slurm_partition_gpu_type_stranded)
            and on (cluster, partition) slurm_partition_gpu_type_pending_eligible{type="any"} > 0
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cluster }}: {{ $value }} {{ $labels.type }} GPUs are stranded in
            {{ $labels.partition }} while jobs wait for them
          description: Other jobs took those nodes' CPUs or memory. See MaxCPUsPerNode in slurm.conf.

      # By user where local_jobs.by has it. A collection that could not measure does not reset it.
      - alert: SlurmGpusHeldIdle
        expr: >-
          max by (cluster, node, user) (last_over_time(slurm_node_user_use_gpus_idle[10m])) > 0
          or max by (cluster, node) (last_over_time(slurm_node_use_gpus_idle[10m])) > 0
          unless on (cluster, node) last_over_time(slurm_node_user_use_jobs[10m])
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cluster }}: {{ or $labels.user "a job" }} holds {{ $value }} idle GPUs on
            {{ $labels.node }}
          description: slurm-collectors show on that node lists its jobs.

      - alert: SlurmEligibleJobOld
        expr: max by (cluster, partition) (slurm_partition_pending_oldest_seconds) > 2 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cluster }}: a job has waited {{ $value | humanizeDuration }} in
            {{ $labels.partition }}
          description: No hold, limit or dependency keeps it back. Look at squeue --start.

      # A full queue stops growing. MaxDBDMsgs is at least 10,000, so 5,000 is short of full.
      - alert: SlurmDbdQueueGrowing
        expr: >-
          max by (cluster) (slurm_scheduler_dbd_agent_queue_size) > 100
          >= max by (cluster) (slurm_scheduler_dbd_agent_queue_size offset 10m)
          or max by (cluster) (slurm_scheduler_dbd_agent_queue_size) > 5000
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: {{ $value }} messages wait for slurmdbd"
          description: Accounting is lost once the queue is full. Check slurmdbd and its database.

      - alert: SlurmLicenseUsedUp
        expr: >-
          max by (cluster, license) (slurm_license_free) == 0
          and max by (cluster, license) (slurm_license_configured) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: no {{ $labels.license }} license is free"
          description: Jobs that ask for one will wait. squeue -L lists those that use it.
