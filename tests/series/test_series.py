import contextlib
import sqlite3

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError
from slurm_collectors.sources.io import ReplayIO

from ..staging import NOW, job, node, stage
from ..support import column, fields, isolated, replay, select


@pytest.fixture
def collect_at(tmp_path):
    """Each call is a new run of the core, with only the state file in common."""

    def collect(seconds, limit=5000, **answers):
        recording = ReplayIO(stage(tmp_path, NOW + seconds, **answers))
        recording.uses_cache = True
        config = from_mapping(isolated(tmp_path, sections="nodes,jobs", max_series_per_tag=limit))
        return Collector(config, recording).collect().points()

    return collect


def running(points):
    return column(points, "slurm_user", "user", "jobs_running")


def test_an_ended_series_reads_zero_for_ten_minutes(collect_at):
    assert running(collect_at(0, jobs=[job()])) == {"ann": 1}
    assert set(fields(collect_at(60, jobs=[]), "slurm_user").values()) == {0}
    assert running(collect_at(659, jobs=[])) == {"ann": 0}
    assert running(collect_at(660, jobs=[])) == {}


def test_an_outage_gives_no_zeros_and_uses_none_up(collect_at):
    collect_at(0, jobs=[job(), job(user="bob")])
    collect_at(60, jobs=[job()])
    assert running(collect_at(120, jobs=["garbage"])) == {}
    assert running(collect_at(9000, jobs=[])) == {"ann": 0, "bob": 0}


def test_series_that_stay_the_same_are_not_written_again(collect_at, tmp_path):
    def stored():
        with contextlib.closing(sqlite3.connect(tmp_path / "state/state.db")) as state:
            return state.execute("SELECT * FROM memory WHERE key LIKE 'seen %'").fetchall()

    collect_at(0, jobs=[job(), job(user="bob")])
    collect_at(60, jobs=[job()])
    before = stored()
    assert running(collect_at(120, jobs=[job()])) == {"ann": 1, "bob": 0}
    assert stored() == before != []


def test_zeros_go_on_after_an_outage_for_the_time_that_was_left(collect_at):
    collect_at(0, jobs=[job()])
    collect_at(60, jobs=[])
    collect_at(60 + 400, jobs=[])
    collect_at(520, jobs=["garbage"])
    collect_at(9000, jobs=[])
    assert running(collect_at(9000 + 199, jobs=[])) == {"ann": 0}
    assert running(collect_at(9000 + 200, jobs=[])) == {}


def test_a_rejected_row_gives_no_zero(collect_at):
    collect_at(0, jobs=[job(), job(user="bob")])
    assert running(collect_at(60, jobs=[job(), "garbage"])) == {"ann": 1}


def test_a_clock_that_steps_back_does_not_prolong_zeros(collect_at):
    collect_at(0, jobs=[job()])
    collect_at(60, jobs=[])
    assert running(collect_at(-86400, jobs=[])) == {"ann": 0}
    assert running(collect_at(-86400 + 600, jobs=[])) == {}


def test_a_recovered_node_reads_zero(collect_at):
    collect_at(0, nodes=[node(state="DOWN")])
    assert fields(collect_at(60, nodes=[node()]), "slurm_node_problem")["active"] == 0


def test_folding_keeps_the_largest_and_the_total():
    points = replay("26.05", max_series_per_tag=2)
    cpus = column(points, "slurm_user", "user", "cpus_running")
    assert cpus == {"user3": 72, "user1": 40, "_other": 10 + 4 + 1}
    assert set(column(points, "slurm_fairshare", "user", "raw_usage")) == {"user3", "user1"}
    folded = column(points, "slurm_collector", "section", "series_folded")
    # 3 users and 2 accounts; 4 user associations and 3 accounts.
    assert (folded["jobs"], folded["fairshare"], folded["nodes"]) == (5, 7, 0)


def test_include_exclude_and_prefix():
    include, exclude = ["slurm_user", "slurm_cluster.gpus_*"], ["*.*_ratio", "hpc_user.*_pending*"]
    points = replay("26.05", prefix="hpc", include=include, exclude=exclude)
    assert {point.measurement for point in points} == {"hpc_user", "hpc_cluster", "hpc_collector"}
    assert all(x.startswith("gpus_") and "ratio" not in x for x in fields(points, "hpc_cluster"))
    assert set(select(points, "hpc_user")[0].fields) == {
        "jobs_running",
        "jobs_suspended",
        "cpus_running",
        "gpus_running",
        "memory_running_bytes",
    }


def test_a_pattern_that_matches_nothing_is_an_error():
    with pytest.raises(ConfigError, match=r"exclude: .*did you mean slurm_user\?"):
        replay("26.05", exclude="slurm_usr")


def test_a_schema_without_its_sections_is_warned_of(caplog):
    assert replay("26.05", schemas="sshare", sections="nodes") == []
    assert caplog.messages == ["the schema sshare has no values without the sections fairshare"]


def test_an_absurd_request_stops_no_zero(collect_at):
    collect_at(0, jobs=[job(user="bob")])
    assert running(collect_at(60, jobs=[job("PENDING", "mem=9000000T")])) == {"ann": 0, "bob": 0}


def test_names_that_keep_changing_do_not_fill_the_state_file(collect_at, tmp_path):
    for turn in range(5):
        jobs = [job(account=f"made-up-{turn}-{n}") for n in range(50)]
        points = collect_at(turn, limit=2, jobs=jobs)
    accounts = column(points, "slurm_account", "account", "jobs_running")
    assert accounts == {"made-up-4-0": 1, "made-up-4-1": 1, "_other": 48}
    with contextlib.closing(sqlite3.connect(tmp_path / "state/state.db")) as state:
        dump = "".join(state.iterdump())
    # Two that are sent, and three that have ended.
    assert dump.count("made-up") + dump.count(b"made-up".hex().upper()) == 5
