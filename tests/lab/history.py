"""Accounting history for a lab cluster, written straight into slurmdbd's tables.

    stage(cluster, [Job("user1", "physics", start, start + 3600, gpus={"a100": 2})])

sacct shows the jobs at once, and sreport after `roll_up`. Times are seconds since the epoch.
"""

import itertools
import time
from dataclasses import dataclass, field
from typing import Optional

from .cluster import USERS
from .private import UIDS

STATES = {
    "PENDING": 0,
    "RUNNING": 1,
    "SUSPENDED": 2,
    "COMPLETED": 3,
    "CANCELLED": 4,
    "FAILED": 5,
    "TIMEOUT": 6,
    "NODE_FAIL": 7,
    "PREEMPTED": 8,
    "BOOT_FAIL": 9,
    "DEADLINE": 10,
    "OUT_OF_MEMORY": 11,
    "REQUEUED": 0x400,
    "RESIZING": 0x2000,
}
RESERVATION_FLAGS = {"MAINT": 1, "DAILY": 4, "IGNORE_JOBS": 0x40, "SPEC_NODES": 0x8000}
JOB_COLUMNS = (
    "job_db_inx, id_job, id_assoc, id_user, id_qos, account, `partition`, state, time_submit,"
    " time_eligible, time_start, time_end, time_suspended, cpus_req, tres_alloc, kill_requid,"
    " timelimit, nodelist"
)
MORE_JOB_COLUMNS = "admin_comment, id_array_job, id_array_task, het_job_id, het_job_offset"
NAMES = {uid: name for name, uid in UIDS.items()}
STEP_COLUMNS = "job_db_inx, id_step, state, time_start, time_end, user_sec"
# Columns with no default take an empty value.
LENIENT = "SET sql_mode = '';"
UNSET = 2**32 - 1
NO_VAL = 2**32 - 2
_numbers = itertools.count(1_000_000)


@dataclass
class Job:
    user: str
    account: str
    start: int
    """0 if it never started."""
    end: int
    """0 while it runs."""
    cpus: int = 1
    gpus: dict = field(default_factory=dict)
    """Counts by type; the type "" is one that accounting does not track."""
    partition: str = "gpu"
    qos: str = "normal"
    state: str = "COMPLETED"
    wait: int = 60
    id: Optional[int] = None
    suspended: tuple = ()
    """Pairs of times; the last ends at 0 if the job is still suspended."""
    steps: tuple = ()
    """For each step its start, its end and the CPU-seconds that it used."""
    memory: int = 0
    """In MiB."""
    billing: int = 0
    shards: int = 0
    limit: Optional[int] = None
    """In minutes."""
    nodes: str = "None assigned"
    comment: str = ""
    """AdminComment."""
    array: Optional[tuple] = None
    """The id of its array, and its index there."""
    het: Optional[tuple] = None
    """The id of its heterogeneous job, and its offset there."""
    node_count: int = 1

    @property
    def submit(self):
        return (self.start or self.end) - self.wait


def stage(cluster, jobs):
    tres, qos, associations = identifiers(cluster)
    tables = {"job": [], "step": [], "suspend": []}
    for job in jobs:
        index, submit = next(_numbers), job.submit
        association = associations.get((NAMES.get(job.user, job.user), job.account), 0)
        held = {"cpu": job.cpus, "node": job.node_count, "gres/gpu": sum(job.gpus.values())}
        held.update((f"gres/gpu:{kind}", count) for kind, count in job.gpus.items() if kind)
        held.update({"mem": job.memory, "billing": job.billing, "gres/shard": job.shards})
        allocated = ",".join(f"{tres[name]}={n}" for name, n in held.items() if n and job.start)
        suspended = 0
        for moment in filter(None, itertools.chain(*job.suspended)):
            suspended = moment - suspended  # As slurmdbd keeps it.
        uid = USERS.get(job.user, job.user)
        who = (association, uid, qos[job.qos], job.account, job.partition)
        when = (submit, submit, job.start, job.end, suspended)
        ending = (
            job.cpus,
            allocated,
            uid if job.state == "CANCELLED" else UNSET,
            job.limit or UNSET,
            job.nodes,
            job.comment,
            *(job.array or (0, NO_VAL)),
            *(job.het or (0, NO_VAL)),
        )
        tables["job"].append((index, job.id or index, *who, STATES[job.state], *when, *ending))
        tables["step"] += [(index, n, 3, *step) for n, step in enumerate(job.steps)]
        tables["suspend"] += [(index, association, *pair) for pair in job.suspended]
    columns = {
        "job": f"{JOB_COLUMNS}, {MORE_JOB_COLUMNS}",
        "step": STEP_COLUMNS,
        "suspend": "job_db_inx, id_assoc, time_start, time_end",
    }
    inserts = [
        f"INSERT INTO {cluster.name}_{table}_table ({columns[table]}) VALUES "
        + ",".join(f"({','.join(map(_literal, row))})" for row in rows[at : at + 5000])
        for table, rows in tables.items()
        for at in range(0, len(rows), 5000)
    ]
    cluster.sql(LENIENT + ";\n".join(inserts))


