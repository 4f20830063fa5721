"""A made-up /sys, /proc and /run, for the layouts and faults that no lab node gives on demand."""

import os
import shutil
import subprocess
from pathlib import Path

from slurm_collectors import collect
from slurm_collectors.sources.node.prolog import FOLDER, SCRIPT

from ..support import MIB, fields, isolated

# The Prolog that writes records of format 1.
FORMAT_1_SCRIPT = (Path(__file__).parent / "prolog-format-1.sh").read_text()
SCOPE = "sys/fs/cgroup/system.slice/slurmstepd.scope"


class Tree:
    """`clock` is the host's uptime. Each collection comes a minute after the last."""

    def __init__(self, folder):
        self.folder, self.root, self.clock, self.keys = folder, folder / "root", 1000.0, {}
        self.by = ["user", "account", "partition", "job"]
        self.write("proc/sys/kernel/random", boot_id="one")
        self.write("proc", mounts=f"cgroup2 {self.root}/sys/fs/cgroup cgroup2 rw 0 0")
        self.configure()

    def write(self, path, **files):
        (folder := self.root / path).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name.replace("__", ".")).write_text(f"{text}\n")
        return folder

    def remove(self, path):
        """Its inode stays taken, as on cgroupfs."""
        shutil.move(self.root / path, self.folder / f"gone-{len(os.listdir(self.folder))}")

    def scope(self, seconds=0, kills=0, path=SCOPE, daemons=0):
        self.write("sys/fs/cgroup", cgroup__controllers="cpuset cpu memory")
        self.counters(path, seconds + daemons, kills)
        self.counters(f"{path}/system", daemons)

    def counters(self, path, seconds, kills=0):
        events = f"oom 9\noom_kill {kills}\noom_group_kill 7"
        self.write(
            path, cpu__stat=f"usage_usec {seconds * 10**6}\nuser_usec 1", memory__events=events
        )

    def job(self, name, seconds=0, mib=100, kills=0, scope=SCOPE):
        """It holds 4 CPUs and 1,000 MiB, and has 500 MiB in the page cache."""
        path = f"{scope}/{name if isinstance(name, str) else f'job_{name}'}"
        self.counters(path, seconds, kills)
        memory = (
            f"anon {(mib - 10) * MIB}\nfile {500 * MIB}\nshmem {10 * MIB}\nanon_thp 5\nshmem_thp 5"
        )
        self.write(path, memory__stat=memory, cpuset__cpus="0-2,8")
        self.write(path, memory__max=1000 * MIB, memory__high=1000 * MIB)
        return path

    def process(self, pid, cgroup, uid, title="work", uid_map="0 0 4294967295"):
        with open(self.write(cgroup) / "cgroup.procs", "a") as procs:
            print(pid, file=procs)
        status = f"Name:\t{title}\nUid:\t{uid}\t0\t0\t0\nGid:\t5\t5\t5\t5"
        own = f"0::{cgroup.removeprefix('sys/fs/cgroup')}"
        self.write(f"proc/{pid}", status=status, cmdline=title, uid_map=uid_map, cgroup=own)

    def prolog(self, job, uid=70001, node="n1", shell="sh", script=SCRIPT, **more):
        """Runs the real script, with its folder moved into the tree."""
        env = {"SLURM_JOB_ID": job, "SLURM_JOB_UID": uid, "SLURMD_NODENAME": node}
        env |= {"SLURM_JOB_ACCOUNT": "physics", "SLURM_JOB_PARTITION": "main", **more}
        self.write("proc", uptime=f"{self.clock:.2f} 5.00")
        script = script.replace(FOLDER, f"{self.root}{FOLDER}")
        script = script.replace(" /proc/", f" {self.root}/proc/")
        env = {name: str(value) for name, value in env.items()}
        return subprocess.run([shutil.which(shell), "-euc", script], env=env, capture_output=True)

    def slurmd(self, pid, *arguments, uid=0, cgroup="system.slice/slurmd.service"):
        self.process(pid, f"sys/fs/cgroup/{cgroup}", uid, "slurmd")
        self.write(f"proc/{pid}", comm="slurmd", cmdline="\0".join(["slurmd", *arguments, ""]))

    def configure(self, slurm="", cgroup="ConstrainCores=yes\nConstrainRAMSpace=yes"):
        start = "ClusterName=Alpha\nTaskPlugin=task/cgroup\nJobAcctGatherType=jobacct_gather/cgroup"
        start += "\nSelectTypeParameters=CR_Core_Memory"
        (self.folder / "no-slurm.conf").write_text(f"{start}\nPartitionName=main\n{slurm}\n")
        (self.folder / "cgroup.conf").write_text(cgroup)

    def unconfigure(self):
        (self.folder / "no-slurm.conf").unlink()

    def config(self):
        own = {"sections": ["local_jobs"], "node_name": "n1"}
        own["local_jobs"] = {"by": self.by, "root": str(self.root)}
        return isolated(self.folder, **{**own, **self.keys})

    def collect(self):
        self.clock += 60
        self.points = collect(self.config())
        return self

    def row(self, by="", **tags):
        return fields(self.points, f"slurm_node_{by}_use" if by else "slurm_node_use", **tags)

    @property
    def health(self):
        return fields(self.points, "slurm_collector")
