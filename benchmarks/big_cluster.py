"""A real cluster of any size: ten jobs to a node, of which two run, and a user to five nodes."""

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
PENDING_PER_NODE = 8
# Percent of the pending records. An array's record stands for up to MAX_ARRAY_TASKS jobs. For each
# one, squeue searches the whole queue. With more of them, its time would hide ours.
PENDING_MIX = {"eligible": 69.75, "dependent": 20, "held": 10, "array": 0.25}
MAX_ARRAY_TASKS = 1000
# Given to the accounts in turn. An account runs 100 jobs on average, with 1,250 CPUs.
JOB_LIMIT = "GrpJobs=1"
ACCOUNT_LIMITS = (JOB_LIMIT, "GrpTRES=cpu=100", "GrpTRESMins=cpu=100000000", None, None)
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
        "AccountingStorageEnforce": "limits",
        "PriorityWeightAge": 1000,
        "PriorityWeightJobSize": 1000,
        # Backfill would keep a core busy beside what is measured. The main scheduler still gives
        # every pending job its reason.
        "SchedulerType": "sched/builtin",
        "SchedulerParameters": "defer_batch,batch_sched_delay=60,max_sched_time=40",
    }
    with Cluster(root, database, layout, "big", settings) as cluster:
        _list_nodes_as_ranges(cluster.conf, cpu_range, gpu_range)
        _add_associations(cluster, users)
        load = _build_load(cluster)
        chance = random.Random(1)
        node_names = cpu_nodes + gpu_nodes
        _submit(cluster, load, _running_jobs(chance, node_names, len(users)))
        _set_limits(cluster, len(users))
        _submit(cluster, load, _pending_jobs(chance, node_names, len(users)))
        wait_for(lambda: _was_scheduled(cluster), "a scheduling pass", timeout=900, every=10)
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


def _limit_of(user_number: int) -> str | None:
    account_number = user_number // USERS_PER_ACCOUNT
    return ACCOUNT_LIMITS[account_number % len(ACCOUNT_LIMITS)]


def _set_limits(cluster: Any, user_count: int) -> None:
    accounts = [_account_of(number) for number in range(0, user_count, USERS_PER_ACCOUNT)]
    for position, limit in enumerate(ACCOUNT_LIMITS):
        chosen = accounts[position :: len(ACCOUNT_LIMITS)]
        if limit and chosen:
            cluster.run(f"sacctmgr -i modify account {','.join(chosen)} set {limit}")


def _was_scheduled(cluster: Any) -> bool:
    """Return whether a full pass has replaced the reason that the jobs got when submitted."""
    reasons: list[str] = cluster.run("squeue -h -t PENDING -O Reason").split()
    return reasons.count("Resources") < len(reasons) / 100


def _running_jobs(chance: random.Random, node_names: list[str], user_count: int) -> Iterator[str]:
    """Yield load.c's line for each job that is to run."""
    for _ in range(RUNNING_PER_NODE):
        for name in node_names:
            yield f"{_request(chance, name, user_count, is_pending=False)} running {name}\n"


def _pending_jobs(chance: random.Random, node_names: list[str], user_count: int) -> Iterator[str]:
    """Yield load.c's line for each job that is to wait. The running jobs have the first ids."""
    running_count = RUNNING_PER_NODE * len(node_names)
    for _ in range(PENDING_PER_NODE):
        for name in node_names:
            (kind,) = chance.choices(list(PENDING_MIX), weights=list(PENDING_MIX.values()))
            detail = "-"
            if kind == "array":
                detail = f"1-{chance.randint(2, MAX_ARRAY_TASKS)}"
            elif kind == "dependent":
                detail = f"afterok:{chance.randint(1, running_count)}"
            yield f"{_request(chance, name, user_count, is_pending=True)} {kind} {detail}\n"


def _request(chance: random.Random, node_name: str, user_count: int, is_pending: bool) -> str:
    """Return a user's request for a node like this one: uid account partition cpus MiB gpus."""
    user = chance.randrange(user_count)
    shape = user + chance.randrange(SHAPES_PER_USER)
    cpus = 1 + shape % 24
    mebibytes = 1024 * (1 + shape % 61)
    partition = "cpu"
    gpus = 0
    if node_name.startswith("g"):
        partition = "gpu"
        gpus = 1 + shape % 2
    if is_pending and _limit_of(user) == JOB_LIMIT:
        # Behind a job that waits for nodes, the scheduler says Priority and looks at no limit.
        partition = "all"
    return f"{FIRST_UID + user} {_account_of(user)} {partition} {cpus} {mebibytes} {gpus}"


def _build_load(cluster: Any) -> Path:
    """Build load.c against the headers and library of the cluster's release."""
    system = cluster.root.path
    program = cluster.folder / "load"
    (cluster.folder / "slurm").symlink_to(system / "usr/include/slurm")
    library = max((system / "usr/lib").rglob("libslurm.so.*"), key=lambda path: path.name)
    source = Path(__file__).with_name("load.c")
    build = ["cc", f"-I{cluster.folder}", "-o", program, source, library]
    subprocess.run([*build, "-Wl,--allow-shlib-undefined"], check=True, stderr=subprocess.PIPE)
    return Path(program)


def _submit(cluster: Any, load: Path, job_lines: Iterator[str]) -> None:
    command = cluster.root.command(load)
    subprocess.run(command, input="".join(job_lines), text=True, env=cluster.env, check=True)