def identifiers(cluster):
    """The numbers of the TRES and the QOS by name, and of associations by user and account."""
    tres = cluster.sql("SELECT concat_ws('/', type, nullif(name, '')), id FROM tres_table")
    qos = cluster.sql("SELECT name, id FROM qos_table")
    rows = cluster.sql(f"SELECT user, acct, id_assoc FROM {cluster.name}_assoc_table")
    return dict(tres), dict(qos), {(user, account): number for user, account, number in rows}


def forget(cluster):
    """Removes every job record, as a purge would."""
    tables = ("job", "step", "suspend")
    cluster.sql("".join(f"DELETE FROM {cluster.name}_{table}_table;" for table in tables))


def purge(cluster, job_id):
    cluster.sql(f"DELETE FROM {cluster.name}_job_table WHERE id_job = {job_id}")


def finish(cluster, job_id, end):
    """Gives a job its end, as a late record or the fix of a runaway job does."""
    change = f"state = {STATES['COMPLETED']}, time_end = {end}"
    cluster.sql(f"UPDATE {cluster.name}_job_table SET {change} WHERE id_job = {job_id}")


def stage_events(cluster, *events):
    """In place of all others. Each is a start, an end or 0, a state, TRES by name, and a node.

    With a state of 0 it is the cluster's, and the last item is its hostlist.
    """
    tres, table = identifiers(cluster)[0], f"{cluster.name}_event_table"
    rows = []
    for start, end, state, held, nodes in events:
        text = ",".join(f"{tres[name]}={count}" for name, count in held.items())
        names = (nodes, "") if state else ("", nodes)
        rows.append(f"({','.join(map(_literal, (start, end, state, text, *names)))})")
    columns = "time_start, time_end, state, tres, node_name, cluster_nodes"
    insert = f"INSERT INTO {table} ({columns}) VALUES {','.join(rows)}" if rows else ""
    cluster.sql(f"{LENIENT} DELETE FROM {table}; {insert}")


def stage_reservations(cluster, *reservations):
    """In place of all others. Each is a start, an end, flags, TRES by name, and a hostlist."""
    tres, table = identifiers(cluster)[0], f"{cluster.name}_resv_table"
    statements = [f"{LENIENT} DELETE FROM {table}"]
    for number, (start, end, flags, held, nodes) in enumerate(reservations, start=1):
        bits = sum(RESERVATION_FLAGS[flag] for flag in flags.split(","))
        text = ",".join(f"{tres[name]}={count}" for name, count in held.items())
        values = ",".join(map(_literal, (number, f"r{number}", start, end, bits, text, nodes)))
        columns = "id_resv, resv_name, time_start, time_end, flags, tres, nodelist"
        statements.append(f"INSERT INTO {table} ({columns}) VALUES ({values})")
    cluster.sql(";".join(statements))


def roll_up(cluster, start, end):
    """Makes sreport's tables for this span, during which the cluster is taken to have been up."""
    table = f"{cluster.name}_event_table"
    if int(cluster.sql(f"SELECT min(time_start) FROM {table}")[0][0]) > start:
        cluster.sql(f"UPDATE {table} SET time_start = {start} WHERE node_name = ''")
    cluster.run(["sacctmgr", "-i", "rollup", stamp(start), stamp(end)], env={"TZ": "UTC"})


def stamp(moment):
    """A time as Slurm's commands take it when TZ is UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))


def _literal(value):
    return f"unhex('{value.encode().hex()}')" if isinstance(value, str) else str(value)
