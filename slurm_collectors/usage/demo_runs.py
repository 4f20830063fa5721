"""The single jobs of the made-up cluster, with what their nodes would have measured."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from .. import hostlists
from ..config.values import DAY
from .days import Calendar
from .ledger.job_records import NODE, GpuUse, JobRun, NodeUse
from .ledger.job_store import RunRead
from .ledger.records import Charge, NodeGroup
from .ledger.store import Ledger
from .sync.run_use import use_of
from .sync.waste import waste_rows

FIRST_JOB_ID = 1001
# The nodes send summaries from this day on, and the partition bigmem never does.
FIRST_MEASURED_DAY = date(2025, 10, 1)
_UNMEASURED_PARTITION = "bigmem"
# This user's program knows of only one GPU.
_USER_OF_ONE_GPU = "user20"
_INTERVAL = 60
_MIB = 1024 * 1024
_GPU_MEMORY_BYTES = 80 * 1024 * _MIB


class DemoRuns:
    """Gives each charge an id and a run. `nodes` is by partition and GPU type."""

    def __init__(
        self, ledger: Ledger, calendar: Calendar, nodes: Mapping[tuple[str, str], NodeGroup]
    ) -> None:
        self._ledger = ledger
        self._calendar = calendar
        self._groups = nodes
        self._names = {key: hostlists.expand(group.nodes) for key, group in nodes.items()}
        self._dice = random.Random(2)
        self._next_id = FIRST_JOB_ID

    def add(self, day: date, charges: Sequence[Charge]) -> None:
        """Store the runs of a day's charges, each of which is a whole job."""
        reads = []
        node_uses = []
        measured_runs = []
        for charge in charges:
            nodes = self._nodes_of(charge)
            charge.nodes = len(nodes)
            run = self._run(day, charge, nodes)
            reads.append(RunRead(run, day, charge.cpu_used_seconds))
            partition, _, _, _ = charge.owner
            if day < FIRST_MEASURED_DAY or partition == _UNMEASURED_PARTITION:
                continue
            its_uses = list(self._node_uses(run, charge, nodes))
            node_uses.extend(its_uses)
            use = use_of(run, its_uses)
            if use:
                measured_runs.append((run, use))
        with self._ledger.writing():
            store = self._ledger.jobs
            store.put_runs(reads)
            store.put_node_uses(node_uses)
            uses = [((run.id, run.submit), use) for run, use in measured_runs]
            store.settle_day(day, uses, waste_rows(measured_runs))

    def _nodes_of(self, charge: Charge) -> list[str]:
        partition, _, _, _ = charge.owner
        ((gpu_type, gpus),) = charge.gpus
        group = self._groups[partition, gpu_type]
        count = math.ceil(gpus / group.gpus) if gpus else math.ceil(charge.cpus / group.cpus)
        names = self._names[partition, gpu_type]
        first = self._dice.randrange(len(names) - count + 1)
        return names[first : first + count]

    def _run(self, day: date, charge: Charge, nodes: list[str]) -> JobRun:
        """Return the charge's run, and give the charge its id."""
        start = self._calendar.start(day) + self._dice.randrange(DAY - charge.seconds)
        charge.id = str(self._next_id)
        charge.submit = str(start - (charge.wait or 0))
        self._next_id += 1
        if charge.outcome == "failed" and self._dice.random() < 0.2:
            charge.outcome = "out_of_memory"
        return JobRun(
            id=charge.id,
            submit=charge.submit,
            job=charge.id,
            owner=charge.owner,
            start=start,
            end=start + charge.seconds,
            outcome=charge.outcome,
            elapsed=charge.seconds,
            cpus=charge.cpus,
            memory_bytes=charge.memory_mib * _MIB,
            gpus=charge.gpus,
            nodes=",".join(nodes),
            wait=charge.wait,
            limit=charge.limit_seconds or DAY,
            billing=charge.billing,
        )

    def _node_uses(self, run: JobRun, charge: Charge, nodes: list[str]) -> Iterator[NodeUse]:
        """Give what each node saw, which is all but the time after its last sample."""
        start = run.start or 0
        samples = run.elapsed // _INTERVAL
        seconds = samples * _INTERVAL
        if not samples:
            return
        _, _, user, _ = run.owner
        # Each user has habits, which are scattered by the user's number.
        number = int(user.removeprefix("user"))
        memory_share = 0.15 + number * 3 % 8 / 10
        gpu_load = 0.95 - number * 4 % 7 / 12
        is_out_of_memory = run.outcome == "out_of_memory"
        if is_out_of_memory:
            memory_share = 0.99
        memory_bytes = run.memory_bytes // len(nodes)
        for node in nodes:
            use = NodeUse(run.id, run.submit, node, NODE, start, start + seconds, seconds)
            use.samples = samples
            use.cpus = run.cpus // len(nodes)
            use.cpu_used_seconds = charge.cpu_used_seconds * seconds // run.elapsed // len(nodes)
            use.memory_bytes = memory_bytes
            use.memory_peak_bytes = int(memory_bytes * memory_share * self._dice.uniform(0.8, 1))
            use.oom_kills = int(is_out_of_memory)
            gpus = []
            for index in range(run.gpu_count // len(nodes)):
                load = round(gpu_load * self._dice.uniform(0.95, 1), 4)
                if user == _USER_OF_ONE_GPU and (node, index) != (nodes[0], 0):
                    load = 0
                gpus.append(GpuUse(str(index), seconds, load, int(_GPU_MEMORY_BYTES * load / 2)))
            use.gpus = tuple(gpus)
            yield use
