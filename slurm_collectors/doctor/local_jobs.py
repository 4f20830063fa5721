"""Checks of a compute node: Slurm's cgroup plugins and constraints, the Prolog, the GPU driver."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..findings import Examination, Finding, ok, warning
from ..model.local_jobs import LocalJobs
from ..sources.node.gpu_drivers import Card, ask_drivers, vendors_on
from ..sources.node.host import Host

_PLUGINS = {
    "ProctrackType=proctrack/cgroup": "a job's processes can leave its cgroup",
    "TaskPlugin=task/cgroup": "a job's cgroup does not show what it holds",
    "JobAcctGatherType=jobacct_gather/cgroup": "cgroup v1 counts no CPU time",
}
_CONSTRAINTS = {
    "ConstrainCores": "a job's CPUs are known only from the Prolog",
    "ConstrainRAMSpace": "the memory that a job holds is absent",
    "ConstrainDevices": "a job can use a GPU that another holds, and then neither is measured",
}


def checks(examination: Examination) -> Iterator[Finding]:
    local_jobs = examination.snapshot.local_jobs
    if not local_jobs:
        return
    for node in local_jobs.nodes:
        jobs = "1 job" if len(node.jobs) == 1 else f"{len(node.jobs):,} jobs"
        yield ok("cgroups", f"{node.name} has {jobs}, under cgroup v{local_jobs.cgroup_version}")
    yield from _settings(local_jobs)
    yield _prolog(local_jobs)
    if examination.is_live:
        yield from _driver(examination)


def _settings(local_jobs: LocalJobs) -> list[Finding]:
    """Return what slurm.conf and cgroup.conf keep a job's cgroup from showing."""
    settings = local_jobs.settings
    if settings.problem or settings.slurm is None:
        text = f"what jobs hold is not known: {settings.problem}"
        fix = "let this user read slurmd's slurm.conf and cgroup.conf, or set cli.slurm_conf"
        return [warning("cgroups", text, fix)]
    problems = list(_missing_plugins(local_jobs))
    prolog_flags = settings.slurm.get("prologflags", "").split(",")
    # X11 implies Contain.
    if "contain" not in prolog_flags and "x11" not in prolog_flags:
        text = "an allocation that runs no step here has no cgroup, so what it holds is not counted"
        problems.append(warning("cgroups", text, "add Contain to PrologFlags in slurm.conf"))
    problems += _missing_constraints(local_jobs)
    return problems or [ok("constraints", "a job's cgroup shows what it holds")]


def _missing_plugins(local_jobs: LocalJobs) -> Iterator[Finding]:
    for setting, effect in _PLUGINS.items():
        key, _, _ = setting.partition("=")
        if key == "JobAcctGatherType" and local_jobs.cgroup_version != 1:
            continue
        if not local_jobs.settings.uses_cgroups(key.lower()):
            yield warning("cgroups", effect, f"set {setting} in slurm.conf")


def _missing_constraints(local_jobs: LocalJobs) -> Iterator[Finding]:
    for key, effect in _CONSTRAINTS.items():
        if key == "ConstrainDevices" and not local_jobs.has_gpus:
            continue
        if not local_jobs.settings.constrains(key.lower()):
            fix = f"set {key}=yes in cgroup.conf, and let this user read that"
            yield warning("constraints", effect, fix)


def _prolog(local_jobs: LocalJobs) -> Finding:
    if not local_jobs.has_prolog:
        return warning(
            "Prolog",
            "it has not run since the boot, so accounts, partitions and held GPUs are not known",
            "install what `slurm-collectors setup prolog` prints, or run a job if you have",
        )
    jobs = []
    for node in local_jobs.nodes:
        jobs += node.jobs
    without_record = [job for job in jobs if not job.has_record]
    if without_record:
        text = f"{len(without_record):,} of {len(jobs):,} jobs have no record"
        return warning("Prolog", text, "none is needed if they began before it was installed")
    return ok("Prolog", "it records each job's account, partition and GPUs")


def _driver(examination: Examination) -> Iterator[Finding]:
    """Ask the GPU driver, which a collection does only while a job may hold a card."""
    config = examination.config
    host = Host(config.local_jobs.root)
    vendors = vendors_on(host)
    if not vendors:
        return
    answer = ask_drivers(host.root or "", vendors, 1, time.monotonic() + config.timeout / 2)
    for error in answer.errors:
        yield warning("GPU driver", error, "check that nvidia-smi or rocm-smi works for this user")
    if answer.cards:
        yield from _card_figures(answer.cards)


def _card_figures(cards: list[Card]) -> Iterator[Finding]:
    measured = len([card for card in cards if card.busy is not None])
    text = f"{measured} of {len(cards)} cards report their load"
    if measured == len(cards):
        yield ok("GPU driver", text)
    else:
        yield warning("GPU driver", text)
    without_watts = [card for card in cards if card.watts is None]
    if without_watts:
        example = "an MI250's second die or a sleeping AMD card"
        yield _lacking_figure(without_watts, len(cards), "power", "gpu_watts", example)
    without_memory = [card for card in cards if card.memory is None]
    if without_memory:
        field = "gpu_memory_used_bytes"
        example = "a GB10 or another card that shares the host's memory"
        yield _lacking_figure(without_memory, len(cards), "memory", field, example)


def _lacking_figure(cards: list[Card], total: int, what: str, field: str, example: str) -> Finding:
    """Name a figure that cards do not give. No setting mends it, so the section is not partial."""
    text = (
        f"{len(cards)} of {total} cards report no {what} ({cards[0].id} is one), so {field} is"
        " absent for a job that holds one, and in the sums with that job"
    )
    return warning("GPU driver", text, f"none is needed for {example}")
