"""Layouts, limits, owners and faults."""

import errno
import os
import random
import threading
import types

import pytest

from slurm_collectors.sources.node import host, owners
from slurm_collectors.sources.node.cgroups import count_cpus

from ..staging import fake_commands
from ..support import MIB, column, replay, run_cli, select, write_config
from .tree import SCOPE

SLUID = "s8FXJCJ3FSX900"
HIGH = {"memory__high": 800 * MIB}


@pytest.mark.parametrize(
    ("scope", "folder"),
    [
        ("system.slice/slurmstepd.scope", "job_7"),
        ("system.slice/n1_slurmstepd.scope", SLUID),
        ("hpc.slice/slurmstepd.scope", SLUID),
        ("docker.slice/docker-abc.scope/system.slice/slurmstepd.scope", "job_7"),
    ],
)
def test_v2_layouts(tree, scope, folder):
    tree.scope(30, path=(scope := f"sys/fs/cgroup/{scope}"))
    tree.counters(f"{scope}/slurmd", 0)
    tree.job(folder, 30, kills=2, scope=scope)
    tree.prolog(7, SLURM_JOB_SLUID=SLUID)
    assert tree.collect().row("job", node="n1", job="7", user="70001") == {
        **{"jobs": 1, "cpus_allocated": 4, "cpus_used": 0, "oom_kills_total": 2},
        **{"memory_allocated_bytes": 1000 * MIB, "memory_used_bytes": 100 * MIB},
        "cpu_used_seconds_total": 30,
        "cpu_allocated_seconds_total": 4 * 61,
    }
    assert (tree.row()["jobs"], tree.health["partial"]) == (1, 0)


def v1_job(tree, cpu="cpu,cpuacct", top="slurm", uid=70001, rss=90 * MIB):
    job = f"{top}/uid_{uid}/job_7"
    tree.write(f"sys/fs/cgroup/freezer/{job}/step_batch")
    tree.write(f"sys/fs/cgroup/{cpu}/{top}", cpuacct__usage=45 * 10**9)
    tree.write(f"sys/fs/cgroup/{cpu}/{job}", cpuacct__usage=30 * 10**9)
    tree.write(f"sys/fs/cgroup/cpuset/{job}", cpuset__cpus="4-5")
    stat = (
        f"rss 0\ntotal_cache {500 * MIB}\ntotal_rss {rss}\ntotal_rss_huge 1\ntotal_shmem {10 * MIB}"
    )
    tree.write(f"sys/fs/cgroup/memory/{job}", memory__stat=stat, memory__limit_in_bytes=1 << 30)


@pytest.mark.parametrize(
    ("cpu", "top"), [("cpu,cpuacct", "slurm"), ("cpuacct", "slurm_n1"), ("cpuacct", "lxc/a/slurm")]
)
def test_v1_layouts(tree, cpu, top):
    v1_job(tree, cpu, top)
    job = tree.collect().row("job", job="7", user="70001")
    assert [job[name] for name in ("cpus_allocated", "cpu_used_seconds_total")] == [2, 30]
    assert [job[f"memory_{kind}_bytes"] for kind in ("used", "allocated")] == [100 * MIB, 1 << 30]
    assert tree.row()["cpu_used_seconds_total"] == 45
    assert "oom_kills_total" not in tree.row()


def test_each_slurmd_is_a_node_and_node_name_chooses_one(tree):
    for name, jobs in (("n1", [1]), ("n_2", [1, 2])):
        tree.scope(path=(scope := SCOPE.replace("slurmstepd", f"{name}_slurmstepd")))
        for job in jobs:
            tree.job(job, scope=scope)
    assert column(tree.collect().points, "slurm_node_use", "node", "jobs") == {"n1": 1}
    tree.keys["node_name"] = None
    assert column(tree.collect().points, "slurm_node_use", "node", "jobs") == {"n1": 1, "n_2": 2}


def test_cgroups_that_a_user_made_are_not_slurms(tree):
    tree.job(1, scope="sys/fs/cgroup/user.slice/slurmstepd.scope")
    tree.job(2, scope="sys/fs/cgroup/open.slice/slurmstepd.scope")
    (tree.root / "sys/fs/cgroup/open.slice").chmod(0o777)
    assert tree.collect().health == {"unsupported": 1}
    assert len(tree.points) == 1


def test_an_idle_node_reads_0_unless_its_jobs_get_no_cgroups(tree):
    tree.unconfigure()
    tree.scope(daemons=99)
    assert set(tree.collect().row().values()) == {0}
    assert len(tree.row()) == 8
    tree.process(50, f"{SCOPE}/system", 0, "slurmstepd: [7.batch]")
    assert tree.collect().health == {"unsupported": 1}
    plugins = "ProctrackType=proctrack/linuxproc TaskPlugin=task/affinity"
    tree.configure(f"{plugins} JobAcctGatherType=jobacct_gather/linux")
    tree.remove("proc/50")
    assert tree.collect().health == {"unsupported": 1}


