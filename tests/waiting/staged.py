"""A real cluster on which a job waits for each cause, and no two causes touch each other.

A job that a test lets start is a waiting `salloc`, since no node here can launch a batch job.
"""

import contextlib
import shlex

from ..lab.cluster import USERS, Cluster, node
from ..lab.daemon import Daemon, wait_for

PATIENCE = 300
LAYOUT = [
    node("w1", cpus=64),
    node("a1", cpus=8),
    node("b1", cpus=8),
    node("s[1-4]", cpus=8, memory=16384),
    node("g[1-2]", cpus=8, more="Gres=gpu:a100:4"),
    node("m1", cpus=8),
    node("r[1-2]", cpus=8),
    "PartitionName=DEFAULT PriorityJobFactor=0",
    "PartitionName=lower Nodes=m1",
    "PartitionName=upper Nodes=m1 PriorityJobFactor=1 PriorityTier=2",
    "PartitionName=wide Nodes=w1 Default=YES",
    "PartitionName=full Nodes=a1",
    "PartitionName=turn Nodes=b1",
    "PartitionName=small Nodes=s[1-4]",
    "PartitionName=repair Nodes=r[1-2]",
    "PartitionName=gpu Nodes=g[1-2]",
]
SETTINGS = {
    "AccountingStorageEnforce": "safe,qos",
    # Ended jobs stay, however long the tests take.
    "MinJobAge": 86400,
    "PriorityWeightFairshare": 0,
    "PriorityWeightPartition": 100,
    "PriorityWeightQOS": 1000,
    "SchedulerParameters": "sched_interval=1,bf_interval=1,batch_sched_delay=0",
}
ACCOUNTING = (
    "add qos high priority=10",
    "add qos capped MaxTRESPerUser=cpu=5",
    "add account lab,fewjobs",
    "add account fewcpus GrpTRES=cpu=7",
    "add account fewminutes GrpTRESMins=cpu=100",
    "add user user1,user2,user3,user4 account=lab qos=normal,high,capped defaultqos=normal",
    "add user user4 account=fewjobs MaxJobs=1",
    "add user user4 account=fewcpus,fewminutes",
)
# Markup, an escape, an emoji's code, a forged line, a right-to-left override and a stray byte.
HOSTILE_NAME = "[bold]\x1b[2J:cat:\nJob 1: RUNNING \u202e\udcff"
# By the job's name.
REASONS = {
    "resources": "Resources",
    "priority": "Priority",
    "dependency": "Dependency",
    "maxjobs": "AssocMaxJobsLimit",
    "peruser": "QOSMaxCpuPerUserLimit",
    "grptres": "AssocGrpCpuLimit",
    "grpmins": "AssocGrpCPUMinutesLimit",
    "head": "Resources",
    "first": "Resources",
    "last": "Priority",
    "gpus": "Resources",
    "licensed": "Licenses",
    "toolong": "AssocGrpCPUMinutesLimit",
    "chained": "Dependency",
    "later": "BeginTime",
    "overlaps": "ReqNodeNotAvail",
}


class WaitingCluster(Cluster):
    def wait_in_salloc(self, user, name, options):
        uid = USERS[user]
        become = ["chroot", f"--userspec=+{uid}:+{uid}", "--groups=", "/"]
        argv = [*become, "salloc", "--no-shell", "-J", name, *shlex.split(options)]
        salloc = Daemon(self.root.command(*argv), self.folder / f"{name}.log", env=self.env)
        self.daemons[f"salloc {name}"] = salloc.start()
        wait_for(lambda: self.id_of(name), lambda: f"the job {name}: {salloc.output()}", PATIENCE)

    def id_of(self, name):
        """The id of the first row with this name, as squeue prints it."""
        return self.field(name, "%i")

    def field(self, name, form):
        argv = ["squeue", "-h", "--states=all", "--sort=i", "-n", name, "-o", form]
        return self.run(argv, env={"SLURM_TIME_FORMAT": "%s"}).partition("\n")[0]

    def has_reasons(self):
        rows = self.run("squeue -h -t PD -o '%j %r'").splitlines()
        # ReqNodeNotAvail goes on after a comma.
        found = {row.partition(",")[0] for row in rows}
        return {f"{name} {reason}" for name, reason in REASONS.items()} <= found


@contextlib.contextmanager
def waiting_cluster(root, database):
    with WaitingCluster(root, database, LAYOUT, "waiting", SETTINGS) as cluster:
        for command in ACCOUNTING:
            cluster.run(f"sacctmgr -i {command}")
        wait_for(lambda: cluster.run("sshare -n -u user4").count("user4") == 4, "the associations")
        _stage_causes(cluster)
        _stage_a_queue(cluster)
        _stage_two_partitions(cluster)
        _stage_maintenance(cluster)
        _stage_other_jobs(cluster)
        wait_for(cluster.has_reasons, lambda: cluster.run("squeue -o '%i %j %T %r'"), PATIENCE)
        yield cluster


