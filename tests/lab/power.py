"""Clusters with power saving, whose programs do nothing, and one that runs no slurmd."""

import re

from .cluster import Cluster, node

# No node finishes switching on or off by itself.
POWER_SAVING = {
    "SuspendProgram": "/bin/true",
    "ResumeProgram": "/bin/true",
    "RebootProgram": "/bin/true",
    "SuspendTime": 36000,
    "SuspendTimeout": 3600,
    "ResumeTimeout": 3600,
    "SlurmctldParameters": "power_save_interval=1,reboot_from_controller",
}


def cloud_node(name, cpus=8):
    return node(name, cpus).replace("State=IDLE", "State=CLOUD")


def states_of(cluster):
    """Each node's state, as scontrol prints it."""
    rows = cluster.run("scontrol -a -F -o show node")
    return dict(re.findall(r"(?m)^NodeName=(\S+) .*? State=(\S+)", rows))


def restart_controller(cluster, *options):
    cluster.daemons.pop("slurmctld").stop()
    cluster._launch("slurmctld", ["slurmctld", "-D", "-i", *options], cluster._answers)


class ClusterWithNoSlurmd(Cluster):
    """For a layout with no node, or none that is on."""

    def _start(self):
        self._start_munged()
        self._launch("slurmdbd", ["slurmdbd", "-D"], self._slurmdbd_answers)
        self.run(["sacctmgr", "-i", "add", "cluster", self.name])
        self._launch("slurmctld", ["slurmctld", "-D", "-i"], self._answers)
