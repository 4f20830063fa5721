"""A limit is what a job holds only where Slurm's rules show that it is."""

import random

import pytest

from ..support import MIB, column
from .test_cgroups import v1_job
from .tree import SCOPE

NODE = 100_000


def slurms_limits(held, allowed=100, lowest=30, most=100, total=NODE):
    """The hard and the soft limit in bytes, by cgroup.conf(5), in the kernel's pages."""

    def bounded(mib):
        return int(min(max(mib, lowest), total * most / 100) * MIB) // 4096 * 4096

    hard = bounded(held * allowed / 100)
    return hard, min(hard, bounded(held))


def configure(tree, allowed=100, lowest=30, most=100, line=f"NodeName=n1 RealMemory={NODE}"):
    bounds = f"AllowedRAMSpace={allowed}\nMinRAMSpace={lowest}\nMaxRAMPercent={most}"
    tree.configure(line, f"ConstrainCores=yes\nConstrainRAMSpace=yes\n{bounds}")
    tree.by = []


def reported_mib(tree, hard, soft, version=2):
    if version == 1:
        v1_job(tree)
        folder = "sys/fs/cgroup/memory/slurm/uid_70001/job_7"
        tree.write(folder, memory__limit_in_bytes=hard, memory__soft_limit_in_bytes=soft)
    else:
        tree.scope()
        tree.write(tree.job(7), memory__max=hard, memory__high=soft)
    allocated = tree.collect().row().get("memory_allocated_bytes")
    assert tree.health["partial"] == (allocated is None)
    return None if allocated is None else allocated / MIB


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("held", "rules", "is_known"),
    [
        (95_000, {"allowed": 110}, True),
        (NODE, {"allowed": 110}, True),
        (NODE, {}, True),
        (777, {"allowed": 83.5}, True),
        (NODE, {"allowed": 90, "most": 95}, True),
        (89_000, {"allowed": 110, "most": 90}, True),
        (95_000, {"most": 90}, False),
        (95_000, {"allowed": 110, "most": 90}, False),
        (10, {}, False),
        (31, {}, True),
        (25, {"allowed": 200}, True),
        (900, {"allowed": 50, "lowest": 500}, False),
    ],
)
def test_a_limit_at_a_bound_hides_the_allocation(tree, version, held, rules, is_known):
    configure(tree, **rules)
    expected = held if is_known else None
    assert reported_mib(tree, *slurms_limits(held, **rules), version) == expected


def test_memory_is_right_or_absent_whatever_the_rules(tree):
    draw = random.Random(11)
    tree.scope()
    known = 0
    for _ in range(20):
        rules = {
            "allowed": draw.choice([50, 97.3, 100, 101.5, 400]),
            "lowest": draw.choice([1, 30, 2000]),
            "most": draw.choice([60, 98.7, 100]),
        }
        configure(tree, **rules)
        tree.by = ["job"]
        held = {}
        for job, most in enumerate([50, 3000, NODE, NODE, NODE]):
            held[str(job)] = draw.randint(1, most)
            hard, soft = slurms_limits(held[str(job)], **rules)
            tree.write(tree.job(job), memory__max=hard, memory__high=soft)
        found = column(tree.collect().points, "slurm_node_job_use", "job", "memory_allocated_bytes")
        assert found == {job: held[job] * MIB for job in found}
        known += len(found)
    assert known > 60


def test_the_ceiling_is_known_where_no_job_can_hold_more(tree):
    configure(tree, most=90, line=f"NodeName=n1 RealMemory={NODE} MemSpecLimit=10000")
    assert reported_mib(tree, *slurms_limits(90_000, most=90)) == 90_000


def test_in_22_05_the_ceiling_is_a_share_of_the_physical_memory(tree):
    configure(tree, most=90)
    tree.write("proc", meminfo=f"MemTotal:       {105_000 * 1024 + 500} kB\nMemFree: 5 kB")
    assert reported_mib(tree, *slurms_limits(99_000, most=90, total=105_000)) is None
    assert reported_mib(tree, *slurms_limits(94_000, most=90, total=105_000)) == 94_000


def test_a_dynamic_nodes_memory_is_on_slurmds_command_line(tree):
    configure(tree, most=90, line="")
    limits = slurms_limits(5000, most=90)
    assert reported_mib(tree, *limits) is None
    tree.slurmd(40, "-Z", "--conf", f"RealMemory={NODE}")
    assert reported_mib(tree, *limits) == 5000


def test_no_job_holds_more_than_its_node(tree):
    configure(tree)
    assert reported_mib(tree, 105_000 * MIB, 105_000 * MIB) is None


@pytest.mark.parametrize(
    ("select", "mib", "is_known"),
    [
        ("", 500, True),
        ("", NODE, False),
        ("SelectType=select/cons_tres", 500, True),
        ("SelectType=select/cons_tres", NODE, True),
        ("SelectType=select/linear", 500, False),
    ],
)
def test_where_memory_may_not_be_scheduled_the_whole_node_is_no_allocation(
    tree, select, mib, is_known
):
    configure(tree)
    path = tree.folder / "no-slurm.conf"
    path.write_text(path.read_text().replace("SelectTypeParameters=CR_Core_Memory", select))
    assert reported_mib(tree, mib * MIB, mib * MIB) == (mib if is_known else None)


@pytest.mark.parametrize("missing", ["no-slurm.conf", "cgroup.conf"])
def test_without_slurms_files_no_limit_is_an_allocation(tree, missing):
    configure(tree)
    (tree.folder / missing).unlink()
    assert reported_mib(tree, 500 * MIB, 500 * MIB) is None


@pytest.mark.parametrize(("of_tree", "held"), [("4-5", None), ("0-7", 2)])
def test_a_v1_cpuset_that_may_be_inherited_is_no_allocation(tree, of_tree, held):
    tree.unconfigure()
    v1_job(tree)
    tree.write("sys/fs/cgroup/cpuset/slurm", cpuset__cpus=of_tree)
    assert tree.collect().row().get("cpus_allocated") == held


def test_a_v2_cpuset_that_is_only_effective_is_no_allocation(tree):
    tree.scope()
    tree.write(tree.job(7), cpuset__cpus__effective="0-63")
    tree.remove(f"{SCOPE}/job_7/cpuset.cpus")
    assert "cpus_allocated" not in tree.collect().row()
