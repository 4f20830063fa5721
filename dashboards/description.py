"""What the dashboard shows.

No query fills a step, so what was not collected stays a gap. Only what each node reports is summed.
"""

from __future__ import annotations

from dataclasses import replace

from slurm_collectors.model.jobs import ANY_GPU

from .model import Panel, Query, Row, Variable

# From the bottom of the stack to its top.
BUCKET_COLORS = {
    "allocated": "blue",
    "planned": "super-light-blue",
    "free": "green",
    "stranded": "orange",
    "reserved": "purple",
    "powered_down": "#8e8e8e",
    "unavailable": "red",
}
DROP_DOWNS = [
    # The collector's health is there even if Slurm has never answered.
    Variable("Cluster", "cluster", {"collector": "up"}),
    Variable("Partition", "partition", {"partition": "cpus_configured"}),
    Variable("GPU type", "type", {"gpu_type": "configured"}, excluded=ANY_GPU),
    # Only fair-share names those who have no jobs of their own, and not every cluster has it.
    Variable("Account", "account", {"account": "jobs_running", "account_fairshare": "raw_usage"}),
    Variable("User", "user", {"user": "jobs_running", "fairshare": "raw_usage"}),
]
# The newest step is often still empty, so "now" is the last value within this time.
NOW = "5m"
PER_MINUTE = 60
# Series with this legend are drawn in dashes.
SHARE_LEGEND = "share"


def _fields(measurement: str, fields: dict[str, str], *chosen: str, factor: int = 1) -> list[Query]:
    """Return a series for each of `fields`, whose keys are the legends."""
    return [
        Query(measurement, field, legend, chosen=chosen, factor=factor)
        for legend, field in fields.items()
    ]


def _by_tags(measurement: str, field: str, *tags: str, factor: int = 1) -> list[Query]:
    """Return a series of one field for each combination of the tags' values."""
    return [Query(measurement, field, by=tags, factor=factor)]


def _buckets(measurement: str, field_pattern: str, *chosen: str) -> list[Query]:
    """Return a series for each bucket, whose name goes into a pattern such as `cpus_{}`."""
    fields = {bucket: field_pattern.format(bucket) for bucket in BUCKET_COLORS}
    return _fields(measurement, fields, *chosen)


def _capacity_panels(where: str, measurement: str, *chosen: str) -> list[Panel]:
    help = "Each is in exactly one bucket, so the top of the stack is what is configured."
    cpus = _buckets(measurement, "cpus_{}", *chosen)
    gpus = _buckets(measurement, "gpus_{}", *chosen)
    memory = _buckets(measurement, "memory_{}_bytes", *chosen)
    return [
        Panel("stacked", f"CPUs {where}", help, cpus),
        Panel("stacked", f"GPUs {where}", help, gpus),
        Panel("stacked", f"Memory {where}", help, memory, unit="bytes"),
    ]


def _number(title: str, help: str, field: str, unit: str = "none") -> Panel:
    """Return a panel with the newest value of one field of the cluster."""
    return Panel("number", title, help, [Query("cluster", field, title)], unit, width=4, window=NOW)


def _table(
    title: str, help: str, queries: list[Query], unit: str = "none", width: int = 6
) -> Panel:
    return Panel("table", title, help, queries, unit, width, window=NOW)


def _by_gpu_type(title: str, help: str, field: str, width: int = 6) -> Panel:
    return Panel("lines", title, help, _by_tags("gpu_type", field, "type"), width=width)


_SHARE = "Allocated, of those that are not unavailable."
_ELIGIBLE = "Eligible jobs wait only for resources or for their turn."
_JOBS = {"running": "jobs_running", "pending": "jobs_pending", "eligible": "jobs_pending_eligible"}
_WAITS = {
    "oldest eligible job": "pending_oldest_seconds",
    "running jobs, median": "running_wait_p50_seconds",
    "running jobs, 90th percentile": "running_wait_p90_seconds",
}
_WAITED = "Since the job became eligible, and for a running job until it started."