def test_a_cgroup_that_slurm_left_behind_is_no_job(tree):
    v1_job(tree, rss=0)
    assert tree.collect().row()["jobs"] == 0
    tree.write("sys/fs/cgroup/freezer/slurm/uid_70001/job_7/step_batch", cgroup__procs=50)
    assert tree.collect().row()["jobs"] == 1
    tree.write("sys/fs/cgroup/freezer/slurm/uid_70002/job_8/step_0", cgroup__procs="")
    assert (tree.collect().row()["jobs"], tree.row()["memory_used_bytes"]) == (1, 10 * MIB)
    tree.scope()
    tree.write(tree.job(8, mib=11), cgroup__events="populated 0\nfrozen 0")
    assert tree.collect().row()["jobs"] == 0


@pytest.mark.parametrize(
    ("slurm", "cgroup", "files", "held"),
    [
        (
            "",
            "ConstrainCores=Yes\nConstrainRAMSpace=yes\nAllowedRAMSpace=125",
            HIGH,
            (4, 800 * MIB),
        ),
        ("", "ConstrainCores=yes\n#ConstrainRAMSpace=yes", {}, (4, None)),
        ("", "ConstrainRAMSpace=yes", {}, (None, 1000 * MIB)),
        ("SelectTypeParameters=CR_Core", "ConstrainCores=yes ConstrainRAMSpace=yes", {}, (4, None)),
        (None, None, {"memory__max": "max", "cpuset__cpus": ""}, (None, None)),
    ],
)
def test_a_limit_is_what_a_job_holds_only_where_slurm_says_so(tree, slurm, cgroup, files, held):
    tree.by = []
    tree.scope()
    tree.write(tree.job(1), cpuset__cpus__effective="0-63", **files)
    if cgroup:
        tree.configure(slurm, cgroup)
    else:
        tree.unconfigure()
    row = tree.collect().row(cluster="alpha" if cgroup else "unknown")
    assert (row.get("cpus_allocated"), row.get("memory_allocated_bytes")) == held
    assert tree.health["partial"] == (None in held)


def test_what_cgroup_conf_includes_counts_and_is_missed(tree):
    tree.by = []
    tree.scope()
    tree.write(tree.job(1), memory__high=500 * MIB)
    tree.configure(cgroup="ConstrainCores=yes\nInclude memory.conf")
    assert tree.collect().health["partial"] == 1
    (tree.folder / "memory.conf").write_text("ConstrainRAMSpace=yes\nAllowedRAMSpace=200")
    assert (tree.collect().row()["memory_allocated_bytes"], tree.health["partial"]) == (
        500 * MIB,
        0,
    )


@pytest.mark.parametrize(("cpus", "held"), [("6", 6), ("6(x3)", 6), ("6(x2),2", None)])
def test_the_prolog_gives_the_cpus_where_the_cgroup_does_not(tree, cpus, held):
    tree.scope()
    tree.write(tree.job(1), cpuset__cpus="")
    tree.prolog(1, SLURM_JOB_CPUS_PER_NODE=cpus)
    assert tree.collect().row().get("cpus_allocated") == held


def test_only_slurms_own_word_names_a_job_and_its_owner(tree):
    tree.scope()
    step = f"{tree.job(SLUID)}/step_batch"
    tree.process(10, f"{step}/slurm", 70001, "slurmstepd: [998.batch]")
    tree.process(11, f"{step}/user/task_0", 0, "slurmstepd: [999.batch]")
    tree.process(12, f"{step}/user/task_0", 100005, uid_map="0 100000 65536")
    assert (
        tree.collect().row("job", job=SLUID, user="_unknown")["jobs"] == tree.health["partial"] == 1
    )
    tree.process(13, f"{step}/slurm", 0, "slurmstepd: [7.batch]")
    tree.process(14, f"{step}/user/task_0", 70001)
    tree.by = ["job"]
    assert tree.collect().row("job", job="7", user="70001")["jobs"] == 1
    assert tree.health["partial"] == 0
    tree.remove("proc/14")
    assert tree.collect().row("job", job="7", user="70001")["jobs"] == 1


def test_a_record_that_others_could_write_or_of_another_user_is_ignored(tree):
    v1_job(tree)
    tree.prolog(7, uid=70002)
    assert tree.collect().row("account", account="_unknown")["jobs"] == 1
    tree.prolog(7)
    assert tree.collect().row("account", account="physics")["jobs"] == 1
    (tree.root / "run/slurm-collectors-jobs/n1").chmod(0o777)
    assert tree.collect().row("account", account="_unknown")["jobs"] == tree.health["partial"] == 1


