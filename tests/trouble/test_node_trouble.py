"""Whose fault a quick failure is, and how often slurmdbd is asked."""

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.model.jobs import Resources
from slurm_collectors.model.usage import Event
from slurm_collectors.sources.commands.node_history import down_events, failures
from slurm_collectors.sources.io import LiveIO

from ..staging import NOW, fake_commands, job
from ..support import fields, isolated, select


def jobs(count, user, nodes, state="FAILED", seconds=2, name="run", start=500):
    end = "Unknown" if state == "RUNNING" else str(start + seconds)
    return [["1", user, state, str(start), end, nodes, name, ""]] * count


def spread(user, state, **more):
    return [row for node in "bcd" for row in jobs(9, user, node, state, **more)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (jobs(60, "1", "a"), {"a": 60}),
        (jobs(60, "1", "a") + spread("1", "RUNNING"), {"a": 60}),
        (jobs(60, "1", "a") + spread("1", "FAILED"), {}),
        (jobs(9, "1", "a", name="x") + spread("1", "FAILED"), {}),
        (spread("1", "FAILED") + jobs(99, "1", "n[1-50]", "RUNNING", name="other"), {}),
        (jobs(9, "1", "a") + jobs(9, "1", "e") + spread("1", "COMPLETED"), {"a": 9, "e": 9}),
        (jobs(7, "1", "a") + jobs(9, "2", "a") + spread("2", "FAILED"), {"a": 7}),
        (jobs(9, "1", "a") + jobs(1, "2", "a", "COMPLETED", start=501), {}),
        (jobs(9, "1", "a") + jobs(1, "2", "a", "RUNNING", start=1), {"a": 9}),
        (jobs(2, "1", "a", "NODE_FAIL", 60) + jobs(9, "1", "b", seconds=61), {"a": 2}),
        (jobs(1, "1", "n[1-6]", "COMPLETED", start=1) + spread("1", "FAILED"), {}),
        (jobs(60, "1", "a") + jobs(1, "2", "a") + jobs(1, "3", "a", "COMPLETED", start=600), {}),
        (
            jobs(3, "1", "a") + jobs(3, "2", "a") + jobs(1, "3", "a", "COMPLETED", start=600),
            {"a": 6},
        ),
        (
            jobs(1, "1", "a", start=1)
            + jobs(1, "1", "a", "COMPLETED", start=9)
            + jobs(60, "1", "a"),
            {"a": 60},
        ),
        (
            [row for user in "123" for node in "ab" for row in jobs(9, user, node)],
            {"a": 27, "b": 27},
        ),
        (spread("1", "FAILED") + spread("2", "FAILED"), {}),
        (jobs(9, "1", "a", "CANCELLED") + jobs(9, "1", "n[1-2]"), {}),
    ],
)
def test_whose_fault(rows, expected):
    assert failures(rows, 1000, 60)[0] == expected


def test_every_job_that_ended_counts_on_each_of_its_nodes():
    rows = jobs(2, "1", "n[1-2]") + jobs(3, "1", "n1", "CANCELLED") + jobs(4, "1", "n1", "RUNNING")
    assert failures(rows + jobs(1, "1", "None assigned"), 1000, 60)[1] == {"n1": 5, "n2": 2}


def test_down_events():
    spans = [
        ("a", 5, 20),
        ("a", 20, 30),
        ("a", 40, 40),
        ("a", 50, None),
        ("b", 10, 11),
        ("", 12, 13),
    ]
    events = [Event(*span, Resources()) for span in spans] + [Event("c", 15, 16, Resources(), True)]
    assert down_events(events, 10) == {"a": 2, "b": 1}


def collect_at(moment, folder, **scripts):
    io = LiveIO()
    io.now = lambda: moment
    keys = isolated(folder, sections=["node_trouble"], **fake_commands(folder, **scripts))
    return Collector(from_mapping(keys), io).collect().points()


@pytest.mark.parametrize("ending", ["true", "exit 1"])
def test_slurmdbd_is_asked_every_five_minutes_even_if_it_fails(tmp_path, ending):
    asked, counts = tmp_path / "asked", []
    for moment in (NOW, NOW + 299, NOW + 300):
        points = collect_at(moment, tmp_path, sacct=f'echo "$*" >> {asked}; {ending}')
        counts.append(len(asked.read_text().splitlines()))
        assert fields(points, "slurm_collector")["up"] == (ending == "true")
    assert counts == [1, 1, 2]
    assert f"--starttime=uts{NOW - 3600} " in asked.read_text()


@pytest.mark.parametrize(
    ("sacctmgr", "partial"),
    [
        ("echo \"Only 'accounting_storage/slurmdbd' is supported.\" >&2; exit 1", 0),
        # Our own message quotes this unreadable row, and must not be taken for sacctmgr's.
        ("echo 'a|b|c|d|e|f|this is supported'", 1),
    ],
)
def test_only_sacctmgrs_own_error_means_that_there_is_no_slurmdbd(tmp_path, sacctmgr, partial):
    script = f'case "$*" in *event*) {sacctmgr};; esac'
    health = fields(collect_at(NOW, tmp_path, sacctmgr=script), "slurm_collector")
    assert (health["up"], health["partial"]) == (1, partial)


@pytest.mark.parametrize(("failed", "others", "shown"), [(5, 5, 1), (5, 6, 0), (4, 0, 0)])
def test_a_few_failures_among_many_jobs_are_no_trouble(tmp_path, failed, others, shown):
    rows = jobs(failed, "1", "a") + jobs(others, "2", "a", "CANCELLED")
    text = "".join("${d}".join(row) + "\n" for row in rows)
    sacct = f'for x; do case $x in --delimiter=*) d=${{x#*=}};; esac; done; printf %s "{text}"'
    assert len(select(collect_at(NOW, tmp_path, sacct=sacct), "slurm_node_trouble")) == shown


def test_completing_and_then_zeros(tmp_path):
    places = (("n[1-2]", NOW - 30), ("n2", NOW - 900), ("n3", NOW - 29))
    rows = [f"{nodes}\x1d{end}\x1d{job('COMPLETING')}" for nodes, end in places]
    (tmp_path / "jobs").write_text("".join(f"{row}\n" for row in rows))
    for squeue, expected in ((f"cat {tmp_path}/jobs", [30, 900]), ("true", [0, 0])):
        found = select(collect_at(NOW, tmp_path, squeue=squeue), "slurm_node_trouble")
        assert [(p.tags["node"], p.fields["completing_seconds"]) for p in found] == [
            *zip(("n1", "n2"), expected)
        ]
