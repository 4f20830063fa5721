"""What the dashboard shows.

No query fills a step, so what was not collected stays a gap. Only what each node reports is summed.
"""

from __future__ import annotations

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
CHOICES = [
    # The collector's health is there even if Slurm has never answered.
    Variable("Cluster", "cluster", "collector", "up"),
    Variable("Partition", "partition", "partition", "cpus_configured"),
    Variable("GPU type", "type", "gpu_type", "configured", but=ANY_GPU),
]
# The newest step is often still empty, so "now" is the last value within this time.
NOW = "5m"
PER_MINUTE = 60


def _lines(measurement: str, fields: dict[str, str], *chosen: str, factor: int = 1) -> list[Query]:
    """A series for each field, by its legend."""
    return [
        Query(measurement, field, legend, chosen=chosen, factor=factor)
        for legend, field in fields.items()
    ]


def _each(measurement: str, field: str, *by: str, factor: int = 1) -> list[Query]:
    return [Query(measurement, field, by=by, factor=factor)]


def _in_partition(measurement: str, field: str, by: str) -> list[Query]:
    return [Query(f"partition_{measurement}", field, by=(by,), chosen=("partition",))]


def _buckets(measurement: str, pattern: str, *chosen: str) -> list[Query]:
    return _lines(measurement, {each: pattern.format(each) for each in BUCKET_COLORS}, *chosen)


def _capacity(where: str, measurement: str, *chosen: str) -> list[Panel]:
    help = "Each is in exactly one bucket, so the top of the stack is what is configured."
    return [
        Panel("stacked", f"{noun} {where}", help, _buckets(measurement, pattern, *chosen), unit)
        for noun, pattern, unit in (
            ("CPUs", "cpus_{}", "none"),
            ("GPUs", "gpus_{}", "none"),
            ("Memory", "memory_{}_bytes", "bytes"),
        )
    ]


def _number(title: str, help: str, field: str, unit: str = "none") -> Panel:
    return Panel("number", title, help, [Query("cluster", field, title)], unit, 4, NOW)


def _table(
    title: str, help: str, queries: list[Query], unit: str = "none", width: int = 6
) -> Panel:
    return Panel("table", title, help, queries, unit, width, NOW)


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
    *_capacity("of the cluster", "cluster"),
    Panel(
        "stacked",
        "Nodes by state",
        "Each node is in one state.",
        _each("node_state", "nodes", "state"),
    ),
    _table(
        "Nodes out of service",
        "The time since the reason was set. A node that has just recovered reads 0.",
        _each("node_problem", "age_seconds", "node"),
        "dtdurations",
        8,
    ),
    Panel("lines", "Free licenses", "Not in use.", _each("license", "free", "license")),
]
_GPUS = [
    Panel(
        "stacked",
        "GPUs of type $gpu_type",
        "Stranded GPUs are left on nodes that are out of CPUs or memory.",
        _buckets("gpu_type", "{}", "type"),
        width=12,
    ),
    *(
        Panel("lines", title, help, _each("gpu_type", field, "type"), width=width)
        for title, field, width, help in (
            ("GPUs that eligible jobs wait for", "pending_eligible", 12, "`any` names no type."),
            ("Allocated GPUs", "allocated", 6, "A MIG slice counts as one."),
            ("Preemptible GPUs", "gpus_preemptible", 6, "Of those. Empty without preemption."),
            ("Free GPUs", "free", 6, "A job could take these now."),
            ("Most free GPUs on one node", "free_max_per_node", 6, "The largest one-node job."),
        )
    ),
]
_QUEUE = [
    Panel("lines", "Jobs", _ELIGIBLE, _lines("cluster", _JOBS)),
    Panel(
        "stacked",
        "Pending jobs by reason",
        "The cause, then Slurm's own reason. Empty while no job is pending.",
        _each("pending", "jobs", "cause", "reason"),
    ),
    Panel("lines", "Waits", _WAITED, _lines("cluster", _WAITS), "s"),
]
_PARTITION = [
    *_capacity("of $partition", "partition", "partition"),
    Panel("lines", "Jobs in $partition", _ELIGIBLE, _lines("partition", _JOBS, "partition")),
    Panel(
        "stacked",
        "Pending jobs in $partition by cause",
        "A job that is pending in two partitions counts in each.",
        _in_partition("pending", "jobs", "cause"),
    ),
    Panel("lines", "Waits in $partition", _WAITED, _lines("partition", _WAITS, "partition"), "s"),
]
_HELD = "Held by running jobs."
# A site may have thousands of users, which a table can take and a graph cannot.
_USERS = [
    _table("CPUs by user", _HELD, _each("user", "cpus_running", "user")),
    _table("GPUs by user", _HELD, _each("user", "gpus_running", "user")),
    _table("Pending jobs by user", "Whatever the cause.", _each("user", "jobs_pending", "user")),
    _table(
        "Fair-share factor",
        "Of each association: the account, the user, and the partition if it has one.",
        _each("fairshare", "fairshare", "account", "user", "partition"),
    ),
    Panel("stacked", "CPUs by account", _HELD, _each("account", "cpus_running", "account")),
    Panel("stacked", "GPUs by account", _HELD, _each("account", "gpus_running", "account")),
    Panel(
        "lines",
        "Fair-share usage by account",
        "Decayed usage as a part of the cluster's, with sub-accounts. The parent is named last.",
        _each("account_fairshare", "norm_usage", "account", "parent"),
        "percentunit",
    ),
]
_FROM_NODES = "Summed over the nodes that could measure it. Needs the section `local_jobs`"


