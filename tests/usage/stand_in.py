"""Slurm's accounting in memory, so that a sync can be tested without the lab."""

import time

from slurm_collectors.sources.cli import commands

from ..lab.cluster import USERS
from ..staging import settings


class StandIn:
    """Answers for scontrol, sacctmgr and sacct from `jobs`, which are the lab's staged Jobs."""

    def __init__(self, monkeypatch):
        self.name, self.config, self.jobs = "lab", {}, []
        self.clusters, self.private_data = ["lab"], "none"
        monkeypatch.setattr(commands, "run", self._run)

    def _run(self, cli, argv, *limits):
        if argv[0] == "scontrol":
            lines = settings(ClusterName=self.name)
        elif argv[0] == "sacctmgr":
            lines = self._sacctmgr(argv)
        else:
            lines = self._sacct(dict(word[2:].partition("=")[::2] for word in argv[1:]))
        yield "".join(f"{line}\n" for line in lines).encode()

    def _sacctmgr(self, argv):
        answers = {
            "cluster": self.clusters,
            "config": [f"PrivateData = {self.private_data}"],
            "user": ["None|"],
            "--version": ["slurm 24.11.5"],
        }
        return next(lines for word, lines in answers.items() if word in argv)

    def _sacct(self, asked):
        start, end = (int(asked[name].removeprefix("uts")) for name in ("starttime", "endtime"))
        if "state" in asked or asked["clusters"] not in self.clusters:
            return
        for job in self.jobs:
            is_wanted = "jobs" not in asked or str(job.id) in asked["jobs"].split(",")
            if is_wanted and job.submit < end and (job.end or end) >= start:
                cells = _cells(job)
                yield "".join(f"{cells[x]}{asked['delimiter']}" for x in asked["format"].split(","))


def _cells(job):
    gpus = "".join(f",gres/gpu:{kind}={count}" for kind, count in job.gpus.items())
    return {
        **dict.fromkeys(("JobIDRaw", "JobID"), job.id),
        **dict.fromkeys(("Submit", "Eligible"), job.submit),
        "Start": job.start,
        "End": job.end or "Unknown",
        "ElapsedRaw": (job.end or int(time.time())) - job.start,
        "Suspended": "00:00:00",
        "TotalCPU": "{}:{:02}".format(*divmod(sum(step[2] for step in job.steps), 60)),
        "State": job.state,
        "AllocTRES": f"cpu={job.cpus}{gpus}",
        "Partition": job.partition,
        "QOS": job.qos,
        "UID": USERS.get(job.user, job.user),
        "User": job.user,
        "Account": job.account,
    }
