"""What the lab's experiment must read, by arithmetic, on any release and either cgroup version."""

from pytest import approx

from ..lab.experiment import (
    BATCH_MIB,
    BATCH_SECONDS,
    BRIEF_SECONDS,
    SHARED_MIB,
    STEP_MIB,
    STEP_SECONDS,
)
from ..support import MIB

BURNT = BATCH_SECONDS + STEP_SECONDS
HELD = (BATCH_MIB + STEP_MIB + SHARED_MIB) * MIB
CPU_TIME = "cpu_used_seconds_total"


def check(moments, version):
    def row(moment, by="", **tags):
        name = f"slurm_node_{by}_use" if by else "slurm_node_use"
        points = moments[moment]["points"]
        (found,) = (
            p for p in points if p["measurement"] == name and tags.items() <= p["tags"].items()
        )
        return found["fields"]

    def rise(first, second, field=CPU_TIME, by="", **tags):
        return row(second, by, **tags)[field] - row(first, by, **tags)[field]

    idle = dict(row("idle"))
    assert idle.pop("cpus_used") < 0.01 and idle.pop(CPU_TIME) < 0.1
    assert set(idle.values()) == {0} and {"jobs", "memory_used_bytes"} <= idle.keys()

    ready, done = moments["ready"], moments["done"]
    shortest, longest = done["began"] - ready["ended"], done["ended"] - ready["began"]
    owners = {"": {}, "user": {"user": "user1"}, "account": {"account": "physics"}}
    owners |= {"partition": {"partition": "main"}, "job": {"job": "1", "user": "user1"}}
    for by, tags in owners.items():
        now = row("done", by, **tags)
        held = now["jobs"], now["cpus_allocated"], now["memory_allocated_bytes"]
        assert (*held, now["gpus_allocated"]) == (1, 1, 1000 * MIB, 2)
        assert now["memory_used_bytes"] == approx(HELD, rel=0.05)
        burnt = rise("ready", "done", by=by, **tags)
        assert 0.97 * BURNT <= burnt <= 1.03 * BURNT
        seconds = rise("ready", "done", "cpu_allocated_seconds_total", by, **tags)
        assert shortest <= seconds <= longest
        assert now["cpus_used"] == approx(burnt / seconds, rel=0.001)
        # Its GPUs have no driver.
        assert not {"gpus_used", "gpus_idle"} & now.keys()

    allocation = row("allocation", "job", job="2", user="user2")
    assert (allocation["cpus_allocated"], allocation["memory_allocated_bytes"]) == (1, 200 * MIB)
    assert row("allocation", "account", account="arts")["jobs"] == 1
    assert row("allocation")["jobs"] == 2
    assert (row("ended")["jobs"], row("ended", "user", user="user1")["jobs"]) == (1, 0)
    names = ("idle", "ready", "done", "allocation", "ended", "brief", "killed")
    assert all(rise(a, b) >= 0 for a, b in zip(names, names[1:]))
    # With the time that slurmstepd takes to start it.
    at_most = BRIEF_SECONDS + 0.2
    if version == 2:
        # The emulated CPU is slow at starting a job, so the kernel's own count is the bound.
        kernel_before, _ = moments["ended"]["kernel_cpu"]
        _, kernel_after = moments["brief"]["kernel_cpu"]
        at_most = kernel_after - kernel_before + 0.1
    assert BRIEF_SECONDS <= rise("ended", "brief") <= at_most
    assert row("killed").get("oom_kills_total") in ([None] if version == 1 else [1, 2])
    report = " ".join(moments["doctor"].split())
    assert f"has 2 jobs, under cgroup v{version}" in report
    assert "ok constraints:" in report and "ok Prolog:" in report
    return {
        "cpu": rise("ready", "done") / BURNT - 1,
        "memory": row("done")["memory_used_bytes"] / HELD - 1,
    }