def _used(title: str, pattern: str, tag: str = "", unit: str = "none", width: int = 8) -> Panel:
    measurement, by = (f"node_{tag}_use", (tag,)) if tag else ("node_use", ())
    queries = [
        Query(measurement, pattern.format(word), legend, by, summed=("node",))
        for legend, word in (("held", "allocated"), ("used", "used"))
    ]
    return Panel("lines", title, f"{_FROM_NODES}{f', by {tag}' * bool(tag)}.", queries, unit, width)


def _of_users(title: str, field: str) -> Panel:
    query = Query("node_user_use", field, by=("user",), summed=("node",))
    return _table(title, f"{_FROM_NODES}, by user.", [query], width=4)


_USE = [
    _used("CPUs held and used", "cpus_{}"),
    _used("GPUs held and used", "gpus_{}"),
    _used("Memory held and used", "memory_{}_bytes", unit="bytes"),
    _used("CPUs held and used by account", "cpus_{}", "account"),
    _used("GPUs held and used by account", "gpus_{}", "account"),
    Panel(
        "lines",
        "Idle GPUs",
        f"Held by a job, and doing nothing. {_FROM_NODES}.",
        [Query("node_use", "gpus_idle", "idle", summed=("node",))],
    ),
    _of_users("CPUs held, by user", "cpus_allocated"),
    _of_users("CPUs used, by user", "cpus_used"),
    _of_users("GPUs held, by user", "gpus_allocated"),
    _of_users("GPUs used, by user", "gpus_used"),
    _of_users("Idle GPUs by user", "gpus_idle"),
    _table("Idle GPUs by node", "Held by a job.", _each("node_use", "gpus_idle", "node"), width=4),
]
_HOURS = {"CPU-hours": "cpu_hours_yesterday", "GPU-hours": "gpu_hours_yesterday"}
_NEEDS_LEDGER = "Needs the section `usage`."
# Not the counters' rise: a backfill or an import would look like one very busy hour.
_USAGE = [
    *(
        Panel(
            "stacked",
            f"{hours} a day by {tag}",
            f"Each day shows the hours of the day before. {_NEEDS_LEDGER}",
            _each(f"{measurement}_usage", _HOURS[hours], tag),
            width=6,
            window="30d",
        )
        for hours, measurement, tag in (
            ("CPU-hours", "account", "account"),
            ("CPU-hours", "partition", "partition"),
            ("GPU-hours", "account", "account"),
            ("GPU-hours", "gpu_type", "type"),
        )
    ),
    *(
        _table(f"{hours} yesterday by user", _NEEDS_LEDGER, _each("user_usage", field, "user"))
        for hours, field in {**_HOURS, "Weighted GPU-hours": "gpu_weighted_hours_yesterday"}.items()
    ),
    Panel(
        "lines",
        "Age of the ledger",
        "If it only rises, `usage sync` is not running.",
        [Query("usage_ledger", "age_seconds", "age")],
        "s",
        6,
    ),
]
_IN_TROUBLE = "Only nodes in trouble are listed. Needs the section `node_trouble`."
_LIMIT_TAGS = ("account", "user", "partition", "qos", "kind", "resource")
_TROUBLE = [
    *(
        Panel("stacked", title, help, _each("daemon", field, "daemon", "role"))
        for title, field, help in (
            ("Daemons up", "up", "Each that answers adds 1."),
            ("Controller in charge", "active", "At 0, none is."),
        )
    ),
    _table(
        "Group limits used",
        "The account, user, partition or QOS, then the limit. Needs the section `limits`.",
        _each("limit", "used_ratio", *_LIMIT_TAGS),
        "percentunit",
        8,
    ),
    *(
        _table(title, _IN_TROUBLE, _each("node_trouble", field, "node"), unit, 8)
        for title, field, unit in (
            ("Jobs that failed quickly", "jobs_failed_quickly", "none"),
            ("Times down", "down_events", "none"),
            ("Completing for", "completing_seconds", "dtdurations"),
        )
    ),
]
_EVENTS = ("submitted", "started", "completed", "canceled", "failed")
_SCHEDULERS = ("main", "backfill")
_SCHEDULER = [
    Panel(
        "lines",
        "Jobs a minute",
        "From sdiag's counters, which Slurm resets at midnight UTC.",
        _lines("scheduler", {each: f"jobs_{each}_total" for each in _EVENTS}, factor=PER_MINUTE),
    ),
    Panel(
        "lines",
        "Scheduler cycle",
        "How long the last cycle took.",
        _lines("scheduler", {each: f"{each}_cycle_last_seconds" for each in _SCHEDULERS}),
        "s",
    ),
    Panel(
        "lines",
        "Backfill depth",
        "If it considers fewer jobs than are queued, the rest cannot be backfilled.",
        _lines(
            "scheduler",
            {"queued": "backfill_queue_length_last", "considered": "backfill_depth_last"},
        ),
    ),
    Panel(
        "lines",
        "Controller backlog",
        "A DBD queue that keeps growing means that slurmdbd is down or too slow.",
        _lines(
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
        _each("rpc", "calls_total", "type", factor=PER_MINUTE),
        width=12,
    ),
]
_COLLECTOR = [
    *(
        Panel("stacked", title, help, _each("collector", field, "section"), unit, 6)
        for title, field, unit, help in (
            ("Sections read", "up", "none", "0: the read failed. A gap: the collector is silent."),
            ("Partial sections", "partial", "none", "`slurm-collectors doctor` says why."),
            ("Time to read", "duration_seconds", "s", "How long each section took."),
        )
    ),
    Panel(
        "table",
        "Last success",
        "When each section was last read.",
        # Grafana's times are in milliseconds.
        _each("collector", "last_success_timestamp_seconds", "section", factor=1000),
        "dateTimeFromNow",
        6,
    ),
]
ROWS = [
    Row("Where capacity goes", _CAPACITY),
    Row("GPUs by type", _GPUS),
    Row("Why jobs wait", _QUEUE),
    Row("Partition $partition", _PARTITION),
    Row("Users and fair-share", _USERS),
    Row("What jobs really use", _USE),
    Row("Usage hours", _USAGE),
    Row("Daemons, nodes in trouble and limits", _TROUBLE),
    Row("Scheduler health", _SCHEDULER),
    Row("Collector health", _COLLECTOR),
]
