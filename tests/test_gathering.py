"""What a collection remembers, whose view it has, and how long it may take."""

import logging
import time

import pytest

from slurm_collectors import schemas
from slurm_collectors.collection import Collector
from slurm_collectors.collection.collector import TOO_SLOW
from slurm_collectors.collection.visibility import flag_own_view
from slurm_collectors.config import from_mapping
from slurm_collectors.metrics import workload
from slurm_collectors.model.controller import Scheduler
from slurm_collectors.model.jobs import JobGroup, Resources
from slurm_collectors.model.snapshot import ReadResult, Results, SectionStatus
from slurm_collectors.sources.io import LiveIO

from .sources.rest.server import Server, jwt, reply
from .staging import NOW, fake_commands, job, settings
from .support import column, fields, isolated, select


class At(LiveIO):
    def __init__(self, moment):
        super().__init__()
        self.now = lambda: moment


def collect(folder, moment=NOW, scripts=None, **keys):
    keys = {**isolated(folder, **fake_commands(folder, **(scripts or {}))), **keys}
    return Collector(from_mapping(keys), At(moment)).collect()


def printing(folder, name, rows):
    (folder / name).write_text("".join(f"{row}\n" for row in rows))
    return f"cat '{folder / name}'"


def configured(folder, **changes):
    show = printing(folder, "settings", settings(**changes))
    return {"scontrol": f'case "$*" in *"show config"*) {show};; esac'}


@pytest.mark.parametrize(("later", "name"), [(0, "old"), (899, "old"), (900, "new"), (-1, "new")])
def test_settings_are_kept_for_fifteen_minutes(tmp_path, later, name):
    collect(tmp_path, NOW, configured(tmp_path, ClusterName="old"), sections="jobs")
    second = collect(
        tmp_path, NOW + later, configured(tmp_path, ClusterName="new"), sections="jobs"
    )
    assert second.snapshot.cluster == name


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SLURM_CONF_SERVER", "other:6817"), ("SLURM_JWT", jwt(sun="daemon")), ("", "")],
)
def test_another_cluster_or_user_has_a_cache_of_its_own(tmp_path, monkeypatch, variable, value):
    collect(tmp_path, NOW, configured(tmp_path, ClusterName="old"), sections="jobs")
    cli = fake_commands(tmp_path)["cli"]
    if variable:
        monkeypatch.setenv(variable, value)
    else:
        cli["slurm_conf"] = str(tmp_path / "other.conf")
    scripts = configured(tmp_path, ClusterName="new")
    assert collect(tmp_path, NOW, scripts, sections="jobs", cli=cli).snapshot.cluster == "new"


@pytest.mark.parametrize("key", ["user", "token_file", "token_command"])
def test_each_user_of_slurmrestd_has_a_cache_of_its_own(tmp_path, key):
    def name(user):
        (tmp_path / user).write_text(jwt(sun=user))
        values = {"user": user, "token_file": tmp_path / user, "token_command": f"echo {user}"}
        return server.collector(**{key: values[key]}).collect().snapshot.cluster

    with Server(tmp_path) as server:
        assert name("ann") == "alpha"
        server.answers["ping"] = reply({"meta": {"slurm": {"cluster": "beta"}}})
        assert (name("ann"), name("bob")) == ("alpha", "beta")
    assert b"echo" not in (tmp_path / "state/state.db").read_bytes()


@pytest.mark.parametrize(
    ("token", "partial"),
    [
        (jwt(sun="root"), 0),
        (jwt(sun="daemon"), 1),
        (jwt(username="daemon"), 1),
        (jwt(sun="no such user"), 1),
        (jwt(preferred_username="root"), 1),
    ],
)
def test_the_commands_see_what_the_tokens_user_sees(tmp_path, monkeypatch, token, partial):
    monkeypatch.setenv("SLURM_JWT", token)
    points = collect(tmp_path, NOW, configured(tmp_path, PrivateData="jobs"), sections="jobs")
    assert fields(points.points(), "slurm_collector")["partial"] == partial


def limits_through_rest(server, **keys):
    keys = {**server.keys(["limits", "licenses"]), **fake_commands(server.folder), **keys}
    return Collector(from_mapping(keys)).collect()


