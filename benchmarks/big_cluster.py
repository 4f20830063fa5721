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
NODES_PER_USER = 5
USERS_PER_ACCOUNT = 10
# How many different requests one user's jobs make.
SHAPES_PER_USER = 5
RUNNING_PER_NODE = 2
HELD_PER_NODE = 8
GRES = "Gres=gpu:a100:4"


@contextlib.contextmanager
def big_cluster(root: Any, database: Any, nodes: int, has_metrics: bool = False) -> Iterator[Any]:
    """Run a cluster in which a tenth of the nodes have GPUs, and each node has two partitions."""
    users = [f"bench{number}" for number in range(max(1, nodes // NODES_PER_USER))]
    root.add_users({name: FIRST_UID + number for number, name in enumerate(users)})
    gpu_nodes = [f"g{number}" for number in range(nodes // 10)]
    cpu_nodes = [f"c{number}" for number in range(nodes - len(gpu_nodes))]
    gpu_range = f"g[0-{len(gpu_nodes) - 1}]"
    cpu_range = f"c[0-{len(cpu_nodes) - 1}]"
    layout = [
        *(node(name, 64, 256000, "") for name in cpu_nodes),
        *(node(name, 64, 256000, GRES) for name in gpu_nodes),
        f"PartitionName=cpu Nodes={cpu_range} Default=YES MaxTime=INFINITE",
        f"PartitionName=gpu Nodes={gpu_range} MaxTime=INFINITE",
        "PartitionName=all Nodes=ALL MaxTime=INFINITE",
    ]
    settings = {
        "MetricsType": "metrics/openmetrics" if has_metrics else None,
        "PriorityCalcPeriod": 5,
        "SlurmctldDebug": "error",
        "MessageTimeout": 100,
    }
    with Cluster(root, database, layout, "big", settings) as cluster:
        _list_nodes_as_ranges(cluster.conf, cpu_range, gpu_range)
        _add_associations(cluster, users)
        _submit(cluster, "".join(_job_lines(cpu_nodes + gpu_nodes, len(users))))
        yield cluster


def _list_nodes_as_ranges(slurm_conf: Path, cpu_range: str, gpu_range: str) -> None:
    """Rewrite slurm.conf's nodes as a site writes them, for the commands to read.

    The daemons have read a line for each node, which gives all the address of the one slurmd. The
    commands need no addresses.
    """
    other_lines = re.sub(r"(?m)^NodeName=.*\n", "", slurm_conf.read_text())
    hardware = "CPUs=64 Sockets=2 CoresPerSocket=32 ThreadsPerCore=1 RealMemory=256000"
    slurm_conf.write_text(
        f"{other_lines}NodeName={cpu_range} {hardware}\nNodeName={gpu_range} {hardware} {GRES}\n"
    )


def _add_associations(cluster: Any, users: list[str]) -> None:
    members_by_account: dict[str, list[str]] = {}
    for number, user in enumerate(users):
        members_by_account.setdefault(_account_of(number), []).append(user)
    cluster.run(f"sacctmgr -i add account {','.join(members_by_account)}")
    for account, members in members_by_account.items():
        cluster.run(f"sacctmgr -i add user {','.join(members)} account={account}")

    def slurmctld_knows_last_user() -> bool:
        return f"|{users[-1]}|" in cluster.run("sshare -a -P")

    wait_for(slurmctld_knows_last_user, "the associations", timeout=300, every=1)


def _account_of(user_number: int) -> str:
    return f"lab{user_number // USERS_PER_ACCOUNT}"


def _job_lines(node_names: list[str], user_count: int) -> Iterator[str]:
    """Yield load.c's input: the running jobs, and then the held ones. It is the same each time."""
    chance = random.Random(1)
    for job_on_node in range(RUNNING_PER_NODE + HELD_PER_NODE):
        is_running = job_on_node < RUNNING_PER_NODE
        for name in node_names:
            user = chance.randrange(user_count)
            shape = user + chance.randrange(SHAPES_PER_USER)
            cpus = 1 + shape % 24
            mebibytes = 1024 * (1 + shape % 61)
            partition = "cpu"
            gpus = 0
            if name.startswith("g"):
                partition = "gpu"
                gpus = 1 + shape % 2
            required_node = name if is_running else "-"
            yield (
                f"{FIRST_UID + user} {_account_of(user)} {partition}"
                f" {cpus} {mebibytes} {gpus} {required_node}\n"
            )


def _submit(cluster: Any, job_lines: str) -> None:
    """Build load.c against the headers and library of the cluster's release, and run it."""
    system = cluster.root.path
    program = cluster.folder / "load"
    (cluster.folder / "slurm").symlink_to(system / "usr/include/slurm")
    library = max((system / "usr/lib").rglob("libslurm.so.*"), key=lambda path: path.name)
    source = Path(__file__).with_name("load.c")
    build = ["cc", f"-I{cluster.folder}", "-o", program, source, library]
    subprocess.run([*build, "-Wl,--allow-shlib-undefined"], check=True, stderr=subprocess.PIPE)
    subprocess.run(
        cluster.root.command(program), input=job_lines, text=True, env=cluster.env, check=True
    )
