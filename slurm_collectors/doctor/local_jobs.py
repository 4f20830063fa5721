"""Checks of a compute node: Slurm's cgroup plugins and constraints, the Prolog, the GPU driver."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..model.local_jobs import LocalJobs, NodeSettings
from ..sources.node.gpu_drivers import Card, ask_drivers, vendors_on
from ..sources.node.host import Host
from .finding import Examination, Finding, ok, warning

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
    found = examination.snapshot.local_jobs
    if not found:
        return
    for node in found.nodes:
        jobs = f"{len(node.jobs):,} job{'s' * (len(node.jobs) != 1)}"
        yield ok("cgroups", f"{node.name} has {jobs}, under cgroup v{found.cgroup_version}")
    yield from _settings(found.settings, found)
    yield _prolog(found)
    if examination.is_live:
        yield from _driver(examination)


def _settings(settings: NodeSettings, found: LocalJobs) -> Iterator[Finding]:
    if settings.problem or settings.slurm is None:
        text = f"what jobs hold is not known: {settings.problem}"
        fix = "let this user read slurmd's slurm.conf and cgroup.conf, or set cli.slurm_conf"
        yield warning("cgroups", text, fix)
        return
    problems = []
    for setting, effect in _PLUGINS.items():
        key = setting.partition("=")[0].lower()
        matters = key != "jobacctgathertype" or found.cgroup_version == 1
        if matters and not settings.uses_cgroups(key):
            problems.append(warning("cgroups", effect, f"set {setting} in slurm.conf"))
    # X11 implies it.
    if not {"contain", "x11"} & set(settings.slurm.get("prologflags", "").split(",")):
        text = "an allocation that runs no step here has no cgroup, so what it holds is not counted"
        problems.append(warning("cgroups", text, "add Contain to PrologFlags in slurm.conf"))
    for key, effect in _CONSTRAINTS.items():
        if not settings.constrains(key.lower()) and (found.has_gpus or key != "ConstrainDevices"):
            fix = f"set {key}=yes in cgroup.conf, and let this user read that"
            problems.append(warning("constraints", effect, fix))
    yield from problems or [ok("constraints", "a job's cgroup shows what it holds")]


def _prolog(found: LocalJobs) -> Finding:
    jobs = [job for node in found.nodes for job in node.jobs]
    lacking = sum(not job.has_record for job in jobs)
    if found.has_prolog and not lacking:
        return ok("Prolog", "it records each job's account, partition and GPUs")
    if found.has_prolog:
        text = f"{lacking:,} of {len(jobs):,} jobs have no record"
        return warning("Prolog", text, "none is needed if they began before it was installed")
    return warning(
        "Prolog",
        "it has not run since the boot, so accounts, partitions and held GPUs are not known",
        "install what `slurm-collectors setup prolog` prints, or run a job if you have",
    )


def _driver(examination: Examination) -> Iterator[Finding]:
    """A collection asks it only while a job may hold a card."""
    config = examination.config
    host = Host(config.local_jobs.root)
    if not (vendors := vendors_on(host)):
        return
    answer = ask_drivers(host.root or "", vendors, 1, time.monotonic() + config.timeout / 2)
    for error in answer.errors:
        yield warning("GPU driver", error, "check that nvidia-smi or rocm-smi works for this user")
    if answer.cards:
        yield from _card_figures(answer.cards)


def _card_figures(cards: list[Card]) -> Iterator[Finding]:
    measured = sum(card.busy is not None for card in cards)
    text = f"{measured} of {len(cards)} cards report their load"
    yield ok("GPU driver", text) if measured == len(cards) else warning("GPU driver", text)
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
    """No setting mends it, so the section is not partial, and only `doctor` tells."""
    text = (
        f"{len(cards)} of {total} cards report no {what} ({cards[0].id} is one), so {field} is"
        " absent for a job that holds one, and in the sums with that job"
    )
    return warning("GPU driver", text, f"none is needed for {example}")
