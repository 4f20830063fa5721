"""Pings that the lab does not give: more backups, and commands that fail."""

import threading
import time

import pytest

from slurm_collectors import collect
from slurm_collectors.errors import SourceError
from slurm_collectors.sources import daemons, readers
from slurm_collectors.state.cache import StateCache

from ..staging import fake_commands
from ..support import RECORDINGS, fields, isolated, run_cli, select

HANG = "exec sleep 60"
DBD = "echo 'slurmdbd(primary) at a is UP'"


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(readers, "LEAST_PROBE_SECONDS", 0.8)
    monkeypatch.setattr(daemons, "HEAD_START", 0.3)


def pings(*states):
    rows = (
        f"Slurmctld({f'backup{n}' if n else 'primary'}) at h is {x}" for n, x in enumerate(states)
    )
    return "; ".join(f"echo '{row}'" for row in rows)


def survey(folder, ping, request="true", sacctmgr=DBD, controllers=0, **keys):
    lines = ["SlurmctldHost=h"] * controllers + ["PartitionName=p"] * bool(controllers)
    (folder / "no-slurm.conf").write_text("\n".join(["ClusterName=c", *lines]))
    scontrol = f'case "$*" in ping) {ping};; *licenses) {request};; esac'
    commands = fake_commands(folder, scontrol=scontrol, sacctmgr=sacctmgr)
    points = collect(isolated(folder, sections=["daemons"], **commands, **keys))
    health, found = fields(points, "slurm_collector"), select(points, "slurm_daemon")
    shown = [" ".join(map(str, [p.tags["role"], *p.fields.values()])) for p in found]
    return shown, health["up"], health["partial"]


@pytest.mark.parametrize(("request_", "active"), [("true", 1), ("exit 1", 0)])
def test_the_first_that_is_up_is_in_charge_once_it_answers(tmp_path, request_, active):
    found = survey(tmp_path, pings("DOWN", "DOWN", "UP", "UP"), request_)
    controllers = ["primary 0 0", "backup 0 0", f"backup2 1 {active}", "backup3 1 0"]
    assert found == ([*controllers, "primary 1"], 1, 0)


def test_a_primary_that_is_up_needs_no_second_rpc_and_all_down_is_a_value(tmp_path):
    asked = tmp_path / "asked"
    assert survey(tmp_path, pings("UP"), f"touch {asked}", controllers=1)[0][0] == "primary 1 1"
    assert survey(tmp_path, f"{pings('DOWN')}; exit 1")[:2] == (["primary 0 0", "primary 1"], 1)
    assert not asked.exists()


@pytest.mark.slow
def test_a_ping_that_hangs(tmp_path):
    assert survey(tmp_path, HANG, controllers=2)[0] == ["primary 1 1", "backup 0 0", "primary 1"]
    # Any of three could be the one that answers.
    assert survey(tmp_path, HANG, controllers=3, timeout=2) == (["primary 1"], 1, 1)
    found = survey(tmp_path, HANG, HANG, controllers=2, timeout=2)
    assert found == (["primary 0 0", "primary 1"], 1, 1)


@pytest.mark.parametrize(
    ("sacctmgr", "expected", "partial"),
    [
        (
            f"{DBD.replace('UP', 'DOWN')}; {DBD.replace('primary', 'backup')}",
            ["primary 0", "backup 1"],
            0,
        ),
        (f'[ "$1" != ping ] || {HANG}', ["primary 1"], 0),
        (HANG, ["primary 0"], 0),
        ("echo 'cannot load a library' >&2; exit 127", [], 1),
    ],
)
@pytest.mark.slow
def test_slurmdbd(tmp_path, sacctmgr, expected, partial):
    assert survey(tmp_path, pings("UP"), sacctmgr=sacctmgr) == (
        ["primary 1 1", *expected],
        1,
        partial,
    )


def test_a_command_that_cannot_ping_is_no_dead_controller(tmp_path):
    assert survey(tmp_path, "echo 'cannot parse slurm.conf' >&2; exit 1") == ([], 0, 0)


def test_a_recording_from_before_the_section_replays():
    for manifest in (RECORDINGS / "format-1").rglob("recording.json"):
        shown = run_cli("collect", "--replay", manifest.parent, status=0).stdout
    assert "section=daemons unsupported=1i" in shown


@pytest.mark.slow
@pytest.mark.parametrize("is_restd_hung", [False, True])
def test_through_slurmrestd_a_frozen_slurmdbd_is_left_alone(is_restd_hung):
    asked, cache, thaw = [], StateCache(), threading.Event()

    def hang():
        asked.append(1)
        thaw.wait()

    ping = thaw.wait if is_restd_hung else lambda: [True]
    checks = daemons.DaemonChecks(ping, thaw.wait, True), daemons.DaemonChecks(hang, None, True)
    for _ in range(2):
        probe_deadline = readers.ProbeDeadline(time.monotonic() + 1.5)
        probe_deadline.others_are_read.set()
        lines = daemons.ping_daemons(*checks, lambda: 1, probe_deadline, cache)
        if is_restd_hung:
            with pytest.raises(SourceError, match="slurmrestd did not answer"):
                list(lines)
        else:
            assert list(lines)[1] == b'["slurmdbd","primary",false,null]\n'
    thaw.set()
    assert len(asked) == 1 + is_restd_hung
