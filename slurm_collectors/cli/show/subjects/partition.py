"""`show --partition`: its state and buckets, its largest users, and the head of its queue."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....metrics.buckets import state_of
from ....model.nodes import Node, Partition
from ....model.snapshot import Snapshot
from ....tables import GIB, Cell, Table, Values, counted, largest_first, table_of
from ..brief import shortened
from ..problem_nodes import problem_table
from . import workload
from .names import find_name
from .partition_queue import head_of_queue
from .parts import Facts, Part
from .reading import Reading

SECTIONS = ("nodes", "jobs", Snapshot.queue)
MAX_NAMES = 6
PROBLEM_ROWS = 3
# The label of each row of the buckets, by its word in the names of the fields.
_BUCKET_ROWS = {
    "allocated": "allocated",
    "free": "free",
    "planned": "planned",
    "stranded": "stranded",
    "reserved": "reserved",
    "powered_down": "powered down",
    "unavailable": "unavailable",
    "configured": "(total)",
    "pending_eligible": "(wanted)",
}
_ALWAYS_SHOWN = ("allocated", "free")


def parts(reading: Reading, name: str) -> Iterator[Part]:
    snapshot = reading.snapshot
    listed = {partition.name: partition for partition in snapshot.partitions or ()}
    jobs_by_partition = reading.view.jobs_by_partition
    name = find_name(reading, "partition", name, [*listed, *jobs_by_partition], ("nodes",))
    jobs = jobs_by_partition.get(name, [])
    nodes = [node for node in snapshot.nodes or () if name in node.partitions]

    yield f"Partition {name} on {snapshot.cluster}: {workload.job_counts(reading, jobs)}"
    if reading.up("nodes"):
        yield _facts(name, listed.get(name), nodes)
        yield from _capacity(reading, name)
        yield from problem_table(nodes, snapshot.time, PROBLEM_ROWS)
    yield workload.users(reading, jobs)
    yield workload.why_jobs_wait(reading, jobs)
    yield from head_of_queue(reading, name, jobs)


def _facts(name: str, partition: Partition | None, nodes: list[Node]) -> Facts:
    rows = [("State", _state(partition)), ("Nodes", _node_states(nodes))]
    others = {other for node in nodes for other in node.partitions} - {name}
    rows.append(("Overlaps", _some_names(sorted(others))))
    if partition:
        rows.append(("Policy", ", ".join(_policies(partition))))
    return Facts(rows)


def _state(partition: Partition | None) -> str:
    if partition is None:
        return "Jobs name this partition, but Slurm does not list it."
    if partition.up:
        return "UP"
    return "DOWN, DRAIN or INACTIVE, so all that is not allocated counts as unavailable"


def _node_states(nodes: list[Node]) -> str:
    """Return text such as `7: 4 mixed, 2 idle, 1 down`."""
    if not nodes:
        return "none"
    states = Counter(state_of(node) for node in nodes)
    counts = [f"{count:,} {state.replace('_', ' ')}" for state, count in states.most_common()]
    return f"{len(nodes):,}: {', '.join(counts)}"


def _some_names(names: list[str]) -> str:
    text = ", ".join(names[:MAX_NAMES])
    if len(names) > MAX_NAMES:
        text += f" and {len(names) - MAX_NAMES:,} more"
    return text


def _policies(partition: Partition) -> Iterator[str]:
    """Yield the settings that bear on what a job can have, where they are not Slurm's defaults."""
    if partition.priority_tier not in (None, 1):
        yield f"PriorityTier={partition.priority_tier}"
    if partition.preempt_mode not in ("", "off"):
        yield f"PreemptMode={partition.preempt_mode.upper()}"
    if partition.restricted:
        yield "RootOnly or ReqResv"
    if partition.whole_nodes:
        yield "OverSubscribe=EXCLUSIVE"
    if partition.oversubscribed:
        yield "OverSubscribe=FORCE"
    if partition.one_user:
        yield "ExclusiveUser"
    if partition.max_cpus_per_node is not None:
        yield f"MaxCPUsPerNode={partition.max_cpus_per_node}"
    if partition.max_cpus_per_socket is not None:
        yield f"MaxCPUsPerSocket={partition.max_cpus_per_socket}"


def _capacity(reading: Reading, name: str) -> Iterator[Part]:
    (point,) = _points_of(reading, "slurm_partition", name)
    if not point["cpus_configured"]:
        return
    yield _buckets(point)
    yield from _about_allocated(reading, point)
    gpu_points = _points_of(reading, "slurm_partition_gpu_type", name)
    installed = [gpus for gpus in gpu_points if "configured" in gpus]
    columns = {
        "GPU types": "type",
        ">in use": "allocated",
        ">free": "free",
        ">total": "configured",
        ">wanted": "pending_eligible",
    }
    if len(installed) > 1:
        yield shortened(table_of(largest_first(installed, "configured"), columns))


def _buckets(point: Values) -> Table:
    """Return the CPUs, memory and GPUs of each bucket that has any."""
    has_gpus = bool(point["gpus_configured"])
    rows = []
    for bucket, label in _BUCKET_ROWS.items():
        memory = point.get(f"memory_{bucket}_bytes")
        gibibytes = None if memory is None else round(memory / GIB)
        amounts: list[Cell] = [point.get(f"cpus_{bucket}"), gibibytes]
        if has_gpus:
            amounts.append(point.get(f"gpus_{bucket}"))
        if bucket in _ALWAYS_SHOWN or any(amounts):
            rows.append([label, *amounts])
    headings = ["Buckets", ">CPUs", ">GiB"]
    if has_gpus:
        headings.append(">GPUs")
    return Table(headings, rows)


def _about_allocated(reading: Reading, point: Values) -> Iterator[str]:
    """Yield who else holds the allocated CPUs, and how many preemption could free."""
    allocated = point["cpus_allocated"]
    if reading.is_whole("jobs") and point["cpus_running"] < allocated:
        yield (
            f"Of the {allocated:,} allocated CPUs, running jobs of this partition hold"
            f" {point['cpus_running']:,}."
        )
    if point.get("cpus_preemptible"):
        words = counted(point["cpus_preemptible"], "CPU")
        if point.get("gpus_preemptible"):
            words += f" and {counted(point['gpus_preemptible'], 'GPU')}"
        yield f"Preemption could free {words}."


def _points_of(reading: Reading, measurement: str, name: str) -> list[Values]:
    return [point for point in reading.values(measurement) if point["partition"] == name]
