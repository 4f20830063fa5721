"""Whose view a collection has, and of which cluster, on real daemons."""

import signal

import pytest

import slurm_collectors

from .lab.private import OPERATOR, ORDINARY, private_cluster
from .lab.roots import RELEASES
from .support import fields, isolated, run_cli, select, write_config


@pytest.fixture(scope="module", params=["22.05", "24.11", "26.05"])
def private(request, database):
    with private_cluster(RELEASES[request.param], database) as cluster:
        yield cluster


@pytest.mark.parametrize("source", ["cli", "rest"])
@pytest.mark.parametrize(
    ("user", "cpus", "partial"), [("root", 6, 0), (OPERATOR, 6, 0), (ORDINARY, 2, 1)]
)
def test_root_with_a_token_has_its_users_view(
    private, tmp_path, monkeypatch, source, user, cpus, partial
):
    reach = private.config if source == "cli" else {"rest": {"url": private.rest_url()}}
    monkeypatch.setenv("SLURM_JWT", private.token(user))
    points = slurm_collectors.collect(isolated(tmp_path, source=source, sections="jobs", **reach))
    assert fields(points, "slurm_cluster")["cpus_running"] == cpus
    assert fields(points, "slurm_collector")["partial"] == partial


def test_another_clusters_commands_fill_in_nothing(private, references, tmp_path):
    remote = references("24.11")
    (tmp_path / "token").write_text(remote.token())
    rest = {"url": remote.rest_url(), "token_file": tmp_path / "token"}
    keys = isolated(tmp_path, source="rest", rest=rest, sections="jobs,limits", **private.config)
    points = slurm_collectors.collect(keys)
    assert {point.tags["cluster"] for point in points} == {"lab"}
    assert fields(points, "slurm_cluster")["jobs_pending"] == 57
    assert fields(points, "slurm_collector", section="limits") == {"unsupported": 1}
    assert not select(points, "slurm_limit")


def test_doctor_asks_slurmdbd(private, tmp_path):
    (tmp_path / "token").write_text(private.token())
    rest = {"url": private.rest_url(), "token_file": str(tmp_path / "token")}
    configs = [
        write_config(tmp_path, "cli.yaml", **private.config),
        write_config(tmp_path, "rest.yaml", source="rest", rest=rest),
    ]
    for config in configs:
        assert (
            "ok      accounting: slurmdbd answers" in run_cli("doctor", "--config", config).stdout
        )
    private.daemons["slurmdbd"].stop(signal.SIGKILL)
    try:
        for config in configs:
            text = run_cli("doctor", "--config", config).stdout
            assert "warning accounting: slurmdbd does not answer" in text
    finally:
        private.daemons["slurmdbd"].start()
