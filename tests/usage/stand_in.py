"""Slurm's accounting in memory, so that a sync can be tested without the lab."""

import time

from slurm_collectors.errors import SourceError
from slurm_collectors.sources.commands import runner
from slurm_collectors.sources.process import CommandError

from ..lab.cluster import USERS
from ..staging import node, settings


class StandIn:
    """Answers for scontrol, sacctmgr and sacct from `jobs`, which are the lab's staged Jobs."""

    def __init__(self, monkeypatch):
        self.name, self.config, self.jobs = "lab", {}, []
        self.clusters, self.private_data = ["lab"], "none"
        self.nodes, self.events, self.purge_events = [node()], [], "NONE"
        self.parents = {"physics": "root", "arts": "root"}
        self.settings, self.widest, self.windows = {}, None, []
        self.purge_jobs = "NONE"
        self.reservations, self.purge_reservations = [], "NONE"
        self.version = "24.11.5"
        self.forgotten = set()
        """The ids of the jobs that slurmctld does not know. None makes squeue fail."""
        self.rolled_up = None
        """The jobs that sreport counts. None makes it fail."""
        self.asked = []
        monkeypatch.setattr(runner, "run", self._run)

    def _run(self, cli, argv, *limits, tells_start=False):
        self.asked.append(argv)
        if tells_start:
            yield b""
        if argv[0] == "squeue":
            lines = self._squeue()
        elif argv[0] == "sreport":
            lines = self._sreport(
                *(int(word.partition("uts")[2]) for word in argv if "=uts" in word)
            )
        elif argv[0] == "scontrol":
            lines = (
                self.nodes if "node" in argv else settings(ClusterName=self.name, **self.settings)
            )
        elif "event" in argv:
            lines = self._events(
                *(int(word.partition("uts")[2]) for word in argv if "=uts" in word)
            )
        elif "reservation" in argv:
            lines = self._reservations(
                *(int(word.partition("uts")[2]) for word in argv if "=uts" in word)
            )
        elif argv[0] == "sacctmgr":
            lines = self._sacctmgr(argv)
        else:
            lines = self._sacct(dict(word[2:].partition("=")[::2] for word in argv[1:]))
        yield "".join(f"{line}\n" for line in lines).encode()

    def _squeue(self):
        if self.forgotten is None:
            raise SourceError("squeue failed")
        known = [job for job in self.jobs if job.id not in self.forgotten]
        return ["job JOBID", *(f"job {job.id}" for job in known)]

    def _sreport(self, start, end):
        if self.rolled_up is None:
            raise SourceError("sreport failed")
        cpu_seconds = gpu_seconds = 0
        for job in self.rolled_up:
            seconds = max(0, min(job.end, end) - max(job.start, start))
            cpu_seconds += job.cpus * seconds
            gpu_seconds += sum(job.gpus.values()) * seconds
        return [f"cpu|{cpu_seconds}|{end - start}", f"gres/gpu|{gpu_seconds}|{end - start}"]

    def _sacctmgr(self, argv):
        answers = {
            "cluster": self.clusters,
            "config": [
                f"PrivateData = {self.private_data}",
                f"PurgeEventAfter = {self.purge_events}",
                f"PurgeJobAfter = {self.purge_jobs}",
                f"PurgeResvAfter = {self.purge_reservations}",
            ],
            "assoc": ["root|", *map("|".join, self.parents.items())],
            "account": ["root", *self.parents],
            "user": ["None|"],
            "--version": [f"slurm {self.version}"],
        }
        return next(lines for word, lines in answers.items() if word in argv)

    def _events(self, since, until):
        if "events" in self.private_data:
            raise SourceError("sacctmgr failed: Access/permission denied")
        for start, end, state, held, nodes in self.events:
            if start < until and (end or since) >= since:
                tres = ",".join(f"{name}={count}" for name, count in held.items())
                name, members = (nodes, "") if state else ("", nodes)
                yield f"{name}|{start}|{end or 'Unknown'}|{state}|{tres}|{members}"

    def _reservations(self, since, until):
        if "reservations" in self.private_data:
            raise CommandError("sacctmgr failed", 1, "sacctmgr: error: Access/permission denied")
        for start, end, flags, held, nodes in self.reservations:
            if start < until and end >= since:
                tres = ",".join(f"{name}={count}" for name, count in held.items())
                yield f"{self.name}|{start}|{end}|{flags}|{tres}|{nodes}"

    def _sacct(self, asked):
        start, end = (int(asked[name].removeprefix("uts")) for name in ("starttime", "endtime"))
        if self.widest and end - start > self.widest and "jobs" not in asked:
            raise CommandError("sacct failed", 1, "Too wide of a date range in query")
        if not asked.keys() & {"state", "jobs"}:
            self.windows.append((start, end))
        if asked.get("state", "RUNNING") != "RUNNING" or asked["clusters"] not in self.clusters:
            return
        for job in self.jobs:
            is_wanted = "jobs" not in asked or str(job.id) in asked["jobs"].split(",")
            if is_wanted and job.submit < end and (job.end or end) >= start:
                cells = _cells(job, start, end, asked)
                yield "".join(f"{cells[x]}{asked['delimiter']}" for x in asked["format"].split(","))


def _cells(job, start, end, asked):
    gpus = "".join(f",gres/gpu:{kind}={count}" for kind, count in job.gpus.items() if kind)
    gpus += f",gres/gpu={sum(job.gpus.values())}" if job.gpus else ""
    more = {
        "billing": job.billing,
        "mem": job.memory and f"{job.memory}M",
        "gres/shard": job.shards,
        "node": job.node_count,
    }
    others = "".join(f",{name}={count}" for name, count in more.items() if count)
    closed = [(since, until) for since, until in job.suspended if until]
    stop = next((since for since, until in job.suspended if not until), job.end or int(time.time()))
    paused = sum(until - since for since, until in closed)
    in_span = sum(max(0, min(until, end) - max(since, start)) for since, until in closed)
    steps = [] if "allocations" in asked else job.steps
    return {
        "JobIDRaw": job.id,
        "JobID": _shown_id(job),
        **dict.fromkeys(("Submit", "Eligible"), job.submit),
        "Start": job.start or "None",
        "End": job.end or "Unknown",
        "ElapsedRaw": stop - job.start - paused if job.start else 0,
        "Suspended": _duration(in_span if "truncate" in asked else paused),
        "TotalCPU": _duration(sum(used for a, b, used in steps if a < end and b >= start)),
        "State": job.state,
        "AllocTRES": f"cpu={job.cpus}{gpus}{others}" if job.start else "",
        "Partition": job.partition,
        "QOS": job.qos,
        "UID": USERS.get(job.user, job.user if str(job.user).isdecimal() else 4444),
        "User": job.user,
        "TimelimitRaw": job.limit or "UNLIMITED",
        "NodeList": job.nodes if job.start else "None assigned",
        "AdminComment": job.comment,
        "Account": job.account,
    }


def _shown_id(job):
    if job.array:
        return "{}_{}".format(*job.array)
    if job.het:
        return "{}+{}".format(*job.het)
    return job.id


def _duration(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
