"""`show --partition`, on staged recordings."""

from ..staging import NOW, job, node, partition, stage
from ..support import run_cli
from .screens import on_terminal, piped, queued, table, waiting


def view(tmp_path, name="p", status=0, **answers):
    return piped("--replay", stage(tmp_path, **answers), "--partition", name, status=status)


def test_buckets_count_the_nodes_and_users_count_the_partitions_own_jobs(tmp_path):
    nodes = [
        node("n1", "MIXED", partitions="p,q", alloc=5, alloc_mem=2048),
        node("n2", "DOWN", tail=f" Reason=psu [root@{NOW - 3600}]"),
        node("n3", "DOWN", partitions="q", tail=f" Reason=elsewhere [root@{NOW}]"),
    ]
    jobs = [queued(1, tres="cpu=2,mem=1G"), queued(2, tres="cpu=3", partition="q", user="bob")]
    lines = view(tmp_path, nodes=nodes, jobs=jobs, partitions=[partition(), partition("q")])
    assert lines[0] == "Partition p on lab: 1 job running, 0 pending"
    assert {"State UP", "Nodes 2: 1 mixed, 1 down", "Overlaps q"} <= set(lines)
    assert table(lines, "Buckets") == [
        "allocated 5 2",
        "free 3 6",
        "unavailable 8 8",
        "(total) 16 16",
        "Of the 5 allocated CPUs, running jobs of this partition hold 2.",
    ]
    assert table(lines, "Problem nodes") == ["n2 1 down 1 h psu"]
    assert table(lines, "Users") == ["ann 2 0 1 0"]


def test_the_head_has_the_eligible_jobs_by_priority_and_counts_the_rest(tmp_path):
    jobs = [waiting(n, priority=10 * n) for n in range(1, 8)]
    jobs += [
        waiting(8, "Dependency", priority=900),
        waiting(9, priority=800, partition="q"),
        waiting("10_[1-3]", "Resources", priority=65, nodes=2, tres="cpu=16", user="bob"),
    ]
    lines = view(tmp_path, nodes=[node()], jobs=jobs)
    assert lines[0] == "Partition p on lab: 0 jobs running, 11 pending (10 eligible)"
    assert table(lines, "Head of the queue") == [
        "7 ann 70 1 1 0 1 min Priority",
        "10_[1-3] bob 65 2 16 0 1 min Resources",
        "6 ann 60 1 1 0 1 min Priority",
        "5 ann 50 1 1 0 1 min Priority",
        "4 ann 40 1 1 0 1 min Priority",
        "Behind these: 3 eligible jobs.",
    ]


def test_a_closed_partition_has_nothing_free(tmp_path):
    lines = view(tmp_path, nodes=[node()], jobs=[], partitions=[partition(state="DRAIN")])
    assert any(line.startswith("State DOWN, DRAIN or INACTIVE") for line in lines)
    assert table(lines, "Buckets") == [
        "allocated 0 0",
        "free 0 0",
        "unavailable 8 8",
        "(total) 8 8",
    ]


def test_a_partition_without_nodes(tmp_path):
    partitions = [partition(), "PartitionName=q Nodes=(null) State=UP TotalCPUs=0 TotalNodes=0"]
    lines = view(tmp_path, "q", nodes=[node()], jobs=[], partitions=partitions)
    assert lines == ["Partition q on lab: no jobs", "", "State UP", "Nodes none"]


def test_a_recording_without_ids_has_all_but_the_head(tmp_path):
    lines = view(tmp_path, nodes=[node()], jobs=[job("PENDING", reason="Priority")])
    assert table(lines, "Why jobs wait") == ["Priority 1 1 0 1 min -"]
    assert "The head of the queue is unknown without the single jobs." in lines


def test_jobs_that_could_not_be_read_are_not_called_none(tmp_path):
    lines = view(tmp_path, status=1, nodes=[node()], jobs=["garbage"])
    assert lines[0] == "Partition p on lab: jobs unknown"
    assert "free 8 8" in lines


def test_an_unknown_partition_gets_the_nearest_name():
    done = run_cli("show", "--demo", "--partition", "gpus", status=None)
    assert done.returncode != 0
    assert "no partition 'gpus'; did you mean gpu?" in done.stderr


def test_the_demos_partitions_fit_a_terminal():
    lines = on_terminal(80, "--demo", "--partition", "all")
    assert max(map(len, lines)) <= 80
    assert "…" not in "".join(lines)
