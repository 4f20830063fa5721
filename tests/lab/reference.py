"""The reference cluster: twelve nodes and awkward but ordinary work."""

import contextlib

from .cluster import Cluster, node
from .daemon import wait_for
from .roots import BULLSEYE

LAYOUT = [
    *(node(f"c0{n}") for n in range(1, 9)),
    *(node(f"a{n}", 64, 512000, "Gres=gpu:a100:4") for n in range(1, 4)),
    node("h1", 64, 1024000, "Gres=gpu:h100:2,gpu:1g.10gb:7"),
    "PartitionName=cpu Nodes=c[01-07] Default=YES MaxTime=INFINITE",
    "PartitionName=gpu Nodes=a[1-3],h1 MaxTime=INFINITE",
    "PartitionName=all Nodes=ALL MaxTime=INFINITE",
    "PartitionName=secret Nodes=c08 Hidden=YES MaxTime=INFINITE",
    "PartitionName=empty MaxTime=INFINITE",
]
ACCOUNTING = [
    "qos high",
    "account science fairshare=60",
    "account physics parent=science fairshare=30",
    "account bio.lab parent=science fairshare=parent",
    "account arts fairshare=40 grptres=cpu=100",
    "user user1 account=physics fairshare=5 qos=normal,high",
    "user user2 account=physics fairshare=parent",
    "user user3 account=bio.lab",
    "user user4 account=arts partition=cpu",
    "user user4 account=arts partition=gpu fairshare=3",
]
RUNNING = [
    ("user1", "-p cpu -w c01 -n32 --mem=64G -J full"),
    ("user2", "-p all -w c02 -n8 --mem-per-cpu=1500 -J 'a|b, \"c\"'"),
    ("user3", "-p cpu -w c[03-04] -N2 --ntasks-per-node=4 --mem=10G -L matlab:3 -J multi"),
    ("user1", "-p gpu -w a1 --gres=gpu:a100:3 -n8 --mem=100G -q high -J typed"),
    ("user3", "-p gpu -w a2 --gres=gpu:1 -n64 --mem=8G -J strands"),
    ("user4", "-p gpu -w a3 --gres=gpu:1 -n4 --mem=16G -J draining"),
    ("user2", "-p gpu -w h1 --gres=gpu:1g.10gb:2 -n2 --mem=1536M -J mig"),
    (None, "-p secret -n1 --mem=1G -J hidden"),
]
TROUBLE = [
    'update nodename=a3 state=drain reason="won\'t boot | see ticket, 12"',
    "update nodename=c05 state=drain reason=disk",
    "update nodename=c06 state=down reason=psu",
    "create reservation reservationname=course nodes=c07 starttime=now duration=infinite"
    " users=user5",
]
PENDING = [
    ("user1", "-p cpu -H --array=1-99:2%5 -n2 --mem=1G -J array"),
    ("user2", "-p cpu,all -w c01 -n4 --mem=2G -J twoparts"),
    ("user3", "-p gpu --gres=gpu:a100:4 -n1 --mem=4G -J wants4"),
    ("user3", "-p cpu -d afterok:2 -n1 --mem=1G -J dep"),
    ("user1", "-p cpu --begin=now+30days -n1 --mem=1G -J later"),
    ("user2", "-p cpu -w c06 -n1 --mem=1G -J downnode"),
    ("user1", "-H -p cpu -n8 --mem=1G : -p gpu --gres=gpu:2 -n1 --mem=1G"),
]
# The array is 50 of them, and the heterogeneous job two.
PENDING_JOBS = 57


@contextlib.contextmanager
def reference_cluster(root, database, name="lab", settings=None, trouble=TROUBLE, pending=PENDING):
    with Cluster(root, database, LAYOUT, name, settings) as cluster:
        for entity in ACCOUNTING:
            cluster.run(f"sacctmgr -i add {entity}")
        wait_for(lambda: cluster.run("sshare -a -n").count("user4") == 2, "the associations")
        for user, options in RUNNING:
            if root == BULLSEYE:
                # For GPUs with no device files, 20.11 leaves an untyped request out of GresUsed.
                options = options.replace("=gpu:1 ", "=gpu:a100:1 ")
            cluster.start_job(user, options)
        for change in trouble:
            cluster.run(f"scontrol {change}")
        for user, options in pending:
            cluster.queue_job(user, options)
        wait_for(lambda: "RESERVED" in cluster.run("scontrol show node c07"), "the reservation")
        wait_for(lambda: _settled(cluster), "the scheduler to give each job its reason", 90, 0.5)
        yield cluster


def _settled(cluster):
    return "None" not in cluster.run(
        "squeue -a -h -t PD -n twoparts,wants4,dep,later,downnode -o %r"
    )
