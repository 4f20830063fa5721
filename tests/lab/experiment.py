"""Jobs of known size on a compute node, and collections before and after their work.

It runs as root, beside a lab node or inside a booted system, so it imports only the standard
library. A `node` has `work`, `submit(user, options, script)` and `run(command, user)`. `ours` runs
slurm-collectors as an unprivileged user, and returns what it printed.
"""

import json
import shutil
import time
from pathlib import Path

BY = ["user", "account", "partition", "job"]
# The batch script and a step each burn and hold these. Beside them, 200 MiB go to the page cache.
BATCH_MIB = 100
STEP_MIB = 200
SHARED_MIB = 50
BATCH_SECONDS = 3
STEP_SECONDS = 5
BRIEF_SECONDS = 6
SCRIPT = f"""
dd if=/dev/zero of=cache bs=1M count=200 conv=fsync status=none
dd if=/dev/zero of=/dev/shm/$SLURMD_NODENAME bs=1M count={SHARED_MIB} status=none
srun -n1 --overlap perl load.pl step {STEP_MIB} {STEP_SECONDS} &
env SLURM_JOB_ACCOUNT=forged SLURM_JOB_GPUS=3 perl load.pl batch {BATCH_MIB} {BATCH_SECONDS} &
perl -e '$0 = "slurmstepd: [999.batch]"; select undef, undef, undef, 0.5 until -e "stop"'
wait; rm /dev/shm/$SLURMD_NODENAME
"""


def wait(condition, what):
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.25)


def run(node, ours, recording, kernel_cpu=lambda: None):
    """Returns each collection's points, with the time and `kernel_cpu()` before and after it."""
    moments = {}

    def collect(name):
        began = time.monotonic()
        before = kernel_cpu()
        points = json.loads(ours("collect", "--format", "json"))
        moments[name] = {"points": points, "began": began, "ended": time.monotonic()}
        moments[name]["kernel_cpu"] = before, kernel_cpu()

    def wait_for_files(*names):
        wait(lambda: all((node.work / name).exists() for name in names), names)

    def wait_for_the_end_of(job):
        wait(lambda: job not in node.run("squeue -h -o %i").split(), f"job {job} to end")

    shutil.copy(Path(__file__).with_name("load.pl"), node.work)
    collect("idle")
    job = node.submit("user1", "-A physics -n1 --mem=1000 --gres=gpu:2", SCRIPT)
    wait_for_files("batch.ready", "step.ready")
    collect("ready")
    (node.work / "go").touch()
    wait_for_files("batch.done", "step.done")
    collect("done")
    node.run("salloc -Q --no-shell -A arts -n1 --mem=200", "user2")
    wait(lambda: "user2" in ours("show"), "the allocation's cgroup")
    collect("allocation")
    ours("record", recording)
    moments["doctor"] = ours("doctor")
    (node.work / "stop").touch()
    wait_for_the_end_of(job)
    collect("ended")
    wait_for_the_end_of(
        node.submit("user1", "-n1 --mem=100", f"perl load.pl brief 1 {BRIEF_SECONDS}")
    )
    collect("brief")
    wait_for_the_end_of(node.submit("user1", "-n1 --mem=50", "perl load.pl greedy 400 0"))
    collect("killed")
    return moments
