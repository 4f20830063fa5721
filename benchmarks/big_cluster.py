"""A real cluster of any size: two running and eight held jobs a node, and a user to five nodes."""

from __future__ import annotations

import contextlib
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.lab.cluster import Cluster, node
from tests.lab.daemon import wait_for

FIRST_UID = 20000
USERS_IN_ACCOUNT = 10
SHAPES_OF_A_USER = 5


@contextlib.contextmanager
def big_cluster(root: Any, database: Any, nodes: int, has_metrics: bool = False) -> Iterator[Any]:
    """Every tenth node has GPUs. Each node is in two partitions."""
    users = [f"bench{number}" for number in range(max(1, nodes // 5))]
    root.add_users({name: FIRST_UID + number for number, name in enumerate(users)})
    names = _node_names(nodes)
    layout = [
        *(node(name, 64, 256000, "Gres=gpu:a100:4" if name[0] == "g" else "") for name in names),
        f"PartitionName=cpu Nodes=c[0-{nodes - nodes // 10 - 1}] Default=YES MaxTime=INFINITE",
        f"PartitionName=gpu Nodes=g[0-{nodes // 10 - 1}] MaxTime=INFINITE",
        "PartitionName=all Nodes=ALL MaxTime=INFINITE",
    ]
    settings = {
        "MetricsType": "metrics/openmetrics" if has_metrics else None,
        "PriorityCalcPeriod": 5,
        "SlurmctldDebug": "error",
        "MessageTimeout": 100,
    }
    with Cluster(root, database, layout, "big", settings) as cluster:
        # The daemons have read a line for each node, which gives all the address of the one slurmd.
        # The commands need no addresses, so they get ranges, as a site writes them.
        rest = re.sub(r"(?m)^NodeName=.*\n", "", cluster.conf.read_text())
        shape = "CPUs=64 Sockets=2 CoresPerSocket=32 ThreadsPerCore=1 RealMemory=256000"
        cluster.conf.write_text(
            f"{rest}NodeName=c[0-{nodes - nodes // 10 - 1}] {shape}\n"
            f"NodeName=g[0-{nodes // 10 - 1}] {shape} Gres=gpu:a100:4\n"
        )
        _add_associations(cluster, users)
        _submit(cluster, "".join(_jobs(names, len(users))))
        yield cluster


def _node_names(nodes: int) -> list[str]:
    return [f"c{n}" for n in range(nodes - nodes // 10)] + [f"g{n}" for n in range(nodes // 10)]


def _add_associations(cluster: Any, users: list[str]) -> None:
    starts = range(0, len(users), USERS_IN_ACCOUNT)
    cluster.run(f"sacctmgr -i add account {','.join(f'lab{n}' for n in range(len(starts)))}")
    for number, start in enumerate(starts):
        members = ",".join(users[start : start + USERS_IN_ACCOUNT])
        cluster.run(f"sacctmgr -i add user {members} account=lab{number}")
    wait_for(lambda: f"|{users[-1]}|" in cluster.run("sshare -a -P"), "the associations", 300, 1)


def _jobs(names: list[str], users: int) -> Iterator[str]:
    chance = random.Random(1)
    for name, is_running in [(n, True) for n in names] * 2 + [(n, False) for n in names] * 8:
        user = chance.randrange(users)
        shape = user + chance.randrange(SHAPES_OF_A_USER)
        partition, gpus = ("gpu", 1 + shape % 2) if name[0] == "g" else ("cpu", 0)
        yield (
            f"{FIRST_UID + user} lab{user // USERS_IN_ACCOUNT} {partition}"
            f" {1 + shape % 24} {1024 * (1 + shape % 61)} {gpus} {name if is_running else '-'}\n"
        )


def _submit(cluster: Any, jobs: str) -> None:
    """Builds load.c on this machine, against the headers and library of the cluster's release."""
    system, program = cluster.root.path, cluster.folder / "load"
    (cluster.folder / "slurm").symlink_to(system / "usr/include/slurm")
    library = max((system / "usr/lib").rglob("libslurm.so.*"), key=lambda path: path.name)
    source = Path(__file__).with_name("load.c")
    build = ["cc", f"-I{cluster.folder}", "-o", program, source, library]
    subprocess.run([*build, "-Wl,--allow-shlib-undefined"], check=True, stderr=subprocess.PIPE)
    subprocess.run(
        cluster.root.command(program), input=jobs, text=True, env=cluster.env, check=True
    )
