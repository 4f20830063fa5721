"""One compute node whose jobs really run, in cgroups (v1) named after it, with no slurmdbd."""

import contextlib
import os
import signal
import stat
import uuid
from pathlib import Path

from .cluster import Cluster
from .daemon import Daemon, wait_for

CGROUPS = Path("/sys/fs/cgroup")
SETTINGS = {
    "ProctrackType": "proctrack/cgroup",
    "TaskPlugin": "task/cgroup",
    "JobAcctGatherType": "jobacct_gather/cgroup",
    "PrologFlags": "Contain",
}
CONSTRAINTS = {"ConstrainCores": "yes", "ConstrainRAMSpace": "yes", "ConstrainDevices": "yes"}
_UNWANTED = ("SlurmdParameters", "PriorityType", "PriorityCalcPeriod", "PriorityWeightFairshare")
_ACCOUNTING = tuple(f"AccountingStorage{x}" for x in ("Type", "Host", "Port", "Pass", "TRES"))


class ComputeNode(Cluster):
    """It has the machine's CPUs, 4,000 MiB, and four GPUs that are device files with no driver."""

    def __init__(self, root, settings=None, cgroup=None, prolog=None, shards=0):
        self.node = f"n{uuid.uuid4().hex[:8]}"
        self.cgroup, self.prolog, self.shards = {**CONSTRAINTS, **(cgroup or {})}, prolog, shards
        chosen = {**dict.fromkeys(_UNWANTED + _ACCOUNTING), **SETTINGS, **(settings or {})}
        chosen["GresTypes"] = "gpu,shard" if shards else "gpu"
        gres = "gpu:a100:4" + f",shard:{shards}" * bool(shards)
        shape = f"CPUs={os.cpu_count()} RealMemory=4000 Gres={gres}"
        layout = [
            f"NodeName={self.node} NodeAddr=127.0.0.1 {shape}",
            f"PartitionName=main Nodes={self.node} Default=YES",
        ]
        super().__init__(root, None, layout, settings=chosen)

    def __exit__(self, *_):
        with contextlib.suppress(Exception):
            self.cancel_all()
        slurmd = self.daemons.get("slurmd")
        if slurmd:
            slurmd.stop(signal.SIGKILL)
        wait_for(self._remove_cgroups, "the node's cgroups to empty")
        super().__exit__()

    @property
    def config(self):
        """With the machine's /sys and /proc, and the /run that the node's Prolog writes to."""
        own = {"node_name": self.node, "local_jobs": {"root": str(self.folder / "view")}}
        return {**super().config, **own}

    def cancel_all(self):
        self.run("scancel -p main")
        wait_for(lambda: not self.run("squeue -h"), "the jobs to end")

    def submit(self, user, options, script):
        """Returns the id of a batch job, which runs in `work`."""
        argv = ["sbatch", "--parsable", "-D", self.work, *options.split(), "--wrap", script]
        return self.run(argv, user).strip()

    def _write_files(self):
        folder, self.work = self.folder, self.folder / "work"
        if self.prolog:
            (folder / "prolog").write_text(self.prolog)
            (folder / "prolog").chmod(0o755)
            self.settings["Prolog"] = folder / "prolog"
        super()._write_files()
        for name in ("work", "view", "dev", "run"):
            (folder / name).mkdir()
        self.work.chmod(0o1777)
        for name, target in {"sys": "/sys", "proc": "/proc", "run": folder / "run"}.items():
            (folder / "view" / name).symlink_to(target)
        for number in range(4):
            os.mknod(folder / f"dev/nvidia{number}", stat.S_IFCHR, os.makedev(195, number))
        gres = f"Name=gpu Type=a100 File={folder}/dev/nvidia[0-3] Flags=nvidia_gpu_env\n"
        (folder / "gres.conf").write_text(
            gres + f"Name=shard Count={self.shards}\n" * bool(self.shards)
        )
        cgroup = {"CgroupPlugin": "cgroup/v1", **self.cgroup}
        (folder / "cgroup.conf").write_text("".join(f"{k}={v}\n" for k, v in cgroup.items()))

    def _launch(self, name, argv, *more, **options):
        if name != "slurmd":
            return super()._launch(name, argv, *more, **options)
        # From 25.05, slurmd lifts the limits of the cgroups that it starts in.
        joins = []
        for controller in ("memory", "cpuset"):
            own = CGROUPS / controller / f"slurm_{self.node}/daemon"
            own.mkdir(parents=True)
            for file in ("cpuset.cpus", "cpuset.mems") if controller == "cpuset" else ():
                for folder in (own.parent, own):
                    (folder / file).write_text((CGROUPS / "cpuset" / file).read_text())
            joins.append(f"echo $$ > {own}/cgroup.procs")
        own_run = ["sh", "-ec", f'mount --bind {self.folder}/run /run; exec "$@"', "sh"]
        command = self.root.daemon_command(*own_run, *argv)
        apart = ["sh", "-ec", "; ".join([*joins, 'exec "$@"']), "sh", *command]
        self.daemons[name] = Daemon(apart, self.folder / "slurmd.log", env=self.env).start()

    def _remove_cgroups(self):
        """Kills what is left in them, all of which this node started."""
        tops = list(CGROUPS.glob(f"*/slurm_{self.node}"))
        for folder, _, _ in (each for top in tops for each in os.walk(top, topdown=False)):
            with contextlib.suppress(OSError):
                for pid in Path(folder, "cgroup.procs").read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
                os.rmdir(folder)
        return not tops
