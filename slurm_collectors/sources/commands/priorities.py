"""`sprio`: the weighted factors of pending jobs' priorities."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ...model.queue import PriorityFactors
from ...model.snapshot import SectionStatus

# No user's text is among these. The first character tells a row from text that has joined it.
_FORMAT = "|%i|%Y|%S|%A|%B|%F|%J|%P|%Q|%N|%T|%r"
_FIGURES = 10
_ROW = re.compile(
    rf"\|(?P<figures>(?:-?[0-9]{{1,20}}\|){{{_FIGURES}}})"
    r"(?P<tres>(?:[^|=,]+=[0-9]{1,20},?)*)\|(?P<partition>.+)"
)
# sprio prints this on standard output, and succeeds.
NO_JOBS = "Unable to find jobs matching user/id(s) specified"
# From Slurm 24.05.0 to 25.11.2, sprio says this of any list of several jobs, before any RPC.
REFUSED_LIST = "Invalid job id"


def command(raw_ids: Collection[int] | None) -> tuple[str, ...]:
    """Return the sprio command for these jobs, or with None for all that are pending."""
    argv = ("sprio", "--noheader", "--local", f"--format={_FORMAT}")
    if raw_ids is None:
        return argv
    return (*argv, "--jobs=" + ",".join(str(raw_id) for raw_id in sorted(raw_ids)))


# |12|1503|0|3|0|1000|0|500|0|0|cpu=12,gres/gpu=250|gpu
def parse_priorities(
    lines: Iterable[str], status: SectionStatus, raw_ids: Collection[int] | None = None
) -> list[PriorityFactors]:
    """Return a record for each of these jobs in each of its partitions. None stands for all jobs.

    A job that is held, waits for a dependency or may not begin yet has none. A job with several QOS
    has a row for each in a partition, of which the one with the highest priority is kept.
    """
    best: dict[tuple[int, str], PriorityFactors] = {}
    for line in lines:
        row = _ROW.fullmatch(line)
        if not row:
            if line.strip() not in ("", NO_JOBS):
                status.reject(line, "not a job's priority")
            continue
        status.rows += 1
        raw_id, _, _ = row["figures"].partition("|")
        if raw_ids is not None and int(raw_id) not in raw_ids:
            continue
        factors = _factors(row)
        key = (factors.raw_id, factors.partition)
        if key not in best or factors.priority > best[key].priority:
            best[key] = factors
    return list(best.values())


def is_row(line: str) -> bool:
    """Return whether a line of the answer is a job's factors."""
    return bool(_ROW.fullmatch(line))


def _factors(row: re.Match[str]) -> PriorityFactors:
    figures = [int(cell) for cell in row["figures"].split("|") if cell]
    raw_id, priority, site, age, association, fairshare, job_size, partition, qos, nice = figures
    tres = {}
    for item in row["tres"].split(","):
        name, _, weighted = item.partition("=")
        if name:
            tres[name] = int(weighted)
    return PriorityFactors(
        raw_id=raw_id,
        partition=row["partition"],
        priority=priority,
        site=site,
        age=age,
        association=association,
        fairshare=fairshare,
        job_size=job_size,
        partition_factor=partition,
        qos=qos,
        nice=nice,
        tres=tres,
    )
