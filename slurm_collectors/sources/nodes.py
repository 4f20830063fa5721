"""Slurm's words for a node's state, a partition's policies and preemption, for every source."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

from .. import hostlists
from ..model.nodes import PREEMPT_OFF, PREEMPT_UNKNOWN, Partition

# A sign after the first word stands for a flag. From 21.08, scontrol spells the flags out.
_SIGNS = {
    "*": "NOT_RESPONDING",
    "$": "MAINTENANCE",
    "@": "REBOOT_REQUESTED",
    "^": "REBOOT_ISSUED",
    "#": "POWERING_UP",
    "%": "POWERING_DOWN",
    "~": "POWERED_DOWN",
    "!": "POWER_DOWN",
    "-": "PLANNED",
}
# 20.11 folds a base state and a flag into one word. Only sinfo uses the last five.
_FOLDED = {
    "RESERVED": ("IDLE", "RESERVED"),
    "MAINT": ("IDLE", "MAINTENANCE"),
    "REBOOT": ("DOWN", "REBOOT_ISSUED"),
    "PERFCTRS": ("IDLE", "PERFCTRS"),
    "COMPLETING": ("IDLE", "COMPLETING"),
    "DRAINING": ("MIXED", "DRAIN"),
    "DRAINED": ("IDLE", "DRAIN"),
    "FAILING": ("ALLOCATED", "FAIL"),
    "FAIL": ("IDLE", "FAIL"),
}
# 20.11's flags under their later names. The empty one is the end of sinfo's `ALLOCATED+`.
_RENAMED = {"POWER": "POWERED_DOWN", "": "COMPLETING"}


# MIXED+DRAIN, idle~ or DRAINING*
@lru_cache(maxsize=1024)
def split_state(text: str) -> tuple[str, frozenset[str]]:
    """Return a node's base state and its flags, as scontrol spells them from 21.08."""
    first, *spelled_flags = text.upper().split("+")
    word = first.rstrip("".join(_SIGNS))
    signs = first.removeprefix(word)

    base = word
    flags = []
    if word in _FOLDED:
        base, folded_flag = _FOLDED[word]
        flags.append(folded_flag)
    flags += [_SIGNS[sign] for sign in signs]
    flags += [_RENAMED.get(flag, flag) for flag in spelled_flags]
    return base, frozenset(flags)


# Every policy that is read. No value holds a name, so anonymizing keeps them all.
POLICY_KEYS = (
    "ExclusiveUser",
    "Exclusive",
    "MaxCPUsPerNode",
    "MaxCPUsPerSocket",
    "RootOnly",
    "ReqResv",
    "OverSubscribe",
    "TotalNodes",
    "SelectTypeParameters",
    "PriorityTier",
    "PreemptMode",
    "MaxTime",
    "MinNodes",
    "MaxNodes",
)
_YES = ("YES", "TRUE")


# {"OverSubscribe": "FORCE:2", "RootOnly": "NO", "MaxCPUsPerNode": "UNLIMITED", "TotalNodes": "7"}
def repeats_in(hostlist: str) -> int:
    """Return how many names are repeats. Before Slurm 22.05, TotalNodes counts each of them."""
    try:
        names = hostlists.expand(hostlist, keep_duplicates=True)
    except ValueError:
        return 0
    return len(names) - len(set(names))


def partition_from(
    name: str, state: str, policies: Mapping[str, object], qos: str | None = None
) -> Partition:
    """Return a partition, from its policies under scontrol's names.

    A policy that is missing or None has Slurm's default. True stands for YES.
    """
    words = {key: str(policies.get(key, "")).upper() for key in POLICY_KEYS}
    oversubscribe, _, jobs_per_cpu = words["OverSubscribe"].partition(":")
    # 26.05 says with Exclusive what OverSubscribe and ExclusiveUser said before.
    exclusive = words["Exclusive"]
    return Partition(
        name,
        up=state.upper() == "UP",
        restricted=words["RootOnly"] in _YES or words["ReqResv"] in _YES,
        whole_nodes=oversubscribe == "EXCLUSIVE" or exclusive in ("NODE", "TOPO"),
        one_user=words["ExclusiveUser"] in _YES or exclusive == "USER",
        oversubscribed=oversubscribe == "FORCE" and jobs_per_cpu != "1",
        max_cpus_per_node=_number_or_none(words["MaxCPUsPerNode"]),
        max_cpus_per_socket=_number_or_none(words["MaxCPUsPerSocket"]),
        schedules_memory="MEMORY" in words["SelectTypeParameters"],
        nodes=_number_or_none(words["TotalNodes"]),
        priority_tier=_number_or_none(words["PriorityTier"]),
        preempt_mode=str(policies.get("PreemptMode") or "").lower(),
        min_nodes=_number_or_none(words["MinNodes"]),
        max_nodes=_number_or_none(words["MaxNodes"]),
        qos=(qos or "").lower(),
    )


def _number_or_none(word: str) -> int | None:
    """Return None for a word such as UNLIMITED, and for Slurm's ten-digit INFINITE and NO_VAL."""
    if word.isdecimal() and len(word) < 10:
        return int(word)
    return None


_ACTIONS = frozenset(("cancel", "requeue", "suspend"))
# How sacctmgr and slurmrestd spell a QOS's PreemptMode where the cluster's applies.
_CLUSTERS_MODE = frozenset(("cluster", "disabled"))


# ("high", ["low", "scavenge"], "cluster")
def preemptible_qos(
    rows: Iterable[tuple[str, Iterable[str], str]], shows_within: bool = True
) -> dict[str, str]:
    """Return what preemption does to the jobs of each QOS, as `Snapshot.preemptible_qos` has it.

    A row is a QOS's name, those that it may preempt, and its own PreemptMode. `shows_within`
    is whether the source would have WITHIN in that mode.
    """
    actions: dict[str, str] = {}
    preemptible: set[str] = set()
    for name, preempts, mode in rows:
        words = set(mode.lower().split(","))
        preemptible.update(preempts)
        if "within" in words:
            preemptible.add(name)
        if words & _ACTIONS:
            actions[name] = ",".join(sorted(words & _ACTIONS))
        elif words & _CLUSTERS_MODE:
            actions[name] = ""
        else:
            # A mode such as WITHIN alone replaces the cluster's, and names no way to stop a job.
            actions[name] = PREEMPT_OFF
    by_qos = {}
    for name, action in actions.items():
        if name in preemptible or action == PREEMPT_OFF:
            by_qos[name.lower()] = action
        elif action and not shows_within:
            by_qos[name.lower()] = PREEMPT_UNKNOWN
    return by_qos
