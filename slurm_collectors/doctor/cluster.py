"""Checks of the cluster: what could be read, and settings that silently spoil numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..caveats import hiding
from ..config import Config
from ..metrics.view import View
from ..model.nodes import UNTYPED
from ..model.snapshot import Snapshot
from ..sections import LOOKUPS, NEEDS
from .finding import Finding

OLDEST, NEWEST = "20.11", "26.05"
_REACH = {
    "cli": "check that `scontrol ping` and `squeue` work for this user, and set cli.bin_dir and"
    " cli.slurm_conf if they are not in the usual places",
    "rest": "check that slurmrestd and slurmctld are up, and the rest block of the config",
    "pyslurm": "check that slurmctld is up, and that pyslurm was built for this Slurm",
}


def sections(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    working = list(filter(snapshot.up, snapshot.health))
    from_slurm = [name for name in snapshot.health if name not in (*LOOKUPS, "usage")]
    if from_slurm and not set(from_slurm) & set(working):
        cause = snapshot.health[from_slurm[0]].error
        yield Finding("error", "controller", f"nothing can be read: {cause}", _REACH[config.source])
        return
    if from_slurm and working:
        yield Finding("ok", "controller", f"{snapshot.cluster} gave {', '.join(working)}")
    for name, reading in snapshot.health.items():
        if reading.unsupported:
            yield Finding("warning", name, reading.error, "take it out of sections")
        elif reading.error:
            fix = (
                _REACH[config.source]
                if name in from_slurm and "PrivateData" not in reading.error
                else ""
            )
            # doctor/usage.py judges the ledger, which may merely await its first sync.
            if name != "usage":
                yield Finding("warning" if working else "error", name, reading.error, fix)
        elif reading.rejected:
            fix = "report it, with the folder that `slurm-collectors record DIR --anonymize` makes"
            yield Finding("warning", name, f"{reading.rejected:,} rejected; {reading.partial}", fix)
        elif reading.partial and not reading.partial.startswith("PrivateData"):
            yield Finding("warning", name, f"is partial: {reading.partial}")


def settings(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    yield from _version(snapshot.settings.version)
    if snapshot.settings.accounting is False:
        yield Finding(
            "warning",
            "accounting",
            "there is no slurmdbd, so no fair-share, limits or usage",
            "set AccountingStorageType=accounting_storage/slurmdbd, or leave those sections out",
        )
    if snapshot.settings.memory_scheduled is False:
        yield Finding(
            "warning",
            "memory",
            "Slurm does not schedule it here, so it reads as free whatever jobs use",
            "watch os_memory_used_bytes, from node_detail or local_node, instead",
        )
    yield from _private_data(snapshot)
    yield from _gpu_tracking(View(snapshot, config))


def _version(version: str | None) -> Iterator[Finding]:
    release = re.match(r"\d\d\.\d\d", version or "")
    if release and OLDEST <= release[0] <= NEWEST:
        yield Finding("ok", "version", f"Slurm {version}")
    elif version:
        yield Finding(
            "warning",
            "version",
            f"Slurm {version} is outside the tested range, {OLDEST} to {NEWEST}",
            "compare `slurm-collectors show` with sinfo and squeue, and watch rows_rejected",
        )


def _private_data(snapshot: Snapshot) -> Iterator[Finding]:
    hidden = snapshot.settings.hidden
    spoiled = [
        section
        for section in snapshot.health
        if any(hiding(kind, snapshot.settings) for kind in NEEDS.get(section, ()))
    ]
    if spoiled:
        yield Finding(
            "warning",
            "PrivateData",
            f"{','.join(hidden)} hides other people's data from this user,"
            f" so these sections are partial or unreadable: {', '.join(spoiled)}",
            "collect as root or SlurmUser, or make this user an operator:"
            " sacctmgr modify user NAME set AdminLevel=Operator",
        )


def _gpu_tracking(view: View) -> Iterator[Finding]:
    tres = view.snapshot.settings.tres
    kinds = sorted({gpus.type for node in view.nodes for gpus in node.gpus})
    if tres is None or not kinds:
        return
    wanted = ["gres/gpu", *(f"gres/gpu:{kind}" for kind in kinds if kind != UNTYPED)]
    missing = [name for name in wanted if name not in tres]
    if not missing:
        yield Finding("ok", "GPUs", "every type is in AccountingStorageTRES")
        return
    if view.gpus_known:
        effect = "jobs' GPUs of an untracked type count under `any`"
    else:
        effect = "the GPUs of jobs, users and accounts are absent, as are GPU-hours"
    yield Finding(
        "warning",
        "GPUs",
        f"AccountingStorageTRES lacks {', '.join(missing)}, so {effect}",
        f"add {','.join(missing)} to AccountingStorageTRES in slurm.conf and restart slurmctld",
    )
