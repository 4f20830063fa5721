"""The tables of jobs: why they wait, and whose they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...model.users import canonical_user
from ...tables import Cell, Column, Screen, Table, Values, largest_first, table_of
from .brief import Ranking
from .large_jobs import large_jobs

_JOB_COLUMNS = {
    ">CPUs": "cpus_running",
    ">GPUs": "gpus_running",
    ">running": "jobs_running",
    ">pending": "jobs_pending",
}


def queue(screen: Screen) -> Iterator[Table]:
    """Yield the very large jobs, the pending reasons, and the users who have jobs."""
    yield large_jobs(screen)
    reasons = [reason for reason in screen.values("slurm_pending") if reason["jobs"]]
    columns = {
        "Why jobs wait": "reason",
        "cause": "cause",
        ">jobs": "jobs",
        ">CPUs": "cpus",
        ">GPUs": "gpus",
    }
    yield Ranking(*table_of(largest_first(reasons, "jobs"), columns))
    yield _users(screen)


def _users(screen: Screen) -> Table:
    # A user has a factor for each association.
    factors = defaultdict(list)
    for association in screen.values("slurm_fairshare"):
        if "fairshare" in association:
            factors[association["user"]].append(association["fairshare"])
    columns: dict[str, Column] = {
        "Users": "user",
        **_JOB_COLUMNS,
        ">fair-share": lambda user: _range_of(factors[user["user"]]),
    }
    return Ranking(*table_of(_busiest(screen, "slurm_user"), columns))


def _range_of(factors: list[float]) -> Cell:
    """Return text such as `0.25-0.50`, or one figure if both ends are alike."""
    if not factors:
        return None
    lowest = f"{min(factors):.2f}"
    highest = f"{max(factors):.2f}"
    return lowest if lowest == highest else f"{lowest}-{highest}"


def _busiest(screen: Screen, measurement: str) -> list[Values]:
    """Return the points that have jobs, with those that hold the most CPUs first."""
    points = screen.values(measurement)
    with_jobs = [point for point in points if point["jobs_running"] or point["jobs_pending"]]
    return largest_first(with_jobs, "cpus_running", "jobs_pending")


def accounts(screen: Screen) -> Iterator[Table]:
    yield table_of(_busiest(screen, "slurm_account"), {"Accounts": "account", **_JOB_COLUMNS})


def unix_groups(screen: Screen) -> Iterator[Table]:
    yield table_of(_busiest(screen, "slurm_group"), {"Groups": "group", **_JOB_COLUMNS})


def ldap_values(screen: Screen) -> Iterator[Table]:
    yield table_of(_busiest(screen, "slurm_ldap"), {"LDAP": "value", **_JOB_COLUMNS})


def each_job(screen: Screen) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for job in screen.snapshot.job_details or ():
        user = canonical_user(job.user)
        rows.append([str(job.id), user, job.partition, job.state, job.cpus, job.name])
    yield Table(("Jobs", "user", "partition", "state", ">CPUs", "name"), rows)


def ended_jobs(screen: Screen) -> Iterator[Table]:
    by_state = screen.snapshot.health["ended_jobs"].ended_by_state
    yield Table(("Ended jobs", ">jobs"), list(by_state.items()))
