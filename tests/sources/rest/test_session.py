"""API versions, tokens and the `rest` block."""

import time

import pytest

from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError

from .server import LICENSES, jwt, reply


@pytest.mark.parametrize(
    ("served", "pinned", "chosen"),
    [
        ([36, 37, 38], None, 38),
        ([42, 43, 44, 45], None, 45),
        ([44, 45, 46, 47], None, 45),
        ([47, 46], None, 46),
        ([40, 41, 42], "0.0.41", 41),
        ([45, 46], "v0.0.46", 46),
    ],
)
def test_the_version_is_chosen_once(server, caplog, served, pinned, chosen):
    server.versions = served
    for _ in range(2):
        assert server.health(api_version=pinned).rows == 1
    assert [request.path for request in server.asked()] == [f"/slurm/v0.0.{chosen}/licenses"] * 2
    assert len(server.asked("openapi")) == (0 if pinned else 1)
    assert caplog.text.count("knows only up to v0.0.45") == (chosen > 45)


def test_no_common_version(server):
    server.versions = [36, 37]
    assert "serves v0.0.36, v0.0.37, and v0.0.38 or later is needed" in server.health().error
    assert "check rest.url and rest.api_version" in server.health(api_version="v0.0.42").error


def test_an_upgrade_of_slurm_loses_no_collection(server):
    collector = server.collector()
    assert not collector.collect().failures
    server.versions = [44]
    assert not collector.collect().failures
    assert server.asked()[-1].path == "/slurm/v0.0.44/licenses"


def test_a_partitions_state_is_not_asked_of_the_version_that_lacks_it(server):
    server.versions = [38, 39]
    server.health("nodes", url=f"{server.url}/behind/proxy/")
    assert server.asked("partitions")[0].path == "/behind/proxy/slurm/v0.0.38/partitions"


@pytest.mark.parametrize(
    "content",
    [
        b"a.b-c_d",
        b"SLURM_JWT=a.b-c_d\n",
        b'# hourly\n\nexport SLURM_JWT="a.b-c_d"  # monitor\n',
        b"\xef\xbb\xbf SLURM_JWT = 'a.b-c_d'\r\n\r\n",
        "a.b-c_d\r\n".encode("utf-16"),
    ],
)
def test_a_token_file_as_people_write_it(server, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    assert server.health(token_file=tmp_path / "token").rows == 1
    assert server.tokens() == ["a.b-c_d"]


@pytest.mark.parametrize(
    "content", [b"", b"SLURM_JWT=\n", b"hush\nhush", b"hush hush", b"hush\xff"]
)
def test_a_file_that_is_not_one_token_is_neither_sent_nor_shown(server, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    error = server.health(token_file=tmp_path / "token").error
    assert ("is not one token" if content.isascii() else "is not UTF-8") in error
    assert "hush" not in error
    assert server.requests == []


def test_a_token_file_is_read_again_and_comes_before_the_variable(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JWT", "variable")
    collector = server.collector(token_file=tmp_path / "token")
    assert "No such file" in collector.collect().failures["licenses"]
    for token in ("one", "two"):
        (tmp_path / "token").write_text(token)
        collector.collect()
    server.health()
    assert server.tokens() == ["one", "two", "variable"]


@pytest.mark.parametrize(("user", "sent"), [(None, "monitor"), ("ann", "ann")])
def test_the_user_comes_from_the_config_else_the_token(server, monkeypatch, user, sent):
    monkeypatch.setenv("SLURM_JWT", jwt(sun="monitor"))
    server.health(user=user)
    assert server.asked()[0].headers["X-SLURM-USER-NAME"] == sent


@pytest.fixture
def issuer(tmp_path):
    """A command that prints the file `next`, and counts its runs in the file `runs`."""
    return f"sh -c 'echo $SLURM_JWT >> {tmp_path}/runs; cat {tmp_path}/next'"


@pytest.mark.parametrize(("lifespan", "runs"), [(1800, 1), (100, 3)])
def test_a_token_is_renewed_only_near_its_end(
    server, tmp_path, monkeypatch, issuer, lifespan, runs
):
    monkeypatch.setenv("SLURM_JWT", "expired")
    (tmp_path / "next").write_text(jwt(exp=time.time() + lifespan))
    collector = server.collector(token_command=issuer)
    assert [collector.collect().failures for _ in range(3)] == [{}, {}, {}]
    assert (tmp_path / "runs").read_text() == "\n" * runs


@pytest.mark.parametrize(("lifespan", "is_up"), [(100, True), (-1, False)])
def test_a_failed_renewal_matters_once_the_token_has_expired(
    server, tmp_path, caplog, issuer, lifespan, is_up
):
    (tmp_path / "next").write_text(jwt(exp=time.time() + lifespan))
    collector = server.collector(token_command=issuer)
    collector.collect()
    (tmp_path / "next").unlink()
    assert collector.collect().snapshot.up("licenses") == is_up
    assert "rest.token_command failed: sh exited with 1" in caplog.text


def test_a_refusal_brings_one_renewal_for_all_sections(server, tmp_path, issuer):
    def only_new(request):
        is_new = request.headers["X-SLURM-USER-TOKEN"] == "new"
        yield reply({**LICENSES, "reservations": []}) if is_new else reply(b"", 511)

    server.answers["licenses"] = server.answers["reservations"] = only_new
    collector = server.collector(["licenses", "reservations"], token_command=issuer)
    (tmp_path / "next").write_text("old")
    assert len(collector.collect().failures) == 2
    (tmp_path / "next").write_text("new")
    assert not collector.collect().failures
    assert server.tokens() == ["old", "old", "new"]
    assert (tmp_path / "runs").read_text() == "\n" * 3


@pytest.mark.slow
def test_a_token_command_that_hangs_keeps_the_deadline(server):
    assert "deadline" in server.health(token_command="sleep 600", timeout=1).error


@pytest.mark.parametrize(
    ("rest", "advice"),
    [
        *(
            ({"url": url}, "url must look like")
            for url in ("ctl:6820", "http://a:hush@ctl", "http://ctl:x", "http://[", "unix:sock")
        ),
        ({"url": "http://ctl:6820/slurm/v0.0.42"}, "must end before"),
        ({"api_version": "v0.0.37"}, "v0.0.38 or later"),
        ({"api_version": "latest"}, "v0.0.38 or later"),
        ({"token_file": "a", "token_command": "b"}, "not both"),
        ({"token_command": "sh -c 'hush"}, "not a command line"),
        ({"user": "a\nb"}, "one line"),
    ],
)
def test_a_wrong_block_is_refused(rest, advice):
    with pytest.raises(ConfigError, match=advice) as refusal:
        from_mapping({"rest": rest})
    assert "hush" not in str(refusal.value)