def _stage_causes(cluster):
    cluster.start_job("user1", "-J fills -p full -n6 -t 600")
    cluster.wait_in_salloc("user2", "resources", "-p full -n4 -t 60")

    # Two CPUs are free, but the job would keep the head of the queue from them.
    cluster.start_job("user1", "-p turn -n6 -t 600")
    cluster.queue_job("user2", "-J head -p turn -n8 -t 600 --qos=high")
    cluster.wait_in_salloc("user3", "priority", "-p turn -n2 -t 6000")

    # With no time limit it would get one of a year, if it is the backfill scheduler that starts it.
    cluster.start_job("user1", "-J before -t 600")
    cluster.wait_in_salloc("user1", "dependency", f"-d afterany:{cluster.id_of('before')}")

    cluster.start_job("user4", "-A fewjobs")
    cluster.wait_in_salloc("user4", "maxjobs", "-A fewjobs")
    cluster.start_job("user4", "-A lab --qos=capped -n3")
    cluster.wait_in_salloc("user4", "peruser", "-A lab --qos=capped -n4")
    cluster.start_job("user4", "-A fewcpus -n6")
    cluster.wait_in_salloc("user4", "grptres", "-A fewcpus -n2")
    cluster.wait_in_salloc("user4", "grpmins", "-A fewminutes -n3 -t 50")
    cluster.queue_job("user4", "-J toolong -A fewminutes -n4 -t 60000")


def _stage_a_queue(cluster):
    """In `small`, s1 has 2 CPUs free, s2 is out of memory, s3 is drained, and s4 is idle."""
    cluster.start_job("user1", "-J holds -p small -w s1 -n6 --mem=6G -t 600 -L ansys:4")
    cluster.start_job("user1", "-p small -w s2 -n1 --mem=16G -t 600")
    cluster.run("scontrol update nodename=s3 state=drain reason=disk")
    too_large = "-p small -N3 --ntasks-per-node=4 --mem=2G -t 600"
    cluster.queue_job("user2", f"-J first {too_large} --qos=high")
    cluster.queue_job("user2", f"-J tasks {too_large} --array=1-99:2%5")
    cluster.queue_job("user3", f"-J last {too_large}")

    cluster.start_job("user1", "-p gpu -w g1 --gres=gpu:a100:3 -t 600")
    cluster.queue_job("user2", "-J gpus -p gpu -N2 --gres=gpu:a100:2 -t 600")


def _stage_two_partitions(cluster):
    """`both` has the priority 1 in `lower` and 100 in `upper`, and `favoured` has 50 in `lower`."""
    cluster.start_job("user1", "-p upper -n8 -t 600")
    cluster.queue_job("user2", "-J both -p lower,upper")
    cluster.queue_job("user3", "-J favoured -p lower")
    cluster.run(f"scontrol update job={cluster.id_of('favoured')} priority=50")


def _stage_maintenance(cluster):
    """r1 is drained, and r2 is reserved from before the time limit of `overlaps` would be up."""
    cluster.run("scontrol update nodename=r1 state=drain reason=fan")
    reserve = "scontrol create nodes=r2 users=root flags=maint duration=60"
    cluster.run(f"{reserve} reservationname=firmware starttime=now+60hours")
    cluster.run(f"{reserve} reservationname=distant starttime=now+30days")
    cluster.wait_in_salloc("user2", "overlaps", "-p repair -t 4-0")


def _stage_other_jobs(cluster):
    cluster.queue_job("user1", "-J licensed -L ansys:1")
    cluster.queue_job("user1", "-J later --begin=now+60hours")
    before = f"afterok:{cluster.id_of('holds')}:{cluster.field('tasks', '%F')}"
    cluster.queue_job("user1", f"-J chained -d {before}")
    cluster.run(["sbatch", "-H", "-J", HOSTILE_NAME, "--wrap", "true"], "user3")
    cluster.queue_job("user1", "-J het -H -n1 : -J het -H -n2")
    cluster.queue_job("user2", "-J mpi -H -p small -n24 --mem=2G")
    cluster.start_job("user1", "-J paused -n2")
    cluster.run(f"scontrol suspend {cluster.id_of('paused')}")
    cluster.queue_job("user1", "-J cancelled -H")
    cluster.run(f"scancel {cluster.id_of('cancelled')}")
