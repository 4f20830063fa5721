"""What runs inside the booted system: the experiment, and then the owners without the Prolog."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import experiment

UIDS = {"root": 0, "user1": 3001, "user2": 3002, "nobody": 65534}
OUT, STATE = Path("/lab/out"), Path("/lab/state")


class Node:
    work = Path("/lab/work")

    def run(self, command, user="root"):
        argv = shlex.split(command) if isinstance(command, str) else command
        who = {"user": UIDS[user], "group": 100, "extra_groups": []}
        return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, **who).stdout

    def submit(self, user, options, script):
        argv = ["sbatch", "--parsable", "-D", self.work, *options.split(), "--wrap", script]
        return self.run(argv, user).strip()


def ours(*argv):
    if argv == ("show",):  # This system has no rich.
        argv = ("collect", "--config", "/lab/stateless.yaml")
    config = () if "--config" in argv else ("--config", "/lab/config.yaml")
    return node.run(["python3", "-m", "slurm_collectors", *argv, *config], "nobody")


def kernel_cpu():
    """The seconds charged to jobs so far: Slurm's whole scope, less its own `system` cgroup."""
    (scope,) = Path("/sys/fs/cgroup/system.slice").glob("*slurmstepd.scope")
    whole, own = (int((p / "cpu.stat").read_text().split()[1]) for p in (scope, scope / "system"))
    return (whole - own) / 1e6


node = Node()
for folder in (node.work, OUT, STATE):
    folder.mkdir(exist_ok=True)
    folder.chmod(0o1777)
keys = {"sections": ["local_jobs"], "local_jobs": {"by": experiment.BY}}
Path("/lab/config.yaml").write_text(json.dumps({**keys, "state_dir": str(STATE)}))
Path("/lab/stateless.yaml").write_text(json.dumps({**keys, "state_dir": "/nowhere"}))
experiment.wait(lambda: "idle" in subprocess.getoutput("sinfo -h -o %T"), "the node")
moments = experiment.run(node, ours, OUT / "with-prolog", kernel_cpu)

for name in ("stop", "batch.ready", "step.ready"):
    (node.work / name).unlink()
node.submit("user1", "-n1 --mem=1000", experiment.SCRIPT)
experiment.wait(lambda: len(list(node.work.glob("[bs][at]*.ready"))) == 2, "the last job")
shutil.rmtree("/run/slurm-collectors-jobs")
ours("record", OUT / "without-prolog")
node.run("mount -o remount,hidepid=2 /proc")
ours("record", OUT / "hidepid")
(OUT / "moments.json").write_text(json.dumps(moments))
