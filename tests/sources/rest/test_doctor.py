import time

import pytest

from slurm_collectors.config import from_mapping
from slurm_collectors.doctor.rest import checks
from slurm_collectors.model.controller import Scheduler
from slurm_collectors.model.snapshot import SectionStatus

from ...support import run_cli, snapshot_of, write_config
from .server import jwt, reply
from .test_answers import job


def warnings(snapshot=None, **rest):
    """No check makes a request, so these addresses are never reached."""
    found = checks(
        from_mapping({"source": "rest", "rest": rest}), snapshot or snapshot_of(0, "alpha")
    )
    return " ".join(finding.text for finding in found if finding.level == "warning")


@pytest.mark.slow
@pytest.mark.parametrize("count", [5000, 5001])
def test_a_long_queue(server, tmp_path, count):
    server.answers["jobs"] = reply({"jobs": [job()] + [job(job_state="FAILED")] * (count - 1)})
    done = run_cli("doctor", "--config", write_config(tmp_path, **server.keys(["jobs"])))
    assert ("use source cli" in " ".join(done.stdout.split())) == (count > 5000)


def test_a_queue_too_long_to_read():
    health = {
        "jobs": SectionStatus(error="no answer by the deadline"),
        "scheduler": SectionStatus(),
    }
    scheduler = Scheduler({"jobs_pending": 80_000, "jobs_running": 20_000}, [], [])
    assert "100,000 jobs" in warnings(snapshot_of(0, "alpha", health=health, scheduler=scheduler))


@pytest.mark.parametrize(
    ("url", "is_exposed"),
    [
        ("http://ctl.invalid:6820", True),
        ("https://ctl.invalid:6820", False),
        ("http://localhost:6820", False),
        ("http://[::1]:6820", False),
        ("unix:/absent/socket", False),
    ],
)
def test_a_token_over_plain_http(url, is_exposed):
    assert ("plain HTTP" in warnings(url=url, token_command="true")) == is_exposed
    assert not warnings(url=url)


@pytest.mark.parametrize("mode", [0o640, 0o644])
def test_a_token_file_that_all_can_read(tmp_path, mode):
    (path := tmp_path / "token").write_text(jwt(exp=time.time() + 1800))
    path.chmod(mode)
    assert warnings(token_file=path) == (f"every user can read {path}" if mode == 0o644 else "")


def test_a_token_that_nothing_renews(monkeypatch):
    monkeypatch.setenv("SLURM_JWT", jwt(exp=time.time() + 1820))
    assert "expires in 30 minutes" in warnings()
    assert not warnings(token_command="true")


def test_an_untested_version_and_a_nameless_cluster():
    assert "newer than v0.0.45" in warnings(api_version="v0.0.46")
    assert "does not name" in warnings(
        snapshot_of(0, "unknown", health={"licenses": SectionStatus()})
    )
