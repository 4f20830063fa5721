"""Holds the points of another source against those of the commands."""

import contextlib
from fnmatch import fnmatchcase

from slurm_collectors import collect

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for

SECTIONS = ["nodes", "jobs", "fairshare", "scheduler", "licenses", "reservations", "node_detail"]
# These may go up and down again between two reads, so only their presence and type can agree.
FLEETING = (
    "slurm_collector.duration_seconds",
    "slurm_rpc*.time_mean_seconds",
    "slurm_scheduler.server_threads",
)


def values_of(points):
    return {
        (f"{point.measurement}.{field}", *point.tags.values()): value
        for point in points
        for field, value in point.fields.items()
    }


def is_any(key, patterns):
    return any(
        fnmatchcase(" ".join(key), pattern + end) for pattern in patterns for end in ("", " *")
    )


def differences(before, theirs, after, fleeting=FLEETING):
    """What in `theirs` is not as the commands gave it before or after, or between the two."""
    found = {}
    for key in {*before, *theirs, *after}:
        first, value, last = before.get(key), theirs.get(key), after.get(key)
        if type(value) not in (type(first), type(last)):
            found[key] = (first, value, last)
        elif value not in (first, last) and not is_any(key, fleeting):
            are_numbers = all(isinstance(each, (int, float)) for each in (first, last))
            if not (are_numbers and min(first, last) <= value <= max(first, last)):
                found[key] = (first, value, last)
    return found


def unexplained(found, forced):
    """The differences that are not listed, and the listed ones that are not there."""
    problems = {key: values for key, values in found.items() if not is_any(key, forced)}
    problems.update(
        (each, "agrees") for each in forced if not any(is_any(k, [each]) for k in found)
    )
    return problems


def assert_agreement(cluster, config, forced, sections=SECTIONS):
    """`config` has no commands to fall back on. `forced` has `measurement.field TAG` patterns."""
    config = {**config, "sections": sections}
    commands = {**config, **cluster.config, "source": "cli"}
    problems = {}

    def agree():
        nonlocal problems
        reads = [values_of(collect(each)) for each in (commands, config, commands)]
        assert len(reads[1]) > 10, reads[1]
        problems = unexplained(differences(*reads), forced)
        return not problems

    # The first read adds its own kinds of RPC to sdiag, and a scheduling cycle may come between.
    wait_for(agree, lambda: f"agreement: {sorted(problems.items(), key=str)[:12]}", 30, 0.5)


AWKWARD_LAYOUT = [
    node("plain"),
    node("kept", more="CoreSpecCount=2 MemSpecLimit=8000"),
    node("shut"),
    node("cards", more="Gres=gpu:4"),
    node("mixed", more="Gres=gpu:A100:2,gpu:t4:2"),
    node("later").replace("State=IDLE", "State=FUTURE"),
    "PartitionName=main Nodes=plain,kept,cards,mixed,later Default=YES",
    "PartitionName=closed Nodes=shut State=DOWN",
]
# 30 tasks, whose list is longer than the 64 bytes that libslurm keeps by default.
SCATTERED = ",".join(str(n * n) for n in range(10, 40))


@contextlib.contextmanager
def awkward_cluster(root, database):
    """What the reference cluster lacks. PrivateData binds every user but root."""
    settings = {"PrivateData": "jobs", "PriorityFlags": "NO_FAIR_TREE"}
    with Cluster(root, database, AWKWARD_LAYOUT, "awkward", settings) as cluster:
        cluster.start_job("user1", "-w plain -n2 -J paused")
        cluster.start_job("user1", "-w cards --gres=gpu:3 -J 'caf\udce9 \"x\": NaN,\t\\'")
        cluster.start_job("user2", "-w mixed --gres=gpu:t4:1")
        cluster.start_job("user2", "-w mixed --gres=gpu:A100:2")
        cluster.start_job(4321, "-w plain -n1 -J nameless")
        cluster.queue_job("user2", "-H -J ended")
        cluster.queue_job("user2", f"-H --array={SCATTERED}")
        cluster.queue_job("user3", "-H --gpus=2")
        cluster.queue_job("user3", "-p closed")
        cluster.run("scontrol suspend 1")
        cluster.run("scancel -n ended")
        cluster.run("scontrol update nodename=kept state=drain reason=d\udce9faut")
        yield cluster
