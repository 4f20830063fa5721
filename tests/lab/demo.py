"""The demo's cluster: the reference, with what the views of `show` need to have something to say.

That is time limits, limits that are enforced, a job behind another, and one that a limit blocks.
"""

import contextlib

from . import reference
from .daemon import wait_for
from .roots import ALL_RELEASES

RELEASE = "26.05"
SETTINGS = {"AccountingStorageEnforce": "limits", "PriorityWeightJobSize": 500}
LIMITS = [
    "qos high set MaxTRESPerUser=gres/gpu=4 MaxWall=3-0",
    "user user1 set MaxJobs=10 MaxSubmitJobs=100",
    "account physics set GrpTRESMins=cpu=600000",
]
# Slurm's reason for each. The first goes ahead of the reference's job 11 by its fair-share.
PENDING = [
    ("user4", "-p gpu --gres=gpu:a100:4 -n8 --mem=64G -t 12:00:00 -J train", "Resources"),
    ("user1", "-p gpu --gres=gpu:2 -n4 --mem=16G -q high -t 4:00:00 -J tune", "QOSMaxGRESPerUser"),
]
DEMO_PENDING_JOBS = reference.PENDING_JOBS + len(PENDING)


@contextlib.contextmanager
def demo_cluster(database):
    root = ALL_RELEASES[RELEASE]
    # Where limits are enforced, a reservation's user needs an association.
    trouble = [change.replace("users=user5", "users=user4") for change in reference.TROUBLE]
    # There, too, Slurm 26.05.5 takes a heterogeneous job's last component off what its user runs.
    # So the components are jobs of their own.
    *pending, (user, heterogeneous) = reference.PENDING
    pending += [(user, f"-H {component} -J held") for component in heterogeneous.split(" : ")]
    with reference.reference_cluster(root, database, "lab", SETTINGS, trouble, pending) as cluster:
        # The running jobs end beyond backfill's window of a day, so it plans no node.
        for state, limit in (("RUNNING", "2-0"), ("PENDING", "8:00:00")):
            for job in cluster.run(f"squeue -a -h -t {state} -o %A").split():
                cluster.run(f"scontrol update jobid={job} TimeLimit={limit}")
        for change in LIMITS:
            cluster.run(f"sacctmgr -i modify {change}")
        wait_for(lambda: "600000" in cluster.run("scontrol show assoc_mgr"), "the limits")
        for user, options, _ in PENDING:
            cluster.queue_job(user, options)
        reasons = ["Priority", *(reason for _, _, reason in PENDING)]
        squeue = "squeue -h -n wants4,train,tune -S i -o %r"
        wait_for(lambda: cluster.run(squeue).split() == reasons, "each job's reason", 120, 1)
        yield cluster
