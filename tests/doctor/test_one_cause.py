"""When nothing can be read, `doctor` names the cause first and once, and exits 1."""

import contextlib
import os
import shlex
import signal

import pytest

from ..lab.cluster import CLIENTS, Cluster, node
from ..lab.daemon import Daemon, free_port
from ..lab.roots import ALL_RELEASES
from ..staging import fake_commands
from .reports import doctor, problems

DOWN = "echo 'Slurmctld(primary) at head is DOWN'; exit 1"


@pytest.fixture(scope="module", params=["22.05", "26.05"])
def cluster(request, database):
    layout = [node("n1"), "PartitionName=main Nodes=n1 Default=YES"]
    # A command tries a stopped controller again for this long.
    settings = {"MessageTimeout": 4}
    with Cluster(ALL_RELEASES[request.param], database, layout, settings=settings) as started:
        yield started


def real_commands(cluster, folder, conf):
    """The lab's own wrappers set SLURM_CONF, and so would override cli.slurm_conf."""
    (folder / "bin").mkdir()
    for name in CLIENTS:
        command = shlex.join(cluster.root.command(f"/usr/bin/{name}"))
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return {"cli": {"bin_dir": str(folder / "bin"), "slurm_conf": str(conf)}}


@contextlib.contextmanager
def stopped(daemon):
    daemon.stop()
    try:
        yield
    finally:
        daemon.start()


def the_cause(folder, *options, **keys):
    findings = doctor(folder, *options, status=1, **keys)
    assert problems(findings) == findings[:1]
    assert not [text for text in findings if text.startswith("ok controller")]
    return findings[0]


@pytest.mark.lab
def test_a_working_cluster_has_no_error(cluster, tmp_path):
    findings = doctor(tmp_path, status=0, **real_commands(cluster, tmp_path, cluster.conf))
    assert [text for text in findings if text.startswith("ok controller: cluster lab answers")]


@pytest.mark.lab
def test_a_stopped_controller(cluster, tmp_path):
    (tmp_path / "token").write_text(cluster.token())
    rest = {"url": cluster.rest_url(), "token_file": str(tmp_path / "token")}
    (tmp_path / "token").chmod(0o600)
    with stopped(cluster.daemons["slurmctld"]):
        by_commands = the_cause(tmp_path, groups=["root"], **cluster.config)
        by_pings = the_cause(tmp_path, "--only", "daemons", **cluster.config)
        by_rest = the_cause(tmp_path, source="rest", rest=rest)
    assert by_commands.startswith("error controller: slurmctld on ")
    assert "is down" in by_commands
    assert by_pings == by_commands
    # The slurmrestd of 22.05 says only "Unspecified error".
    assert "nothing can be read: slurmrestd answered HTTP 5" in by_rest
    assert "slurmctld" in by_rest


@pytest.mark.lab
def test_a_slurm_conf_that_does_not_exist(cluster, tmp_path):
    missing = cluster.folder / "slrum.conf"
    cause = the_cause(tmp_path, **real_commands(cluster, tmp_path, missing))
    assert cause.startswith(f"error slurm.conf: cli.slurm_conf names {missing}, which does not")


@pytest.mark.lab
def test_a_slurm_conf_that_slurm_refuses(cluster, tmp_path):
    conf = cluster.folder / "misspelt.conf"
    conf.write_text("Clustre=lab\n" + cluster.conf.read_text())
    cause = the_cause(tmp_path, **real_commands(cluster, tmp_path, conf))
    assert cause.startswith("error slurm.conf: ")
    assert "unrecognized key: Clustre" in cause


@pytest.mark.lab
def test_a_stopped_munged(cluster, tmp_path):
    with stopped(cluster.daemons["munged"]):
        assert the_cause(tmp_path, **cluster.config).startswith("error munge: ")


@pytest.mark.lab
def test_another_munge_key(cluster, tmp_path):
    other = cluster.folder / "other"
    other.with_suffix(".key").write_bytes(os.urandom(128))
    other.with_suffix(".key").chmod(0o600)
    files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
    options = [f"--{option}={other}.{end}" for option, end in files.items()]
    munged = cluster.root.daemon_command("munged", "-F", "-f", *options)
    conf = other.with_suffix(".conf")
    conf.write_text(cluster.conf.read_text().replace("munge.sock", "other.sock"))
    with Daemon(munged, other.with_suffix(".log"), other.with_suffix(".sock").exists):
        cause = the_cause(tmp_path, **real_commands(cluster, tmp_path, conf))
    assert "refuses this host" in cause
    assert "munge key" in cause


@pytest.mark.lab
def test_a_frozen_controller(cluster, tmp_path):
    cluster.daemons["slurmctld"].send(signal.SIGSTOP)
    try:
        cause = the_cause(tmp_path, timeout=3, **cluster.config)
    finally:
        cluster.daemons["slurmctld"].send(signal.SIGCONT)
    assert cause.startswith("error controller: slurmctld ")


@pytest.mark.lab
def test_a_token_that_slurm_refuses(cluster, tmp_path):
    token = cluster.token()[:-8] + "A" * 8
    (tmp_path / "token").write_text(token)
    (tmp_path / "token").chmod(0o600)
    rest = {"url": cluster.rest_url(), "token_file": str(tmp_path / "token")}
    cause = the_cause(tmp_path, source="rest", rest=rest)
    assert "token" in cause.partition("fix:")[0], cause
    assert token not in cause


def test_missing_commands(tmp_path):
    assert the_cause(tmp_path).startswith("error commands: scontrol is not in ")


def test_a_slurmrestd_that_is_not_there(tmp_path):
    rest = {"url": f"http://127.0.0.1:{free_port()}"}
    cause = the_cause(tmp_path, source="rest", rest=rest)
    assert cause.startswith("error slurmrestd: nothing can be read: cannot reach slurmrestd")


def test_an_outage_does_not_hide_a_fault_that_has_another_cause(tmp_path):
    keys = fake_commands(tmp_path, scontrol=DOWN, squeue="exit 1", sshare="exit 1", sdiag="exit 1")
    (tmp_path / "no-slurm.conf").touch()
    findings = doctor(tmp_path, status=1, plugins=["gone.py"], **keys)
    assert [text.partition(":")[0] for text in problems(findings)] == [
        "error controller",
        "warning gone",
    ]
