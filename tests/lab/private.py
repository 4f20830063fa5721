"""A cluster under PrivateData, whose users this host knows too, so that their tokens have uids."""

import contextlib

from .cluster import Cluster, node
from .daemon import wait_for

ORDINARY, STRANGER, OPERATOR = "daemon", "bin", "sys"
UIDS = {ORDINARY: 1, STRANGER: 2, OPERATOR: 3}


@contextlib.contextmanager
def private_cluster(root, database):
    """ORDINARY runs a job of 2 CPUs, and STRANGER one of 4."""
    layout = [node("n1"), "PartitionName=p Nodes=n1 Default=YES"]
    with Cluster(root, database, layout, "private", {"PrivateData": "jobs,usage"}) as cluster:
        cluster.run("sacctmgr -i add account lab")
        cluster.run(f"sacctmgr -i add user {ORDINARY},{STRANGER} account=lab")
        cluster.run(f"sacctmgr -i add user {OPERATOR} account=lab adminlevel=operator")
        wait_for(lambda: OPERATOR in cluster.run("sshare -a -n"), "the associations")
        cluster.start_job(UIDS[ORDINARY], "-n2")
        cluster.start_job(UIDS[STRANGER], "-n4")
        yield cluster