_CAPACITY = [
    _number("CPUs in use", _SHARE, "cpus_allocated_of_available_ratio", "percentunit"),
    _number("GPUs in use", _SHARE, "gpus_allocated_of_available_ratio", "percentunit"),
    _number("Memory in use", _SHARE, "memory_allocated_of_available_ratio", "percentunit"),
    _number("Running jobs", "An array task is one job.", "jobs_running"),
    _number("Pending jobs", "Held and dependent jobs too.", "jobs_pending"),
    _number("Eligible jobs", _ELIGIBLE, "jobs_pending_eligible"),
    *_capacity_panels("of the cluster", "cluster"),
    Panel(
        "stacked",
        "Nodes by state",
        "Each node is in one state.",
        _by_tags("node_state", "nodes", "state"),
    ),
    Panel(
        "table",
        "Nodes out of service",
        "The time since the reason was set. A node that has just recovered reads 0.",
        _by_tags("node_problem", "age_seconds", "node"),
        unit="dtdurations",
        window=NOW,
        text_field="reason",
    ),
    Panel("lines", "Free licenses", "Not in use.", _by_tags("license", "free", "license")),
]
_GPUS = [
    Panel(
        "stacked",
        "GPUs of type $gpu_type",
        "Stranded GPUs are left on nodes that are out of CPUs or memory.",
        _buckets("gpu_type", "{}", "type"),
        width=12,
    ),
    _by_gpu_type(
        "GPUs that eligible jobs wait for", "`any` names no type.", "pending_eligible", width=12
    ),
    _by_gpu_type("Allocated GPUs", "A MIG slice counts as one.", "allocated"),
    _by_gpu_type("Preemptible GPUs", "Of those. Empty without preemption.", "gpus_preemptible"),
    _by_gpu_type("Free GPUs", "A job could take these now.", "free"),
    _by_gpu_type("Most free GPUs on one node", "The largest one-node job.", "free_max_per_node"),
]
_QUEUE = [
    Panel("lines", "Jobs", _ELIGIBLE, _fields("cluster", _JOBS)),
    Panel(
        "stacked",
        "Pending jobs by reason",
        "The cause, then Slurm's own reason. Empty while no job is pending.",
        _by_tags("pending", "jobs", "cause", "reason"),
    ),
    Panel("lines", "Waits", _WAITED, _fields("cluster", _WAITS), "s"),
]
_PARTITION = [
    *_capacity_panels("of $partition", "partition", "partition"),
    Panel("lines", "Jobs in $partition", _ELIGIBLE, _fields("partition", _JOBS, "partition")),
    Panel(
        "stacked",
        "Pending jobs in $partition by cause",
        "A job that is pending in two partitions counts in each.",
        [Query("partition_pending", "jobs", by=("cause",), chosen=("partition",))],
    ),
    Panel("lines", "Waits in $partition", _WAITED, _fields("partition", _WAITS, "partition"), "s"),
]
_HELD = "Held by running jobs."


def _held_by_account(title: str, field: str) -> Panel:
    return Panel("stacked", title, _HELD, _by_tags("account", field, "account"), width=12)


# A site may have thousands of users, which a table can take and a graph cannot.
_USERS = [
    _table("CPUs by user", _HELD, _by_tags("user", "cpus_running", "user")),
    _table("GPUs by user", _HELD, _by_tags("user", "gpus_running", "user")),
    _table("Pending jobs by user", "Whatever the cause.", _by_tags("user", "jobs_pending", "user")),
    _table(
        "Fair-share factor",
        "Of each association: the account, the user, and the partition if it has one.",
        _by_tags("fairshare", "fairshare", "account", "user", "partition"),
    ),
    _held_by_account("CPUs by account", "cpus_running"),
    _held_by_account("GPUs by account", "gpus_running"),
]
# Usage moves slowly, and with All there are two series for each association.
_FAIR_SHARE_POINTS = 100


def _share_panels(whose: str, help: str, use: Query) -> list[Panel]:
    """Return the panels that set `use`, a query of `norm_usage`, against the share."""
    # Not `norm_shares`, which under Fair Tree is a share among siblings.
    share = replace(use, field="cluster_share_ratio", legend=SHARE_LEGEND)
    ratio = replace(use, field="share_used_ratio", legend="")
    about_ratio = f"Use divided by share: above 100% is over the share. {help}"
    return [
        Panel(
            "lines",
            f"Share and use by {whose}",
            f"Each as a part of the whole cluster. Use is decayed, as in sshare. {help}",
            [share, use],
            unit="percentunit",
            max_points=_FAIR_SHARE_POINTS,
        ),
        Panel(
            "lines",
            f"Share used by {whose}",
            about_ratio,
            [ratio],
            unit="percentunit",
            max_points=_FAIR_SHARE_POINTS,
            line_at=1,
        ),
        _table(f"Share used now, by {whose}", about_ratio, [ratio], unit="percentunit", width=8),
    ]


_NO_SHARE = "With Fairshare=parent there is no share."
_SHARES = [
    *_share_panels(
        "account",
        f"An account includes those below it. {_NO_SHARE}",
        Query("account_fairshare", "norm_usage", "use", by=("account",), unnamed=("parent",)),
    ),
    *_share_panels(
        "user",
        f"Of each association: the account, the user, and any partition. {_NO_SHARE}",
        Query("fairshare", "norm_usage", "use", by=("account", "user", "partition")),
    ),
]
_FROM_NODES = "Summed over the nodes that could measure it. Needs the section `local_jobs`"


