"""A ledger of a made-up cluster, for `--demo`. Its jobs and events go the way that real ones do."""

from __future__ import annotations

import contextlib
import random
import tempfile
from collections.abc import Iterator
from datetime import date

from .. import hostlists
from ..config import Config, from_mapping
from ..config.values import DAY
from ..model.jobs import Resources
from ..model.usage import HOUR, Event
from . import account_tree as tree
from .days import Calendar, days_from
from .ledger.records import Charge, Day, Header, Layout, NodeGroup, Weights
from .ledger.store import updating
from .sync import daily_rows as charges
from .sync.capacity import CapacityCounter
from .sync.layouts import LayoutHistory

MONTH = date(2025, 10, 1), date(2025, 10, 31)
_FIRST = date(2025, 9, 1)
RATES = {"cpu_hour": 0.012, "gpu_hour": {"a100": 0.9, "h100": 2.1}, "memory_gib_hour": 0.0005}
_PARENTS = {
    **dict.fromkeys(("science", "engineering", "humanities"), tree.ROOT),
    **dict.fromkeys(("physics", "chemistry", "genomics"), "science"),
    **dict.fromkeys(("cosmology", "plasma"), "physics"),
    **dict.fromkeys(("fluids", "vision"), "engineering"),
    "linguistics": "humanities",
}
_ACCOUNTS = ("cosmology", "fluids", "chemistry", "plasma", "genomics", "linguistics", "vision")
# The nodes, their GPUs' type, how much of them jobs hold, and those jobs' typical wait.
_NODES = (
    (NodeGroup("c[01-40]", ("cpu",), 64, 0), "", 0.78, 400),
    (NodeGroup("m[1-4]", ("bigmem",), 96, 0), "", 0.42, 40),
    (NodeGroup("a[1-8]", ("gpu",), 48, 4), "a100", 0.69, 1500),
    (NodeGroup("h[1-2]", ("gpu",), 64, 8), "h100", 0.97, 14_000),
)
# The nodes, and the days from the first at which they went down and came back.
_OUTAGES = (("c[01-16]", 43.4, 45.6), ("c33", 10, 52), ("a[3-4]", 50.5, 55))


@contextlib.contextmanager
def config() -> Iterator[Config]:
    """It reaches no Slurm."""
    with tempfile.TemporaryDirectory() as folder:
        _fill(folder)
        cli = {"bin_dir": folder, "slurm_conf": f"{folder}/slurm.conf"}
        usage = {"rates": RATES, "currency": "EUR"}
        yield from_mapping({"state_dir": folder, "cli": cli, "usage": usage})


def _fill(folder: str) -> None:
    calendar, draw = Calendar("UTC"), random.Random(1)
    began, ended = calendar.start(_FIRST), calendar.end(MONTH[1])
    header = Header("demo", calendar.name, _FIRST, [Weights(0, {})], ended)
    history = LayoutHistory([Layout(began, ended, [group for group, *_ in _NODES])])
    counter = CapacityCounter(_events(began), history)
    with updating(folder, wait=True) as ledger:
        assert ledger
        ledger.put(header)
        ledger.put(tree.updated(None, _PARENTS, _FIRST, anew=True))
        for day in days_from(_FIRST, MONTH[1]):
            start, end = calendar.start(day), calendar.end(day)
            down = {node for node, a, b in _outages(began) if a < end and b > start}
            busy = (0.85 if day.weekday() > 4 else 1) * (1 if day >= MONTH[0] else 0.92)
            jobs = list(_jobs(draw, start, down, busy))
            about = Day(ended, end, len(jobs), True, True)
            ledger.put_day(day, about, charges.rows_of(jobs, header.weights), jobs)
            with ledger.writing():
                ledger.put_capacity(day, counter.capacity(start, end, ended)[0])


def _outages(began: int) -> Iterator[tuple[str, int, int]]:
    for nodes, since, until in _OUTAGES:
        for node in hostlists.expand(nodes):
            yield node, began + int(since * DAY), began + int(until * DAY)


def _events(began: int) -> Iterator[Event]:
    def held(names: list[str]) -> Resources:
        each = [sizes[name] for name in names]
        kinds = {kind: sum(g.gpus for g, k in each if k == kind) for _, kind in each if kind}
        return Resources(sum(g.cpus for g, _ in each), 0, sum(kinds.values()), (*kinds.items(),))

    sizes = {
        name: (group, kind) for group, kind, *_ in _NODES for name in hostlists.expand(group.nodes)
    }
    yield Event("", began, None, held([*sizes]), cluster_nodes=",".join(sizes))
    for node, since, until in _outages(began):
        yield Event(node, since, until, held([node]))


def _jobs(draw: random.Random, start: int, down: set[str], busy: float) -> Iterator[Charge]:
    for group, kind, share, wait in _NODES:
        nodes = len(set(hostlists.expand(group.nodes)) - down)
        left = int(nodes * (group.gpus or group.cpus) * DAY * share * busy * draw.uniform(0.9, 1))
        while left > 0:
            count = draw.choice((1, 1, 2, 4, 8) if kind else (1, 1, 4, 8, 16, 32, 64, 128))
            seconds = min(draw.randrange(600, 20 * HOUR), -(-left // count))
            left -= count * seconds
            who = int(21 * draw.random() ** 2)
            who = 20 - who if kind else who
            owner = group.partitions[0], _ACCOUNTS[who // 3], f"user{who + 1:02}", "normal"
            cpus, gpus = (8 * count, count) if kind else (count, 0)
            job = Charge("", "", start, owner, cpus, ((kind, gpus),), False, seconds)
            job.wait = int(wait * count**0.5 * busy**3 * draw.lognormvariate(-0.7, 1.2))
            job.outcome = draw.choices(("completed", "failed", "timed_out"), (88, 9, 3))[0]
            job.ended, job.billing, job.memory_mib = 1, cpus, 4096 * cpus
            job.cpu_measured = cpus * seconds
            job.cpu_used = int(job.cpu_measured * (0.97 - 0.6 * (who * 7 % 10 / 10) ** 2))
            if job.outcome != "failed":
                spare = 1 if job.outcome == "timed_out" else 1.3 + who * 5 % 7
                job.limit, job.limit_used = int(seconds * spare), seconds
            yield job
