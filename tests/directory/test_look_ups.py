import grp
import pwd
import signal

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.io import ReplayIO

from ..lab.slapd import ADMIN, BASE, PASSWORD, Slapd
from ..staging import NOW, job, stage
from ..support import column, fields, isolated, replay, select

PEOPLE = {"ann": "Physics", "Bob": "Génie, civil", "odd(*)": "Arts", "blank": None}
PEOPLE.update((f"u{n}", "Physics") for n in range(245))
JOBS = [job(user=user) for user in [*map(str.lower, PEOPLE), "a*"]]
RIGHT = {"Physics": 246, "Génie, civil": 1, "Arts": 1, "unknown": 2}


def test_groups_have_their_primary_members(tmp_path):
    own = grp.getgrgid(pwd.getpwnam("root").pw_gid).gr_name
    recording = stage(tmp_path, jobs=[job(user="root"), job(user="7001")])
    points = replay(recording, groups=[own, "daemon", "no-such-group"])
    assert column(points, "slurm_group", "group", "jobs_running") == {own: 1, "daemon": 0}
    assert fields(points, "slurm_collector", section="groups")["partial"] == 1


def test_groups_have_their_listed_members(tmp_path, monkeypatch):
    monkeypatch.setattr(
        grp, "getgrnam", lambda name: grp.struct_group((name, "", 9, ["user1", "user3"]))
    )
    assert column(replay("26.05", groups="g"), "slurm_group", "group", "cpus_running") == {"g": 112}


def test_groups_are_absent_when_jobs_failed(tmp_path):
    points = replay(stage(tmp_path, jobs=["garbage"]), groups="daemon")
    assert not select(points, "slurm_group")
    assert fields(points, "slurm_collector", section="groups")["up"] == 0


@pytest.fixture
def slapd():
    with Slapd(PEOPLE) as server:
        yield server


@pytest.fixture
def collect(slapd, tmp_path):
    def collect(seconds=0, timeout=30, **changes):
        ldap = {"url": slapd.ldaps, "base": BASE, "attribute": "departmentnumber"}
        ldap.update({"bind_dn": ADMIN, "password": PASSWORD, "ca_file": slapd.ca_file, **changes})
        recording = ReplayIO(stage(tmp_path, NOW + seconds, jobs=JOBS))
        recording.uses_cache = True
        config = from_mapping(isolated(tmp_path, sections="jobs", ldap=ldap, timeout=timeout))
        points = Collector(config, recording).collect().points()
        health = fields(points, "slurm_collector", section="ldap")
        return (
            column(points, "slurm_ldap", "value", "jobs_running"),
            health["up"],
            health["partial"],
        )

    return collect


@pytest.mark.lab
def test_look_ups_are_escaped_batched_and_cached(slapd, collect):
    assert collect() == collect(3600) == (RIGHT, 1, 0)
    assert slapd.daemon.output().count(" SRCH base=") == 3


@pytest.mark.lab
def test_start_tls_and_a_password_file(slapd, collect, tmp_path):
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    assert collect(url=slapd.ldap, password=None, password_file=tmp_path / "password") == (
        RIGHT,
        1,
        0,
    )


@pytest.mark.lab
def test_the_cache_serves_while_the_directory_is_down_or_frozen(slapd, collect):
    collect()
    slapd.daemon.send(signal.SIGSTOP)
    assert collect(90_000, timeout=2) == (RIGHT, 0, 1)
    slapd.daemon.stop()
    assert collect(90_060) == (RIGHT, 0, 1)
    slapd.daemon.start()
    assert collect(90_120) == (RIGHT, 1, 0)


@pytest.mark.lab
def test_an_untrusted_certificate_or_a_wrong_password_gives_no_values(slapd, collect, caplog):
    assert collect(ca_file=None) == collect(ca_file=None, url=slapd.ldap) == ({}, 0, 0)
    assert " BIND " not in slapd.daemon.output()
    assert collect(password="wrong horse") == ({}, 0, 0)
    assert "Invalid credentials" in caplog.text
    assert "horse" not in caplog.text