def test_the_commands_fill_in_only_for_their_own_cluster(tmp_path):
    (tmp_path / "no-slurm.conf").write_text("ClusterName=lab\n")
    with Server(tmp_path) as server:
        other = limits_through_rest(server)
        server.answers["ping"] = reply({"meta": {"slurm": {"cluster": "lab"}}})
        same = limits_through_rest(server, state_dir=tmp_path / "second")
    assert {point.tags["cluster"] for point in other.points()} == {"alpha"}
    assert not select(other.points(), "slurm_limit")
    assert fields(other.points(), "slurm_collector", section="limits") == {"unsupported": 1}
    assert "serve cluster lab, not alpha" in other.snapshot.health["limits"].error
    assert fields(same.points(), "slurm_limit", account="arts", resource="cpu")["limit"] == 100


def test_the_commands_do_not_fill_in_for_a_slurmrestd_that_has_never_answered(tmp_path):
    with Server(tmp_path) as server:
        server.answers["ping"] = reply(b"", 502)
        points = limits_through_rest(server).points()
    assert column(points, "slurm_collector", "section", "up") == {"limits": 0, "licenses": 1}
    assert not select(points, "slurm_limit")


@pytest.mark.parametrize(("keys", "partial"), [({}, 1), ({"cluster": "Lab"}, 0)])
def test_a_name_taken_from_the_commands_is_flagged_until_confirmed(tmp_path, keys, partial):
    with Server(tmp_path) as server:
        server.answers["ping"] = reply({"meta": {}})
        for _ in range(2):
            points = limits_through_rest(server, **keys).points()
            flags = column(points, "slurm_collector", "section", "partial")
            assert flags == {"limits": partial, "licenses": partial}


@pytest.fixture
def slow_job_fields(monkeypatch):
    """Makes each call cost 4 s of a clock that the test steps."""
    # A module that was first imported during the test would keep the slow function for ever.
    schemas.load("native")
    real_clock, real_fields, lost = time.monotonic, workload.job_fields, [0]

    def job_fields(*arguments):
        lost[0] += 4
        return real_fields(*arguments)

    monkeypatch.setattr(time, "monotonic", lambda: real_clock() + lost[0])
    monkeypatch.setattr(workload, "job_fields", job_fields)
    return lost


def many_jobs(folder):
    return {"squeue": printing(folder, "jobs", [job()] * 500)}


def test_the_duration_covers_computing_the_metrics(tmp_path, slow_job_fields):
    points = collect(tmp_path, NOW, many_jobs(tmp_path), timeout=3600).points()
    durations = column(points, "slurm_collector", "section", "duration_seconds")
    assert durations["jobs"] >= slow_job_fields[0] >= 4 * 7
    assert fields(points, "slurm_cluster")["jobs_running"] == 500


def test_a_section_too_slow_to_compute_fails_and_the_rest_arrive(tmp_path, slow_job_fields):
    done = collect(tmp_path, NOW, many_jobs(tmp_path), timeout=22, groups=["root"])
    assert slow_job_fields[0] <= 24
    assert done.failures == dict.fromkeys(("jobs", "groups"), TOO_SLOW)
    health = fields(done.points(), "slurm_collector", section="jobs")
    assert health["duration_seconds"] >= 4
    assert "last_success_timestamp_seconds" not in health
    cluster = fields(done.points(), "slurm_cluster")
    assert cluster["cpus_allocated"] == 127
    assert "jobs_running" not in cluster
    assert not select(done.points(), "slurm_user")


def test_a_state_folder_that_cannot_be_used_is_logged_once(tmp_path, caplog):
    (tmp_path / "state/state.db").mkdir(parents=True)
    collector = Collector(from_mapping(isolated(tmp_path, **fake_commands(tmp_path))))
    collector.collect()
    collector.collect()
    (warning,) = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
    assert "collecting without the state file" in warning


@pytest.mark.parametrize(
    ("users", "counted", "partial"),
    [
        (["ann"], None, True),
        ([], None, True),
        (["ann", "bob"], None, False),
        (["ann"], 1, False),
        ([], 0, False),
        (["ann"], 2, True),
    ],
)
def test_a_view_with_no_other_users_job_is_in_doubt_unless_sdiag_agrees(users, counted, partial):
    groups = [JobGroup("running", ("p",), user, "", "", "", Resources()) for user in users]
    results = Results(jobs=ReadResult(SectionStatus(rows=len(groups)), groups))
    if counted is not None:
        figures = {"jobs_running": min(counted, 1), "jobs_pending": max(counted - 1, 0)}
        results["scheduler"] = ReadResult(SectionStatus(), Scheduler(figures, [], []))
    flag_own_view(results, "ann")
    assert bool(results["jobs"].status.partial) == partial
