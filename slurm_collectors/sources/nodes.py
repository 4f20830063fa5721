"""Slurm's words for a node's state, such as `MIXED+DRAIN`, and for a partition's policies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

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


@lru_cache(maxsize=1024)
def split_state(text: str) -> tuple[str, frozenset[str]]:
    """The base state and the flags, as scontrol spells them from 21.08."""
    first, *flags = text.upper().split("+")
    word = first.rstrip("".join(_SIGNS))
    base, *folded = _FOLDED.get(word, (word,))
    signs = (_SIGNS[sign] for sign in first[len(word) :])
    return base, frozenset((*folded, *signs, *(_RENAMED.get(flag, flag) for flag in flags)))


# Every key that `partition_from` reads. None holds a name.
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
)


def partition_from(name: str, state: str, policies: Mapping[str, object]) -> Partition:
    """A policy that is missing or None has Slurm's default. True stands for YES."""
    words = {key: str(policies.get(key, "")).upper() for key in POLICY_KEYS}
    chosen = {key for key, word in words.items() if word in ("YES", "TRUE")}
    numbers = {key: int(word) for key, word in words.items() if word.isdecimal() and len(word) < 10}
    sharing, _, jobs = words["OverSubscribe"].partition(":")
    return Partition(
        name,
        state.upper() == "UP",
        restricted=bool(chosen & {"RootOnly", "ReqResv"}),
        # 26.05 says with Exclusive what OverSubscribe and ExclusiveUser said before.
        whole_nodes=sharing == "EXCLUSIVE" or words["Exclusive"] in ("NODE", "TOPO"),
        one_user="ExclusiveUser" in chosen or words["Exclusive"] == "USER",
        oversubscribed=sharing == "FORCE" and jobs != "1",
        max_cpus_per_node=numbers.get("MaxCPUsPerNode"),
        max_cpus_per_socket=numbers.get("MaxCPUsPerSocket"),
        schedules_memory="MEMORY" in words["SelectTypeParameters"],
        nodes=numbers.get("TotalNodes"),
        priority_tier=numbers.get("PriorityTier"),
        preempt_mode=str(policies.get("PreemptMode") or "").lower(),
    )


_ACTIONS = frozenset(("cancel", "requeue", "suspend"))
# How sacctmgr and slurmrestd spell a QOS's PreemptMode where the cluster's applies.
_CLUSTERS_MODE = frozenset(("cluster", "disabled"))


def preemptible_qos(
    rows: Iterable[tuple[str, Iterable[str], str]], shows_within: bool = True
) -> dict[str, str]:
    """Return what preemption does to the jobs of each QOS, as `Snapshot.preemptible_qos` has it.

    A row is a QOS's name, those that it may preempt, and its own PreemptMode. `shows_within`
    is whether the source would have WITHIN in that mode.
    """
    actions: dict[str, str] = {}
    victims: set[str] = set()
    for name, preempts, mode in rows:
        words = set(mode.lower().split(","))
        victims.update(preempts)
        if "within" in words:
            victims.add(name)
        if words & _ACTIONS:
            actions[name] = ",".join(sorted(words & _ACTIONS))
        elif words & _CLUSTERS_MODE:
            actions[name] = ""
        else:
            # A mode such as WITHIN alone replaces the cluster's, and names no way to stop a job.
            actions[name] = PREEMPT_OFF
    by_qos = {}
    for name, action in actions.items():
        if name in victims or action == PREEMPT_OFF:
            by_qos[name.lower()] = action
        elif action and not shows_within:
            by_qos[name.lower()] = PREEMPT_UNKNOWN
    return by_qos
