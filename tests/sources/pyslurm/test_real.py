"""Against real builds of pyslurm."""

import shutil
import signal

import pytest

from slurm_collectors import collect

from ...lab.daemon import wait_for
from ...lab.reference import reference_cluster
from ...support import column, fields, isolated
from ..agreement import assert_agreement, awkward_cluster
from ..single_jobs import outline, read_queue
from .builds import FORCED, VARIABLE, pyslurm_keys, python_of, root_of

pytestmark = [pytest.mark.lab, pytest.mark.unpackaged]


@pytest.fixture(params=FORCED)
def release(request):
    return request.param


@pytest.fixture
def root(release, tmp_path):
    found = root_of(release)
    if found is None:
        pytest.skip(f"{VARIABLE} names no folder with Slurm and pyslurm {release}")
    with python_of(found, tmp_path):
        yield found


def test_the_points_are_those_of_the_commands(root, release, database, tmp_path):
    with reference_cluster(root, database) as cluster:
        keys = pyslurm_keys(cluster, tmp_path)
        assert_agreement(cluster, keys, FORCED[release])
        assert_agreement(cluster, keys, [], ["local_node"])
        commands = {**keys, **cluster.config, "source": "cli"}
        wait_for(
            lambda: outline(read_queue(keys)[0]) == outline(read_queue(commands)[0]),
            lambda: f"the queue of the commands, not {outline(read_queue(keys)[0])}",
        )
        assert_agreement(cluster, {**keys, **cluster.config}, [], ["fairshare", "limits"])


def test_an_awkward_cluster_then_an_outage(root, database, tmp_path):
    with awkward_cluster(root, database) as cluster:
        keys = pyslurm_keys(cluster, tmp_path)
        no_future_nodes = ["slurm_*node_state.nodes * future", "slurm_collector.rows * node*"]
        assert_agreement(cluster, keys, no_future_nodes, ["nodes", "jobs", "node_detail"])
        assert_agreement(cluster, {**keys, **cluster.config}, [], ["fairshare"])
        points = collect(keys)
        assert column(points, "slurm_user", "user", "gpus_pending")["user3"] == 2
        assert fields(points, "slurm_gpu_type", type="t4")["allocated"] == 1

        for blow in (signal.SIGSTOP, signal.SIGKILL):
            cluster.daemons["slurmctld"].send(blow)
            points = collect({**keys, "timeout": 2, "sections": ["nodes", "jobs"]})
            assert [(p.tags["cluster"], p.fields["up"]) for p in points] == [("awkward", 0)] * 2


def test_a_build_for_another_slurm_says_what_to_install(tmp_path, monkeypatch, caplog):
    old, new = map(root_of, FORCED)
    if not (old and new):
        pytest.skip(f"{VARIABLE} does not name both releases")
    folder = old.new_folder("upgraded")
    (library,) = (new.path / "usr").rglob("libslurmfull.so")
    shutil.copy(library, folder)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    with python_of(old, tmp_path):
        (health,) = collect(isolated(tmp_path, source="pyslurm", sections=["licenses"]))
    shutil.rmtree(folder)
    assert health.fields["up"] == 0
    assert "pyslurm is for Slurm 24.11, but libslurm is 25.11; install" in caplog.text
