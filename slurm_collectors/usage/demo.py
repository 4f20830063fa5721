"""A ledger of a made-up cluster, for `--demo`. Its jobs and events go the way that real ones do."""

from __future__ import annotations

import contextlib
import math
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from .. import hostlists
from ..config import Config, from_mapping
from ..config.values import DAY
from ..model.jobs import Resources
from ..model.usage import HOUR, Event
from . import account_tree
from .days import Calendar, days_from
from .demo_runs import DemoRuns
from .ledger.access import updating
from .ledger.records import Charge, DayStatus, Header, Layout, NodeGroup, Weights
from .sync.capacity_counter import CapacityCounter
from .sync.daily_rows import rows_of
from .sync.layouts import LayoutHistory

FIRST_OF_MONTH = date(2025, 10, 1)
LAST_OF_MONTH = date(2025, 10, 31)
RATES = {"cpu_hour": 0.012, "gpu_hour": {"a100": 0.9, "h100": 2.1}, "memory_gib_hour": 0.0005}

# The month before is there for the review to compare with.
_FIRST_DAY = date(2025, 9, 1)
_BUDGETS = (
    {"account": "physics", "since": _FIRST_DAY, "until": "2026-08-31", "cost": 100_000},
    {"account": "vision", "since": _FIRST_DAY, "until": "2025-12-31", "gpu_hours": 20_000},
    {"account": "humanities", "since": _FIRST_DAY, "until": "2026-08-31", "cpu_hours": 2_000_000},
)
_PARENTS = {
    "science": account_tree.ROOT,
    "engineering": account_tree.ROOT,
    "humanities": account_tree.ROOT,
    "physics": "science",
    "chemistry": "science",
    "genomics": "science",
    "cosmology": "physics",
    "plasma": "physics",
    "fluids": "engineering",
    "vision": "engineering",
    "linguistics": "humanities",
}
_ACCOUNTS = ("cosmology", "fluids", "chemistry", "plasma", "genomics", "linguistics", "vision")
_USERS_PER_ACCOUNT = 3
_USERS = _USERS_PER_ACCOUNT * len(_ACCOUNTS)
_CPUS_PER_GPU = 8
_MIB_PER_CPU = 4096
_SATURDAY = 5


class _Hardware(NamedTuple):
    group: NodeGroup
    gpu_type: str
    load: float
    """The share of the nodes that jobs hold on a weekday."""
    typical_wait: int


class _Outage(NamedTuple):
    nodes: str
    since_day: float
    """Days after the start of the ledger, like `until_day`."""
    until_day: float
    is_planned: bool = False


_HARDWARE = (
    _Hardware(NodeGroup("c[01-40]", ("cpu",), cpus=64, gpus=0), "", 0.78, 400),
    _Hardware(NodeGroup("m[1-4]", ("bigmem",), cpus=96, gpus=0), "", 0.42, 40),
    _Hardware(NodeGroup("a[1-8]", ("gpu",), cpus=48, gpus=4), "a100", 0.69, 1500),
    _Hardware(NodeGroup("h[1-2]", ("gpu",), cpus=64, gpus=8), "h100", 0.97, 14_000),
)
_OUTAGES = (
    # A maintenance window, after which the nodes did not come back.
    _Outage("c[01-16]", 43, 43.4, is_planned=True),
    _Outage("c[01-16]", 43.4, 45.6),
    _Outage("c33", 10, 52),
    _Outage("a[3-4]", 50.5, 55),
)


@contextlib.contextmanager
def config() -> Iterator[Config]:
    """Give a config whose state_dir has the made-up ledger, and which reaches no Slurm."""
    with tempfile.TemporaryDirectory() as folder:
        _write_ledger(folder)
        cli = {"bin_dir": folder, "slurm_conf": f"{folder}/slurm.conf"}
        usage = {"rates": RATES, "currency": "EUR", "budgets": _BUDGETS}
        yield from_mapping({"state_dir": folder, "cli": cli, "usage": usage})


def _write_ledger(folder: str) -> None:
    calendar = Calendar("UTC")
    dice = random.Random(1)
    began = calendar.start(_FIRST_DAY)
    synced = calendar.end(LAST_OF_MONTH)
    header = Header("demo", calendar.name, _FIRST_DAY, [Weights(0, {})], synced)
    layout = Layout(began, synced, [hardware.group for hardware in _HARDWARE])
    events = _events(began)
    counter = CapacityCounter(events, LayoutHistory([layout]))
    with updating(folder, wait=True) as ledger:
        assert ledger
        runs = DemoRuns(ledger, calendar, _hardware_nodes())
        ledger.put(header)
        ledger.put(account_tree.updated(None, _PARENTS, _FIRST_DAY, reparent=True))
        for day in days_from(_FIRST_DAY, LAST_OF_MONTH):
            start = calendar.start(day)
            end = calendar.end(day)
            jobs = list(_jobs(dice, start, _nodes_down(events, start, end), _demand_on(day)))
            runs.add(day, jobs)
            status = DayStatus(synced, end, len(jobs), is_complete=True, gpus_known=True)
            ledger.put_day(day, status, rows_of(jobs, header.weights), jobs)
            capacity, _ = counter.capacity(start, end, synced)
            with ledger.writing():
                ledger.put_capacity(day, capacity)