def _held_and_used(title: str, field_pattern: str, tag: str = "", unit: str = "none") -> Panel:
    """Return a graph of what jobs hold and use on all nodes, in all or by one tag."""
    measurement = "node_use"
    by: tuple[str, ...] = ()
    help = f"{_FROM_NODES}."
    if tag:
        measurement = f"node_{tag}_use"
        by = (tag,)
        help = f"{_FROM_NODES}, by {tag}."
    held = Query(measurement, field_pattern.format("allocated"), "held", by, summed=("node",))
    used = Query(measurement, field_pattern.format("used"), "used", by, summed=("node",))
    return Panel("lines", title, help, [held, used], unit)


def _use_by_user(title: str, field: str) -> Panel:
    query = Query("node_user_use", field, by=("user",), summed=("node",))
    return _table(title, f"{_FROM_NODES}, by user.", [query], width=4)


_USE = [
    _held_and_used("CPUs held and used", "cpus_{}"),
    _held_and_used("GPUs held and used", "gpus_{}"),
    _held_and_used("Memory held and used", "memory_{}_bytes", unit="bytes"),
    _held_and_used("CPUs held and used by account", "cpus_{}", "account"),
    _held_and_used("GPUs held and used by account", "gpus_{}", "account"),
    Panel(
        "lines",
        "Idle GPUs",
        f"Held by a job, and doing nothing. {_FROM_NODES}.",
        [Query("node_use", "gpus_idle", "idle", summed=("node",))],
    ),
    _use_by_user("CPUs held, by user", "cpus_allocated"),
    _use_by_user("CPUs used, by user", "cpus_used"),
    _use_by_user("GPUs held, by user", "gpus_allocated"),
    _use_by_user("GPUs used, by user", "gpus_used"),
    _use_by_user("Idle GPUs by user", "gpus_idle"),
    _table(
        "Idle GPUs by node", "Held by a job.", _by_tags("node_use", "gpus_idle", "node"), width=4
    ),
]
_NEEDS_LEDGER = "Needs the section `usage`."
_NEEDS_BUDGETS = "Needs the section `usage`, and `usage.budgets`."


def _hours_a_day(title: str, measurement: str, field: str, tag: str) -> Panel:
    # Not the counters' rate: a backfill or an import would look like one very busy hour.
    help = f"Each day shows the hours of the day before. {_NEEDS_LEDGER}"
    return Panel("stacked", title, help, _by_tags(measurement, field, tag), width=6, window="30d")


def _hours_by_user(title: str, field: str) -> Panel:
    return _table(title, _NEEDS_LEDGER, _by_tags("user_usage", field, "user"))


_USAGE = [
    _hours_a_day("CPU-hours a day by account", "account_usage", "cpu_hours_yesterday", "account"),
    _hours_a_day(
        "CPU-hours a day by partition", "partition_usage", "cpu_hours_yesterday", "partition"
    ),
    _hours_a_day("GPU-hours a day by account", "account_usage", "gpu_hours_yesterday", "account"),
    _hours_a_day("GPU-hours a day by type", "gpu_type_usage", "gpu_hours_yesterday", "type"),
    _hours_by_user("CPU-hours yesterday by user", "cpu_hours_yesterday"),
    _hours_by_user("GPU-hours yesterday by user", "gpu_hours_yesterday"),
    _hours_by_user("Weighted GPU-hours yesterday by user", "gpu_weighted_hours_yesterday"),
    Panel(
        "lines",
        "Age of the ledger",
        "If it only rises, `usage sync` is not running.",
        [Query("usage_ledger", "age_seconds", "age")],
        unit="s",
        width=6,
    ),
    _table(
        "Budgets used",
        _NEEDS_BUDGETS,
        _by_tags("budget", "used_ratio", "account", "resource"),
        unit="percentunit",
        width=12,
    ),
    Panel(
        "table",
        "Time until a budget is spent",
        f"At the rate of the last 30 days. Not listed if it lasts to its end. {_NEEDS_BUDGETS}",
        _by_tags("budget", "exhausted_in_seconds", "account", "resource"),
        unit="dtdurations",
        width=12,
        window=NOW,
        smallest_first=True,
    ),
]
_LIMIT_TAGS = ("account", "user", "partition", "qos", "kind", "resource")
_LIMIT_NAMES = "The account, user, partition or QOS, then the limit. Needs the section `limits`."


