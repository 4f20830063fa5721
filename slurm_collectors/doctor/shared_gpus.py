"""Checks of shards and MPS, with which a job holds a part of a GPU and no GPU."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.snapshot import Snapshot
from .finding import Finding


def charging(snapshot: Snapshot) -> Iterator[Finding]:
    if shared := _kinds(snapshot):
        text = (
            f"jobs on {' or '.join(shared)} are charged no GPU-hours,"
            " since Slurm allocates them no GPU"
        )
        yield Finding("warning", "usage", text, "bill them from sacct's AllocTRES, if at all")


def tracking(snapshot: Snapshot) -> Iterator[Finding]:
    tracked = snapshot.settings.tres
    missing = [name for name in _kinds(snapshot) if name not in (tracked or ())]
    if missing and tracked is not None:
        yield Finding(
            "warning",
            "GPUs",
            f"AccountingStorageTRES lacks {', '.join(missing)},"
            " so nothing records which jobs hold a part of a GPU",
            f"add {','.join(missing)} to AccountingStorageTRES in slurm.conf and restart slurmctld",
        )


def _kinds(snapshot: Snapshot) -> list[str]:
    """Those that some node has, or if the nodes were not read, those in GresTypes."""
    if not snapshot.nodes:
        named = snapshot.settings.gres_types or ()
        return [f"gres/{kind}" for kind in ("shard", "mps") if kind in named]
    cards = [gpus for node in snapshot.nodes for gpus in node.gpus]
    shards = ["gres/shard"] * any(gpus.shards_configured for gpus in cards)
    return shards + ["gres/mps"] * any(gpus.mps_configured for gpus in cards)