def _hardware_nodes() -> dict[tuple[str, str], NodeGroup]:
    """Return the nodes of each partition and GPU type."""
    return {(each.group.partitions[0], each.gpu_type): each.group for each in _HARDWARE}


def _events(began: int) -> list[Event]:
    """Return the cluster's event, and one for each node of each outage."""
    hardware_by_node: dict[str, _Hardware] = {}
    for hardware in _HARDWARE:
        hardware_by_node.update(dict.fromkeys(hostlists.expand(hardware.group.nodes), hardware))
    whole_cluster = _resources(list(hardware_by_node.values()))
    events = [Event("", began, None, whole_cluster, cluster_nodes=",".join(hardware_by_node))]
    for outage in _OUTAGES:
        since = began + int(outage.since_day * DAY)
        until = began + int(outage.until_day * DAY)
        for node in hostlists.expand(outage.nodes):
            held = _resources([hardware_by_node[node]])
            events.append(Event(node, since, until, held, outage.is_planned))
    return events


def _resources(nodes: list[_Hardware]) -> Resources:
    cpus = sum(node.group.cpus for node in nodes)
    gpus: Counter[str] = Counter()
    for node in nodes:
        if node.gpu_type:
            gpus[node.gpu_type] += node.group.gpus
    return Resources(cpus, 0, sum(gpus.values()), tuple(gpus.items()))


def _nodes_down(events: list[Event], start: int, end: int) -> set[str]:
    outages = [event for event in events if event.node]
    return {event.node for event in outages if event.start < end and (event.end or end) > start}


def _demand_on(day: date) -> float:
    """Return how busy a day is. Weekends are quieter, and so was the month before."""
    demand = 1.0
    if day.weekday() >= _SATURDAY:
        demand *= 0.85
    if day < FIRST_OF_MONTH:
        demand *= 0.92
    return demand


def _jobs(dice: random.Random, start: int, down: set[str], demand: float) -> Iterator[Charge]:
    """Give one day's jobs: enough to fill each kind of node to its load."""
    for hardware in _HARDWARE:
        group = hardware.group
        nodes = len(set(hostlists.expand(group.nodes)) - down)
        # A unit is a GPU on nodes that have them, and else a CPU.
        units = nodes * (group.gpus or group.cpus)
        unit_seconds_left = int(units * DAY * hardware.load * demand * dice.uniform(0.9, 1))
        sizes = (1, 1, 2, 4, 8) if hardware.gpu_type else (1, 1, 4, 8, 16, 32, 64, 128)
        while unit_seconds_left > 0:
            size = dice.choice(sizes)
            seconds = min(dice.randrange(600, 20 * HOUR), math.ceil(unit_seconds_left / size))
            unit_seconds_left -= size * seconds
            yield _job(dice, hardware, start, size, seconds, demand)


def _job(
    dice: random.Random, hardware: _Hardware, start: int, size: int, seconds: int, demand: float
) -> Charge:
    """Return a job of `size` GPUs, or of so many CPUs on nodes with no GPU."""
    # A few users run most of the jobs: the first ones on CPUs, and the last ones on GPUs.
    user = int(_USERS * dice.random() ** 2)
    cpus = size
    gpus = 0
    if hardware.gpu_type:
        user = _USERS - 1 - user
        cpus = _CPUS_PER_GPU * size
        gpus = size
    (partition,) = hardware.group.partitions
    owner = (partition, _ACCOUNTS[user // _USERS_PER_ACCOUNT], f"user{user + 1:02}", "normal")
    job = Charge("", "", start, owner, cpus, ((hardware.gpu_type, gpus),), False, seconds)
    job.wait = int(hardware.typical_wait * size**0.5 * demand**3 * dice.lognormvariate(-0.7, 1.2))
    (job.outcome,) = dice.choices(("completed", "failed", "timed_out"), weights=(88, 9, 3))
    job.jobs_ended = 1
    job.billing = cpus
    job.memory_mib = _MIB_PER_CPU * cpus

    # Each user has habits, which are scattered by the user's number.
    carelessness = user * 7 % 10 / 10
    limit_to_run_time = 1.3 + user * 5 % 7
    job.cpu_measured_seconds = cpus * seconds
    job.cpu_used_seconds = int(job.cpu_measured_seconds * (0.97 - 0.6 * carelessness**2))
    if job.outcome == "completed":
        job.limit_seconds = int(seconds * limit_to_run_time)
        job.limit_used_seconds = seconds
    elif job.outcome == "timed_out":
        job.limit_seconds = seconds
        job.limit_used_seconds = seconds
    return job
