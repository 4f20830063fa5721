# promtool test rules prometheus-alerts.test.yml
# Each alert is shown quiet just before it fires, and quiet throughout for its near misses.
rule_files: [prometheus-alerts.yml]
evaluation_interval: 1m

tests:
  - name: a section keeps failing, another fails for five minutes
    input_series:
      - {series: 'slurm_collector_up{cluster="a", section="jobs"}', values: 1x4 0x19 1x9}
      - {series: 'slurm_collector_up{cluster="a", section="nodes"}', values: 1x9 0x4 1x19}
    alert_rule_test:
      - {alertname: SlurmCollectionFailing, eval_time: 14m, exp_alerts: []}
      - alertname: SlurmCollectionFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cluster: a, section: jobs, severity: critical}
            exp_annotations:
              summary: "a: the section jobs cannot be read"
              description: Its values are absent, so their alerts are blind. Run slurm-collectors doctor.
      - {alertname: SlurmCollectionFailing, eval_time: 25m, exp_alerts: []}

  - name: one collector hangs, one works, and one fails openly
    input_series:
      - {series: 'slurm_collector_up{cluster="a", section="jobs"}', values: 1x30}
      - {series: 'slurm_collector_up{cluster="b", section="jobs"}', values: 1x30}
      - {series: 'slurm_collector_up{cluster="c", section="jobs"}', values: 0x30}
      - series: 'slurm_collector_last_success_timestamp_seconds{cluster="a", section="jobs"}'
        values: 0x30
      - series: 'slurm_collector_last_success_timestamp_seconds{cluster="b", section="jobs"}'
        values: 0+60x30
      - series: 'slurm_collector_last_success_timestamp_seconds{cluster="c", section="jobs"}'
        values: 0x30
    alert_rule_test:
      - {alertname: SlurmCollectionStale, eval_time: 15m, exp_alerts: []}
      - alertname: SlurmCollectionStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {cluster: a, section: jobs, severity: critical}
            exp_annotations:
              summary: "a: the section jobs is out of date"
              description: It was last read 16m 0s ago. Look at the collector's log.

  - name: one collector stops while its nodes report, and another moves to a new host
    input_series:
      - {series: 'slurm_collector_up{cluster="a", section="jobs"}', values: 1x4 stale}
      - {series: 'slurm_collector_up{cluster="a", section="local_node", node="n"}', values: 1x30}
      - {series: 'slurm_collector_up{cluster="b", section="jobs", instance="x"}', values: 1x4 stale}
      - {series: 'slurm_collector_up{cluster="b", section="jobs", instance="y"}', values: _x7 1x30}
    alert_rule_test:
      - {alertname: SlurmCollectorSilent, eval_time: 14m, exp_alerts: []}
      - alertname: SlurmCollectorSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cluster: a, severity: critical}
            exp_annotations:
              summary: "a: no values from the collector"
              description: Check that it runs, and that Prometheus can scrape it.

  - name: no collector has been seen at all
    input_series:
      - {series: 'up{job="slurm"}', values: 0x30}
    alert_rule_test:
      - alertname: SlurmCollectorSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Slurm: no values from the collector"
              description: Check that it runs, and that Prometheus can scrape it.

  - name: one ledger is no longer synced, another is synced daily
    input_series:
      - {series: 'slurm_usage_ledger_age_seconds{cluster="a"}', values: 172500+60x10}
      - {series: 'slurm_usage_ledger_age_seconds{cluster="b"}', values: 86400x10}
    alert_rule_test:
      - {alertname: SlurmUsageLedgerStale, eval_time: 5m, exp_alerts: []}
      - alertname: SlurmUsageLedgerStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {cluster: a, severity: warning}
            exp_annotations:
              summary: "a: usage hours are 2d 0h 1m 0s behind"
              description: Run slurm-collectors usage sync, and check the timer that should.

  - name: a loses 6 nodes of 100; b loses 5, drains 20, and is scraped twice
    input_series:
      - {series: 'slurm_cluster_nodes_configured{cluster="a"}', values: 100x30}
      - {series: 'slurm_node_state_nodes{cluster="a", state="down"}', values: 4x30}
      - {series: 'slurm_node_state_nodes{cluster="a", state="not_responding"}', values: 0x4 2x25}
      - {series: 'slurm_cluster_nodes_configured{cluster="b"}', values: 100x30}
      - {series: 'slurm_node_state_nodes{cluster="b", state="down", instance="x"}', values: 5x30}
      - {series: 'slurm_node_state_nodes{cluster="b", state="down", instance="y"}', values: 5x30}
      - {series: 'slurm_node_state_nodes{cluster="b", state="drained"}', values: 20x30}
    alert_rule_test:
      - {alertname: SlurmNodesLost, eval_time: 19m, exp_alerts: []}
      - alertname: SlurmNodesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cluster: a, severity: critical}
            exp_annotations:
              summary: "a: 6% of nodes are lost"
              description: They are down or not responding. sinfo -R gives the reasons.

  - name: jobs wait for the stranded type in p, for any type in q, and for another type in r
    input_series:
      - series: 'slurm_partition_gpu_type_stranded{cluster="a", partition="p", type="a100"}'
        values: 3x40
      - series: 'slurm_partition_gpu_type_pending_eligible{cluster="a", partition="p", type="a100"}'
        values: 4x40
      - series: 'slurm_partition_gpu_type_stranded{cluster="a", partition="q", type="untyped"}'
        values: 2x40
      - series: 'slurm_partition_gpu_type_stranded{cluster="a", partition="q", type="h100"}'
        values: 0x40
      - series: 'slurm_partition_gpu_type_pending_eligible{cluster="a", partition="q", type="any"}'
        values: 1x40
      - series: 'slurm_partition_gpu_type_stranded{cluster="a", partition="r", type="a100"}'
        values: 3x40
      - series: 'slurm_partition_gpu_type_pending_eligible{cluster="a", partition="r", type="a100"}'
        values: 0x40
      - series: 'slurm_partition_gpu_type_pending_eligible{cluster="a", partition="r", type="any"}'
        values: 0x40
      - series: 'slurm_partition_gpu_type_pending_eligible{cluster="a", partition="r", type="h100"}'
        values: 8x40
    alert_rule_test:
      - {alertname: SlurmGpusStranded, eval_time: 29m, exp_alerts: []}
      - alertname: SlurmGpusStranded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {cluster: a, partition: p, type: a100, severity: warning}
            exp_annotations:
              summary: "a: 3 a100 GPUs are stranded in p while jobs wait for them"
              description: &stranded Other jobs took those nodes' CPUs or memory. See MaxCPUsPerNode in slurm.conf.
          - exp_labels: {cluster: a, partition: q, type: untyped, severity: warning}
            exp_annotations:
              summary: "a: 2 untyped GPUs are stranded in q while jobs wait for them"
              description: *stranded

  - name: a job passes two days and then starts, another has waited for one
    input_series:
      - series: 'slurm_partition_pending_oldest_seconds{cluster="a", partition="p"}'
        values: 172800+60x20 stale
      - series: 'slurm_partition_pending_oldest_seconds{cluster="a", partition="q"}'
        values: 86400+60x30
    alert_rule_test:
      - {alertname: SlurmEligibleJobOld, eval_time: 15m, exp_alerts: []}
      - alertname: SlurmEligibleJobOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {cluster: a, partition: p, severity: warning}
            exp_annotations:
              summary: "a: a job has waited 2d 0h 16m 0s in p"
              description: No hold, limit or dependency keeps it back. Look at squeue --start.
      - {alertname: SlurmEligibleJobOld, eval_time: 21m, exp_alerts: []}

  - name: DBD queues that grow, stay nearly full, drain, spike, and stay small
    input_series:
      - {series: 'slurm_scheduler_dbd_agent_queue_size{cluster="a"}', values: 0+10x40}
      - {series: 'slurm_scheduler_dbd_agent_queue_size{cluster="b"}', values: 0x10 9999-1x30}
      - {series: 'slurm_scheduler_dbd_agent_queue_size{cluster="c"}', values: 4000-50x40}
      - {series: 'slurm_scheduler_dbd_agent_queue_size{cluster="d"}', values: 0x19 900x7 0x10}
      - {series: 'slurm_scheduler_dbd_agent_queue_size{cluster="e"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: SlurmDbdQueueGrowing, eval_time: 25m, exp_alerts: []}
      - alertname: SlurmDbdQueueGrowing
        eval_time: 26m
        exp_alerts:
          - exp_labels: {cluster: a, severity: critical}
            exp_annotations:
              summary: "a: 260 messages wait for slurmdbd"
              description: &full Accounting is lost once the queue is full. Check slurmdbd and its database.
          - exp_labels: {cluster: b, severity: critical}
            exp_annotations:
              summary: "b: 9984 messages wait for slurmdbd"
              description: *full

  - name: one license is used up, one has a seat left, and one has no seats at all
    input_series:
      - {series: 'slurm_license_free{cluster="a", license="matlab"}', values: 0x40}
      - {series: 'slurm_license_configured{cluster="a", license="matlab"}', values: 10x40}
      - {series: 'slurm_license_free{cluster="a", license="ansys"}', values: 1x40}
      - {series: 'slurm_license_configured{cluster="a", license="ansys"}', values: 4x40}
      - {series: 'slurm_license_free{cluster="a", license="retired"}', values: 0x40}
      - {series: 'slurm_license_configured{cluster="a", license="retired"}', values: 0x40}
    alert_rule_test:
      - {alertname: SlurmLicenseUsedUp, eval_time: 29m, exp_alerts: []}
      - alertname: SlurmLicenseUsedUp
        eval_time: 30m
        exp_alerts:
          - exp_labels: {cluster: a, license: matlab, severity: warning}
            exp_annotations:
              summary: "a: no matlab license is free"
              description: Jobs that ask for one will wait. squeue -L lists those that use it.

  - name: GPUs idle through a gap, on a node with no users' series, and with a moment of work
    input_series:
      - {series: 'slurm_node_use_gpus_idle{cluster="a", node="g1"}', values: 8x90 stale _ 8x100}
      - {series: 'slurm_node_user_use_gpus_idle{cluster="a", node="g1", user="ann"}', values: 8x90 stale _ 8x100}
      - {series: 'slurm_node_user_use_jobs{cluster="a", node="g1", user="ann"}', values: 1x200}
      - {series: 'slurm_node_use_gpus_idle{cluster="a", node="g2"}', values: 2x200}
      - {series: 'slurm_node_use_gpus_idle{cluster="a", node="g3"}', values: 2x90 0 2x100}
    alert_rule_test:
      - {alertname: SlurmGpusHeldIdle, eval_time: 179m, exp_alerts: []}
      - alertname: SlurmGpusHeldIdle
        eval_time: 180m
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, user: ann, severity: warning}
            exp_annotations:
              summary: "a: ann holds 8 idle GPUs on g1"
              description: &show slurm-collectors show on that node lists its jobs.
          - exp_labels: {cluster: a, node: g2, severity: warning}
            exp_annotations:
              summary: "a: a job holds 2 idle GPUs on g2"
              description: *show

  - name: a failover with slurmdbd down, and a restart of two minutes on another cluster
    input_series:
      - {series: 'slurm_daemon_up{cluster="a", daemon="slurmdbd", role="primary"}', values: 1 0x9}
      - {series: 'slurm_daemon_up{cluster="b", daemon="slurmctld", role="primary"}', values: 1 0 0 1x9}
      - {series: 'slurm_daemon_active{cluster="a", daemon="slurmctld", role="backup"}', values: 0 1x9}
      - {series: 'slurm_daemon_active{cluster="b", daemon="slurmctld", role="primary"}', values: 1x10}
    alert_rule_test:
      - {alertname: SlurmDaemonDown, eval_time: 5m, exp_alerts: []}
      - {alertname: SlurmBackupInCharge, eval_time: 5m, exp_alerts: []}
      - alertname: SlurmDaemonDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {cluster: a, daemon: slurmdbd, role: primary, severity: critical}
            exp_annotations:
              summary: "a: the primary slurmdbd is down"
              description: It does not answer the collector's host.
      - alertname: SlurmBackupInCharge
        eval_time: 6m
        exp_alerts:
          - exp_labels: {cluster: a, role: backup, severity: warning}
            exp_annotations:
              summary: "a: the backup controller is in charge"
              description: The primary takes control again when it starts.

  - name: a node crosses each line, and a busy one has a few failures
    input_series:
      - {series: 'slurm_node_trouble_jobs_failed_quickly{cluster="a", node="n1"}', values: 9 10}
      - {series: 'slurm_node_trouble_jobs_ended{cluster="a", node="n1"}', values: 9 20}
      - {series: 'slurm_node_trouble_jobs_failed_quickly{cluster="a", node="n2"}', values: 30 30}
      - {series: 'slurm_node_trouble_jobs_ended{cluster="a", node="n2"}', values: 61 61}
      - {series: 'slurm_node_trouble_down_events{cluster="a", node="n1"}', values: 2 3}
      - {series: 'slurm_node_trouble_completing_seconds{cluster="a", node="n1"}', values: 900 960}
    alert_rule_test:
      - {alertname: SlurmNodeFailingJobs, eval_time: 0m, exp_alerts: []}
      - {alertname: SlurmNodeFlapping, eval_time: 0m, exp_alerts: []}
      - {alertname: SlurmNodeStuckCompleting, eval_time: 0m, exp_alerts: []}
      - alertname: SlurmNodeFailingJobs
        eval_time: 1m
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: critical}
            exp_annotations:
              summary: "a: 10 jobs failed at once on n1"
              description: Drain it, and look at sacct --nodelist and its slurmd's log.
      - alertname: SlurmNodeFlapping
        eval_time: 1m
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: "a: n1 went down 3 times"
              description: sacctmgr show event gives the reasons.
      - alertname: SlurmNodeStuckCompleting
        eval_time: 1m
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: "a: n1 is stuck completing"
              description: Its Epilog hangs, or a process cannot be killed. See scontrol completing.

  - name: an allocation runs out, and a limit on running CPUs is met
    input_series:
      - {series: 'slurm_limit_used_ratio{cluster="a", account="lab", kind="tres_seconds", resource="cpu"}', values: 0.89 0.9x20}
      - {series: 'slurm_limit_used_ratio{cluster="a", account="lab", kind="tres", resource="cpu"}', values: 1x21}
    alert_rule_test:
      - {alertname: SlurmAllocationNearlySpent, eval_time: 15m, exp_alerts: []}
      - alertname: SlurmAllocationNearlySpent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {cluster: a, account: lab, kind: tres_seconds, resource: cpu, severity: warning}
            exp_annotations:
              summary: "a: lab has spent or committed 90% of its cpu time"
              description: Its jobs will soon be held back. See slurm-collectors show --only limits.

  - name: at 3% used, running jobs commit nearly all of one allocation, and under 90% of another
    input_series:
      - {series: 'slurm_limit_used_ratio{cluster="a", account="lab", kind="tres_seconds", resource="cpu"}', values: 0.03x21}
      - {series: 'slurm_limit_used_and_committed_ratio{cluster="a", account="lab", kind="tres_seconds", resource="cpu"}', values: 0.03 0.99x20}
      - {series: 'slurm_limit_used_ratio{cluster="a", account="roomy", kind="tres_seconds", resource="cpu"}', values: 0.03x21}
      - {series: 'slurm_limit_used_and_committed_ratio{cluster="a", account="roomy", kind="tres_seconds", resource="cpu"}', values: 0.89x21}
    alert_rule_test:
      - {alertname: SlurmAllocationNearlySpent, eval_time: 15m, exp_alerts: []}
      - alertname: SlurmAllocationNearlySpent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {cluster: a, account: lab, kind: tres_seconds, resource: cpu, severity: warning}
            exp_annotations:
              summary: "a: lab has spent or committed 99% of its cpu time"
              description: Its jobs will soon be held back. See slurm-collectors show --only limits.

  - name: a budget lasts two weeks
    input_series:
      - {series: 'slurm_budget_exhausted_in_seconds{cluster="a", account="fine", resource="cost"}', values: 1209600x2}
    alert_rule_test:
      - {alertname: SlurmBudgetRunningOut, eval_time: 1m, exp_alerts: []}

  - name: one budget lasts ten days and one is spent
    input_series:
      - {series: 'slurm_budget_exhausted_in_seconds{cluster="a", account="lab", resource="cost"}', values: 864000x2}
      - {series: 'slurm_budget_exhausted_in_seconds{cluster="a", account="spent", resource="gpu_hours"}', values: 0x2}
    alert_rule_test:
      - alertname: SlurmBudgetRunningOut
        eval_time: 1m
        exp_alerts:
          - exp_labels: {cluster: a, account: lab, resource: cost, severity: warning}
            exp_annotations:
              summary: "a: lab will have spent its budget for cost in 10d 0h 0m 0s"
              description: Nothing stops its jobs. See slurm-collectors usage budgets.
          - exp_labels: {cluster: a, account: spent, resource: gpu_hours, severity: warning}
            exp_annotations:
              summary: "a: spent has spent its budget for gpu_hours"
              description: Nothing stops its jobs. See slurm-collectors usage budgets.

  - name: an allocation lasts six days; others last a week, are spent, or have a short burst
    input_series:
      - {series: 'slurm_limit_exhausted_in_seconds{cluster="a", account="lab", kind="tres_seconds", resource="cpu"}', values: 604800 518400x70}
      - {series: 'slurm_limit_exhausted_in_seconds{cluster="a", account="week", kind="tres_seconds", resource="cpu"}', values: 604800x71}
      - {series: 'slurm_limit_exhausted_in_seconds{cluster="a", account="spent", kind="tres_seconds", resource="cpu"}', values: 0x71}
      - {series: 'slurm_limit_exhausted_in_seconds{cluster="a", account="burst", kind="tres_seconds", resource="cpu"}', values: 86400x50 stale}
    alert_rule_test:
      - {alertname: SlurmAllocationRunningOut, eval_time: 60m, exp_alerts: []}
      - alertname: SlurmAllocationRunningOut
        eval_time: 61m
        exp_alerts:
          - exp_labels: {cluster: a, account: lab, kind: tres_seconds, resource: cpu, severity: warning}
            exp_annotations:
              summary: "a: lab will have spent its cpu time in 6d 0h 0m 0s"
              description: That is at the rate of its running jobs. See slurm-collectors show --only limits.