def _by_daemon(title: str, help: str, field: str) -> Panel:
    return Panel("stacked", title, help, _by_tags("daemon", field, "daemon", "role"), width=12)


def _of_limits(field: str, legend: str = "") -> Query:
    # An account's limit binds its users too, so choosing a user must not hide it.
    return Query("limit", field, legend, by=_LIMIT_TAGS, unfiltered=("user",))


def _nodes_in_trouble(title: str, field: str, unit: str = "none") -> Panel:
    help = "Only nodes in trouble are listed. Needs the section `node_trouble`."
    return _table(title, help, _by_tags("node_trouble", field, "node"), unit, width=8)


_TROUBLE = [
    _by_daemon("Daemons up", "Each that answers adds 1.", "up"),
    _by_daemon("Controller in charge", "At 0, none is.", "active"),
    _nodes_in_trouble("Jobs that failed quickly", "jobs_failed_quickly"),
    _nodes_in_trouble("Times down", "down_events"),
    _nodes_in_trouble("Completing for", "completing_seconds", unit="dtdurations"),
    _table(
        "Group limits used",
        f"{_LIMIT_NAMES} GrpTRESMins has a second row, which adds what running jobs may still use."
        " Under AccountingStorageEnforce=safe, no job starts that would take that past 100%.",
        [_of_limits("used_ratio"), _of_limits("used_and_committed_ratio", "with committed")],
        unit="percentunit",
        width=12,
    ),
    Panel(
        "table",
        "Time until an allocation is spent",
        f"At the rate of the jobs that run now. Not listed if decay keeps up. {_LIMIT_NAMES}",
        [_of_limits("exhausted_in_seconds")],
        unit="dtdurations",
        width=12,
        window=NOW,
        smallest_first=True,
    ),
]
_JOB_EVENTS = {
    "submitted": "jobs_submitted_total",
    "started": "jobs_started_total",
    "completed": "jobs_completed_total",
    "canceled": "jobs_canceled_total",
    "failed": "jobs_failed_total",
}
_CYCLES = {"main": "main_cycle_last_seconds", "backfill": "backfill_cycle_last_seconds"}
_SCHEDULER = [
    Panel(
        "lines",
        "Jobs a minute",
        "From sdiag's counters, which Slurm resets at midnight UTC.",
        _fields("scheduler", _JOB_EVENTS, factor=PER_MINUTE),
    ),
    Panel(
        "lines",
        "Scheduler cycle",
        "How long the last cycle took.",
        _fields("scheduler", _CYCLES),
        unit="s",
    ),
    Panel(
        "lines",
        "Backfill depth",
        "If it considers fewer jobs than are queued, the rest cannot be backfilled.",
        _fields(
            "scheduler",
            {"queued": "backfill_queue_length_last", "considered": "backfill_depth_last"},
        ),
    ),
    Panel(
        "lines",
        "Controller backlog",
        "A DBD queue that keeps growing means that slurmdbd is down or too slow.",
        _fields(
            "scheduler",
            {
                "DBD queue": "dbd_agent_queue_size",
                "agent queue": "agent_queue_size",
                "server threads": "server_threads",
            },
        ),
        width=12,
    ),
    Panel(
        "stacked",
        "RPCs a minute",
        "By type, the collector's own among them.",
        _by_tags("rpc", "calls_total", "type", factor=PER_MINUTE),
        width=12,
    ),
]


def _by_section(title: str, help: str, field: str, unit: str = "none") -> Panel:
    return Panel("stacked", title, help, _by_tags("collector", field, "section"), unit, width=6)


_COLLECTOR = [
    _by_section("Sections read", "0: the read failed. A gap: the collector is silent.", "up"),
    _by_section("Partial sections", "`slurm-collectors doctor` says why.", "partial"),
    _by_section("Time to read", "How long each section took.", "duration_seconds", unit="s"),
    Panel(
        "table",
        "Last success",
        "When each section was last read.",
        # Grafana's times are in milliseconds.
        _by_tags("collector", "last_success_timestamp_seconds", "section", factor=1000),
        unit="dateTimeFromNow",
        width=6,
    ),
]
ROWS = [
    Row("Where capacity goes", _CAPACITY),
    Row("GPUs by type", _GPUS),
    Row("Why jobs wait", _QUEUE),
    Row("Partition $partition", _PARTITION),
    Row("Users and fair-share", _USERS),
    Row("Share against use", _SHARES),
    Row("What jobs really use", _USE),
    Row("Usage hours", _USAGE),
    Row("Daemons, nodes in trouble and limits", _TROUBLE),
    Row("Scheduler health", _SCHEDULER),
    Row("Collector health", _COLLECTOR),
]
