"""Clusters whose policies keep jobs from what looks unused. Each node shows one case."""

import contextlib
import shutil
from typing import NamedTuple

from .cluster import Cluster, node

CPUS, MEMORY, GPUS = 8, 8000, 2
CLOSE = "scontrol update PartitionName={partition} State=DOWN"


class Case(NamedTuple):
    partitions: tuple = ("",)
    """The options of each partition of the node, which has them to itself."""
    jobs: tuple = ()
    """salloc's options for each job of user1 in the first partition."""
    then: str = ""
    """A command, in which {job} is the last job and {partition} the first partition."""


SHARED = {
    "idle": Case(),
    "mixed": Case(jobs=("-n2",)),
    "full": Case(jobs=("-n8",)),
    "nomemory": Case(jobs=(f"-n1 --mem={MEMORY}",)),
    "owned": Case(jobs=("-n1 --exclusive=user",)),
    "ownedbyrule": Case(("ExclusiveUser=YES",), ("-n1",)),
    "unowned": Case(("ExclusiveUser=YES",)),
    "labelled": Case(jobs=("-n1 --exclusive=mcs",)),
    "whole": Case(jobs=("-n1 --exclusive",)),
    "wholebyrule": Case(("OverSubscribe=EXCLUSIVE",), ("-n1",)),
    "wholeidle": Case(("OverSubscribe=EXCLUSIVE",)),
    "wholeleft": Case(("", "OverSubscribe=EXCLUSIVE"), ("-n1",), CLOSE),
    "userleft": Case(("", "ExclusiveUser=YES"), ("-n1",), CLOSE),
    "forced": Case(("OverSubscribe=FORCE:4",), ("-n8",)),
    "forcedonce": Case(("OverSubscribe=FORCE:1",), ("-n8",)),
    "forcedbeside": Case(("", "OverSubscribe=FORCE:4"), ("-n8",)),
    "optional": Case(("OverSubscribe=YES:4",), ("-n8",)),
    "optionalmixed": Case(("OverSubscribe=YES:4",), ("-n2 --oversubscribe",)),
    "suspended": Case(jobs=("-n8 --gres=gpu:1",), then="scontrol suspend {job}"),
    "suspendedwhole": Case(jobs=("-n1 --exclusive",), then="scontrol suspend {job}"),
    "suspendedowned": Case(jobs=("-n1 --exclusive=user",), then="scontrol suspend {job}"),
    "capped": Case(("MaxCPUsPerNode=4",), ("-n4",)),
    "undercap": Case(("MaxCPUsPerNode=4",), ("-n1",)),
    "twocaps": Case(("MaxCPUsPerNode=4", "MaxCPUsPerNode=2"), ("-n4",)),
    "socketcap": Case(("MaxCPUsPerSocket=2",), ("-n4",)),
    "wholecapped": Case(("MaxCPUsPerNode=4 OverSubscribe=EXCLUSIVE",)),
    "forcedcapped": Case(("MaxCPUsPerNode=4 OverSubscribe=FORCE:4",), ("-n4",)),
    "bysocket": Case(("SelectTypeParameters=CR_Socket_Memory",), ("-n1",)),
    "bycore": Case(("SelectTypeParameters=CR_Core",), (f"-n1 --mem={MEMORY}",)),
    "ownmemory": Case(("SelectTypeParameters=CR_Core_Memory",), (f"-n1 --mem={MEMORY}",)),
    "drain": Case(("State=DRAIN",)),
    "down": Case(("State=DOWN",)),
    "inactive": Case(("State=INACTIVE",)),
    "halfdown": Case(("State=DOWN", "")),
    "rootonly": Case(("RootOnly=YES",)),
    "byreservation": Case(("ReqResv=YES",)),
    "completing": Case(jobs=("-n1",), then="scancel {job}"),
    "halfcompleting": Case(jobs=("-n1", "-n1"), then="scancel {job}"),
}
# 20.11 stops one CPU short of MaxCPUsPerNode, and ignores it for whole nodes.
SINCE = {"socketcap": "23.02", "undercap": "22.05", "twocaps": "22.05", "wholecapped": "22.05"}
# For each way of scheduling: its settings, and the cases that it changes.
POLICIES = {
    "cores": ({}, list(SHARED)),
    "gang": ({"PreemptMode": "GANG"}, ["mixed", "full", "forced", "forcedonce", "suspended"]),
    "linear": (
        {"SelectType": "select/linear", "SelectTypeParameters": "CR_Memory"},
        ["idle", "mixed", "forced", "optional", "suspended", "completing"],
    ),
    "cpus": ({"SelectTypeParameters": "CR_CPU"}, ["mixed", "full", "nomemory"]),
    "sockets": ({"SelectTypeParameters": "CR_Socket"}, ["mixed", "nomemory", "ownmemory"]),
}
SETTINGS = {
    "MCSPlugin": "mcs/user",
    "MCSParameters": "ondemand,ondemandselect",
    "DefMemPerCPU": None,
    "DefMemPerNode": 100,
    "GresTypes": "gpu",
    "AccountingStorageTRES": "gres/gpu",
}


def cases_of(policy, release):
    return {name: SHARED[name] for name in POLICIES[policy][1] if release >= SINCE.get(name, "")}


def partitions_of(name):
    return [f"{name}{number}" for number in range(len(SHARED[name].partitions))]


@contextlib.contextmanager
def sharing_cluster(root, database, policy, cases):
    layout = [node("plain"), *(node(name, CPUS, MEMORY, f"Gres=gpu:k80:{GPUS}") for name in cases)]
    for name, case in cases.items():
        for partition, options in zip(partitions_of(name), case.partitions):
            layout.append(f"PartitionName={partition} Nodes={name} {options}")
    with _endless_epilog(root) as epilog:
        settings = {**SETTINGS, **POLICIES[policy][0], "Epilog": epilog}
        with Cluster(root, database, layout, "sharing", settings) as cluster:
            for name, case in cases.items():
                _stage(cluster, name, case)
            yield cluster


def _stage(cluster, name, case):
    partition = partitions_of(name)[0]
    for options in case.jobs:
        cluster.start_job("user1", f"-p {partition} {options}")
    if case.then:
        job = cluster.run(f"squeue -h -w {name} -o %i").split()[-1]
        cluster.run(case.then.format(job=job, partition=partition))


@contextlib.contextmanager
def _endless_epilog(root):
    """Keeps a node completing. It ends once its file is gone."""
    folder = root.new_folder("epilog")
    script = folder / "epilog"
    script.write_text(f"#!/bin/sh\nwhile [ -e {script} ]; do /bin/sleep 1; done\n")
    script.chmod(0o755)
    try:
        yield script
    finally:
        shutil.rmtree(folder)
