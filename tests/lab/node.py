"""Compute nodes whose jobs really run, in cgroups (v1) named after them."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from slurm_collectors.sources.node.prolog import SCRIPT

from . import experiment
from .cluster import Cluster
from .daemon import Daemon, free_port, wait_for
from .roots import ENVIRONMENT

NOBODY = 65534
CGROUPS = Path("/sys/fs/cgroup")
SETTINGS = {
    "ProctrackType": "proctrack/cgroup",
    "TaskPlugin": "task/cgroup",
    "JobAcctGatherType": "jobacct_gather/cgroup",
    "PrologFlags": "Contain",
}
CONSTRAINTS = {
    "ConstrainCores": "yes",
    "ConstrainRAMSpace": "yes",
    "ConstrainSwapSpace": "yes",
    "ConstrainDevices": "yes",
}
_UNWANTED = ("SlurmdParameters", "PriorityType", "PriorityCalcPeriod", "PriorityWeightFairshare")
_ACCOUNTING = tuple(f"AccountingStorage{x}" for x in ("Type", "Host", "Port", "Pass", "TRES"))


class ComputeNode(Cluster):
    """It has the machine's CPUs, 4,000 MiB, and four GPUs that are device files with no driver.

    There is no slurmdbd.
    """

    def __init__(self, root, settings=None, cgroup=None, prolog=None, shards=0, partition=""):
        self.node = f"n{uuid.uuid4().hex[:8]}"
        self.cgroup = {**CONSTRAINTS, **(cgroup or {})}
        self.prolog = prolog
        self.shards = shards
        chosen = {**dict.fromkeys(_UNWANTED + _ACCOUNTING), **SETTINGS, **(settings or {})}
        chosen["GresTypes"] = "gpu,shard" if shards else "gpu"
        gres = f"gpu:a100:4,shard:{shards}" if shards else "gpu:a100:4"
        shape = f"CPUs={os.cpu_count()} RealMemory=4000 Gres={gres}"
        layout = [
            f"NodeName={self.node} NodeAddr=127.0.0.1 {shape}",
            f"PartitionName=main Nodes={self.node} Default=YES {partition}",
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

    def private_view(self):
        """Returns a root with only this node's cgroups and slurmd, as on a host of its own."""
        view = self.folder / "private-view"
        shutil.rmtree(view, ignore_errors=True)
        links = {"run": self.folder / "run"}
        for tree in CGROUPS.glob(f"*/slurm_{self.node}"):
            # The lab's Slurm is built for several slurmds on a host. Others call it `slurm`.
            links[tree.with_name("slurm").relative_to("/")] = tree
        daemons = CGROUPS / f"memory/slurm_{self.node}/daemon/cgroup.procs"
        for name in ("sys", "meminfo", *daemons.read_text().split()):
            links[f"proc/{name}"] = f"/proc/{name}"
        for name, target in links.items():
            (view / name).parent.mkdir(parents=True, exist_ok=True)
            (view / name).symlink_to(target)
        return str(view)

    def cancel_all(self):
        self.run("scancel -p main")
        wait_for(lambda: not self.run("squeue -h"), "the jobs to end")

    def submit(self, user, options, script):
        """Returns the id of a batch job, which runs in `work`."""
        argv = ["sbatch", "--parsable", "-D", self.work, *options.split(), "--wrap", script]
        return self.run(argv, user).strip()

    def _write_files(self):
        folder = self.folder
        self.work = folder / "work"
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
        if self.shards:
            gres += f"Name=shard Count={self.shards}\n"
        (folder / "gres.conf").write_text(gres)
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
        """Kill what this node has left in its cgroups, and return whether none was there."""
        trees = list(CGROUPS.glob(f"*/slurm_{self.node}"))
        for tree in trees:
            for folder, _, _ in os.walk(tree, topdown=False):
                with contextlib.suppress(OSError):
                    for pid in Path(folder, "cgroup.procs").read_text().split():
                        os.kill(int(pid), signal.SIGKILL)
                    os.rmdir(folder)
        return not trees