@pytest.mark.slow
def test_a_slow_directory_costs_only_the_users_name(tree, monkeypatch):
    def hang(uid):
        release.wait(60)
        raise KeyError(uid)

    release, tree.keys["timeout"] = threading.Event(), 1
    monkeypatch.setattr(owners, "pwd", types.SimpleNamespace(getpwuid=hang))
    monkeypatch.setattr(owners, "_threads", owners.Threads())
    v1_job(tree, uid=0)
    tree.by = ["user"]
    assert tree.collect().row("user", user="0")["jobs"] == tree.health["partial"] == 1
    release.set()


def test_a_job_that_ends_in_mid_read_is_left_out(tree, monkeypatch):
    def read(path):
        if path.endswith("job_2/memory.stat"):
            tree.remove(f"{SCOPE}/job_2")
            raise OSError(errno.ENODEV, "No such device")
        return plain(path)

    plain, tree.by = host._read_file, []
    tree.scope()
    tree.job(1)
    tree.collect().job(2)
    monkeypatch.setattr(host, "_read_file", read)
    assert (tree.collect().row()["memory_used_bytes"], tree.health["partial"]) == (100 * MIB, 0)


@pytest.mark.parametrize(
    "text", [None, "", "anon x", "anon -5", "anon \u0663", "anon " + "9" * 5000]
)
def test_an_unreadable_file_costs_one_figure(tree, text):
    tree.scope()
    for job in (1, 2):
        tree.prolog(job, uid=70000 + job)
        spoilt = tree.root / tree.job(job) / "memory.stat"
    spoilt.unlink()
    spoilt.mkdir() if text is None else spoilt.write_text(text)
    used = column(tree.collect().points, "slurm_node_user_use", "user", "memory_used_bytes")
    assert used == {"70001": 100 * MIB}
    assert "memory_used_bytes" not in tree.row()
    assert (tree.row()["cpus_allocated"], tree.health["partial"]) == (8, 1)


def test_a_wrong_root_is_a_failure_that_names_the_key(tree, caplog):
    tree.root /= "nowhere"
    assert tree.collect().health["up"] == 0
    assert "local_jobs.root" in caplog.text


@pytest.mark.slow
def test_one_config_serves_the_whole_site(tree):
    tree.scope()
    tree.job(1)
    tree.configure("ClusterName=lab")
    asked = tree.folder / "asked"
    commands = fake_commands(tree.folder, scontrol=f"touch {asked}", squeue=f"touch {asked}")
    tree.keys = {**commands, "run_on": "admin1", "sections": ["nodes", "jobs", "local_jobs"]}
    assert tree.collect().row()["jobs"] == 1
    shown = run_cli("show", "--config", write_config(tree.folder, **tree.config())).stdout
    assert "0.00 of 4 0.10 of 0.98" in " ".join(shown.split())
    assert not asked.exists()
    tree.keys |= {**fake_commands(tree.folder), "run_on": None}
    assert select(tree.collect().points, "slurm_cluster") and tree.row()["jobs"] == 1


def test_a_list_of_cpus_is_counted_whatever_its_shape():
    draw = random.Random(1)
    for _ in range(300):
        cpus = sorted(draw.sample(range(64), draw.randint(1, 63)))
        starts, ends = (
            [n for n in cpus if n - 1 not in cpus],
            [n for n in cpus if n + 1 not in cpus],
        )
        text = ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends))
        assert count_cpus(f"{text}\n") == len(cpus)
        assert count_cpus(text + draw.choice([",", "-", "x", ",9-3"])) is None


def test_a_file_that_the_kernel_gives_page_by_page_is_read_whole():
    with open("/proc/self/maps") as file:
        lines = file.readlines()
    assert len("".join(lines)) > 2 * 4096
    assert host.Host("/").text("/proc/self/maps").endswith(lines[-1])


def test_a_known_jobs_inode_comes_from_the_listing(tree, monkeypatch):
    def stat(path, **options):
        asked.append(str(path))
        return real_stat(path, **options)

    asked = []
    real_stat = os.stat
    v1_job(tree)
    tree.collect()
    tree.write("sys/fs/cgroup/cpu,cpuacct/slurm/uid_70001/job_7", cpuacct__usage=60 * 10**9)
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat)
        job = tree.collect().row("job", job="7")
    assert (job["cpu_used_seconds_total"], job["cpus_used"]) == (60, 0.5)
    assert [path for path in asked if "job_7" in path] == []


def test_a_recording_keeps_the_inodes_of_the_listing(tree):
    v1_job(tree)
    config = write_config(tree.folder, **tree.config())
    run_cli("record", tree.folder / "recording", "--config", config)
    points = replay(tree.folder / "recording", sections=["local_jobs"], local_jobs={"by": ["job"]})
    assert column(points, "slurm_node_job_use", "job", "cpu_used_seconds_total") == {"7": 30}
