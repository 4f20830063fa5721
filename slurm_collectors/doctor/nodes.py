"""Checks of nodes: GRES that accounting does not track, hidden nodes, and stale figures."""

from __future__ import annotations

from collections.abc import Iterator

from ..collection.visibility import unlisted_nodes
from ..config.advice import nearest
from ..findings import Examination, Finding, ok, warning
from ..metrics.preemption import why_unknown
from ..metrics.view import View
from ..model.nodes import UNTYPED
from ..model.snapshot import Snapshot


def checks(examination: Examination) -> Iterator[Finding]:
    snapshot = examination.snapshot
    yield from _gpu_tracking(View(snapshot, examination.config))
    yield from _shared_gres_tracking(snapshot)
    yield from _hidden(snapshot)
    yield from _unknown_features(examination)
    yield from _preemption(snapshot)
    yield from _stale_local_node(examination)


def _shared_gres_tracking(snapshot: Snapshot) -> Iterator[Finding]:
    tracked = snapshot.settings.tres
    if tracked is None:
        return
    missing = [name for name in shared_gres(snapshot) if name not in tracked]
    if missing:
        yield _untracked(missing, "nothing records which jobs hold a part of a GPU")


def _unknown_features(examination: Examination) -> Iterator[Finding]:
    if not examination.snapshot.nodes:
        return
    features: set[str] = set()
    for node in examination.snapshot.nodes:
        features.update(node.features or ())
    for name in sorted(set(examination.config.features) - features):
        fix = nearest(name, features, "compare `sinfo -o %f`")
        yield warning("features", f"no node has {name}, so its capacity reads 0", fix)


def _preemption(snapshot: Snapshot) -> Iterator[Finding]:
    if not snapshot.settings.preempt_type or not snapshot.nodes:
        return
    cause = why_unknown(snapshot)
    if cause:
        yield warning("preemption", f"the preemptible capacity is absent: {cause}")


def _stale_local_node(examination: Examination) -> Iterator[Finding]:
    datasets = examination.snapshot.results
    is_refreshed = examination.is_chosen_host and Snapshot.nodes in datasets
    if Snapshot.local_node in datasets and not is_refreshed:
        yield warning(
            "local_node",
            "its allocated CPUs and memory date from the last time that anybody asked for all"
            " nodes, and this host never does",
            "make sure that another host collects `nodes`, at least as often",
        )


def _hidden(snapshot: Snapshot) -> Iterator[Finding]:
    status = snapshot.results.of(Snapshot.nodes).status
    missing = unlisted_nodes(snapshot.results)
    if missing and status.partial and not status.rejected:
        yield warning(
            "hidden nodes",
            f"Slurm does not list some nodes, so they are in no bucket: {missing}",
            "if they are powered-down cloud nodes, add cloud to PrivateData in slurm.conf, which"
            " shows them; if they are FUTURE nodes, which rest cannot tell, set `source: cli`",
        )


def _gpu_tracking(view: View) -> Iterator[Finding]:
    tres = view.snapshot.settings.tres
    kinds = sorted({gpus.type for node in view.nodes for gpus in node.gpus})
    if tres is None or not kinds:
        return
    wanted = ["gres/gpu", *(f"gres/gpu:{kind}" for kind in kinds if kind != UNTYPED)]
    missing = [name for name in wanted if name not in tres]
    if not missing:
        yield ok("GPUs", "every type is in AccountingStorageTRES")
        return
    if view.gpus_known:
        effect = "jobs' GPUs of an untracked type count under `any`"
    else:
        effect = "the GPUs of jobs, users and accounts are absent, as are GPU-hours"
    yield _untracked(missing, effect)


def _untracked(missing: list[str], effect: str) -> Finding:
    fix = f"add {','.join(missing)} to AccountingStorageTRES in slurm.conf and restart slurmctld"
    return warning("GPUs", f"AccountingStorageTRES lacks {', '.join(missing)}, so {effect}", fix)


def shared_gres(snapshot: Snapshot) -> list[str]:
    """Return the GRES that share a GPU: those of the nodes, or without nodes, of GresTypes."""
    if snapshot.nodes:
        kinds = set()
        for node in snapshot.nodes:
            for gpus in node.gpus:
                if gpus.shards_configured:
                    kinds.add("shard")
                if gpus.mps_configured:
                    kinds.add("mps")
    else:
        kinds = set(snapshot.settings.gres_types or ())
    return [f"gres/{kind}" for kind in ("shard", "mps") if kind in kinds]
