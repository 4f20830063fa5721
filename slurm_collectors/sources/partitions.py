"""A partition's policies, from the words that scontrol has for them."""

from __future__ import annotations

from collections.abc import Mapping

from ..model.nodes import Partition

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
    )
