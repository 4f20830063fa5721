"""`show --job` under PrivateData: what is hidden is never taken for absent."""

import os
import re

import pytest

from ..lab.daemon import wait_for
from ..lab.private import ORDINARY, STRANGER, UIDS, private_cluster
from ..lab.roots import RELEASES
from ..support import run_cli, write_config
from .screens import row, show

STRANGERS_JOB = 2
WAITING_JOB = 4


@pytest.fixture(scope="module", params=["22.05", "26.05"])
def cluster(request, database):
    with private_cluster(RELEASES[request.param], database) as cluster:
        cluster.queue_job(UIDS[STRANGER], "-n32")
        cluster.queue_job(UIDS[ORDINARY], "-n32")
        wait_for(lambda: "None" not in cluster.run("squeue -h -t PD -o %r"), "the reasons")
        yield cluster


@pytest.fixture
def config(cluster, tmp_path):
    return ["--config", write_config(tmp_path, **cluster.config)]


def as_user(cluster, user):
    return {**os.environ, "SLURM_JWT": cluster.token(user)}


@pytest.mark.parametrize(("option", "name"), [("--job", STRANGERS_JOB), ("--user", STRANGER)])
def test_what_may_be_hidden_is_not_called_unknown(cluster, config, option, name):
    done = run_cli("show", option, name, *config, env=as_user(cluster, ORDINARY), status=1)
    assert "may exist" in done.stderr
    assert "PrivateData=jobs" in done.stderr
    assert "has no" not in done.stderr


def test_a_user_gets_no_place_among_their_own_jobs_alone(cluster, config):
    screen = show("--job", WAITING_JOB, *config, env=as_user(cluster, ORDINARY))
    assert "PrivateData=jobs hides" in screen
    assert "Its place in the queue is unknown" in screen
    assert "at the head" not in screen
    assert row(screen, "it asks for").startswith("32 ")
    assert row(show("--job", WAITING_JOB, *config), "p").split()[1] == "2"


@pytest.mark.parametrize(
    ("option", "name"), [("--user", ORDINARY), ("--account", "lab"), ("--partition", "p")]
)
def test_a_view_says_that_others_jobs_are_hidden(cluster, config, option, name):
    screen = show(option, name, *config, env=as_user(cluster, ORDINARY))
    assert "PrivateData=jobs hides" in screen
    assert "! May be hidden: other users' jobs" in screen
    assert not re.search(rf"\b{STRANGER}\b", screen)