class TwoNodes(ComputeNode):
    """A second slurmd, with no GPUs, beside the first. Both have the Prolog, and a slurmdbd."""

    def __init__(self, root, database):
        super().__init__(root, prolog=SCRIPT)
        self.database = database
        for key in _ACCOUNTING:
            del self.settings[key]
        self.settings["AccountingStorageTRES"] = "gres/gpu,gres/gpu:a100"
        self.names = [self.node, f"{self.node}b"]
        second = f"NodeName={self.names[1]} NodeAddr=127.0.0.1 Port={free_port()}"
        self.layout[1:] = [
            f"{second} CPUs={os.cpu_count()} RealMemory=4000",
            f"PartitionName=main Nodes={','.join(self.names)} Default=YES",
        ]

    def __exit__(self, *_):
        with contextlib.suppress(Exception):
            self.cancel_all()
        if "second slurmd" in self.daemons:
            self.daemons["second slurmd"].stop(signal.SIGKILL)
        with self._as_second_node():
            wait_for(self._remove_cgroups, "the second node's cgroups to empty")
        super().__exit__()

    def _write_files(self):
        self.settings["SlurmdSpoolDir"] = f"{self.folder}/spool/%n"
        self.settings["SlurmdPidFile"] = f"{self.folder}/%n.pid"
        super()._write_files()
        gres = self.folder / "gres.conf"
        gres.write_text(f"NodeName={self.node} {gres.read_text()}")

    def _start(self):
        super()._start()
        first = self.daemons["slurmd"]
        with self._as_second_node():
            self._launch("slurmd", ["slurmd", "-D", "-N", self.node])
        self.daemons["second slurmd"] = self.daemons["slurmd"]
        self.daemons["slurmd"] = first
        wait_for(lambda: self.run("sinfo -h -o %T").split() == ["idle"], "both nodes")

    @contextlib.contextmanager
    def _as_second_node(self):
        self.node = self.names[1]
        try:
            yield
        finally:
            self.node = self.names[0]


def unprivileged(root, config):
    """A function that runs slurm-collectors as `nobody`, and returns what it printed.

    The tests' Python may lie in a private home. A mount namespace shows that user our folders,
    and the lab's users.
    """
    needed = sorted(
        {Path(p).resolve() for p in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])}
    )
    closed = {p: [up for up in p.parents if not up.stat().st_mode & stat.S_IXOTH] for p in needed}
    hidden = list(enumerate(shlex.quote(str(path)) for path in needed if closed[path]))
    steps = [f"mount --bind {root.path}/etc/passwd /etc/passwd", "mount -t tmpfs none /mnt"]
    steps += [f"mkdir /mnt/{n}; mount --bind {path} /mnt/{n}" for n, path in hidden]
    homes = {shlex.quote(str(ups[-1])) for ups in closed.values() if ups}
    steps += [f"mount -t tmpfs -o mode=755 none {home}" for home in homes]
    steps += [f"mkdir -p {path}; mount --bind /mnt/{n} {path}" for n, path in hidden]
    steps.append(f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"')
    start = ["unshare", "--mount", "sh", "-ec", "; ".join(steps), "sh", sys.executable, "-m"]

    def ours(*argv):
        command = [*start, "slurm_collectors", *argv, "--config", config]
        done = subprocess.run(command, env=ENVIRONMENT, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return ours


def run_experiment(root, out):
    """Returns the experiment's collections, and leaves its recording in `out`."""
    with ComputeNode(root, prolog=SCRIPT) as node:
        state_dir = Path(tempfile.mkdtemp(dir=node.folder))
        os.chown(state_dir, NOBODY, NOBODY)
        keys = {**node.config, "sections": ["local_jobs"], "state_dir": str(state_dir)}
        keys["local_jobs"]["by"] = experiment.BY
        config = node.folder / "config.yaml"
        config.write_text(json.dumps(keys))
        moments = experiment.run(node, unprivileged(root, config), state_dir / "with-prolog")
        shutil.copytree(state_dir / "with-prolog", out / "with-prolog")
        return moments
