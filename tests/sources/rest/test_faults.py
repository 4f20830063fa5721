"""Answers that are not what they should be."""

import itertools
import json
import ssl
import subprocess
import time

import pytest

from slurm_collectors import collect

from ...lab.daemon import free_port
from ...support import fields, run_cli, write_config
from .server import LICENSES, Server, jwt, reply
from .test_answers import job

WHOLE = json.dumps(LICENSES).encode()
ERRORS = {"errors": [{"description": "no luck", "error": "Socket timed out"}], "licenses": []}
NO_LENGTH = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(ERRORS, 500), "HTTP 500 to /slurm/v0.0.42/licenses (no luck: Socket timed out)"),
        (reply(b"Authentication failure", 401), "no token was sent"),
        (reply(b"<html>Bad gateway</html>", 502), "(an HTML page)"),
        (reply(b"", 204), "HTTP 204"),
        (reply(ERRORS), "no luck: Socket timed out"),
        (reply({**LICENSES, "errors": [{}]}), "an unnamed error"),
        (reply(b"\n<!DOCTYPE html><p>Sign in"), "an HTML page"),
        (reply(WHOLE)[:-9], "cut off"),
        (NO_LENGTH + WHOLE[:-9], "cut off"),
        (reply(b""), "cut off"),
        (lambda _: [], "cut off"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "does not speak HTTP"),
        (reply(b"\x1f\x8b\x08\x00"), "not slurmrestd's JSON"),
        (reply([]), "not slurmrestd's JSON"),
        (reply(b'{"a":' + b"[" * 100_000), "not slurmrestd's JSON"),
        (reply({"errors": []}), "has no `licenses`"),
        (reply({"licenses": None}), "cannot read `licenses`"),
        (reply({"licenses": [{"name": "matlab"}]}), "nothing usable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_a_bad_answer_is_an_outage_with_its_cause(server, answer, cause):
    server.answers["licenses"] = answer
    collection = server.collector().collect()
    assert cause in collection.failures["licenses"]
    assert [(p.measurement, p.fields["up"]) for p in collection.points()] == [
        ("slurm_collector", 0)
    ]


def test_a_slurmrestd_that_is_down_fails_every_section_that_it_might_give(server):
    collector = server.collector(["nodes", "fairshare"], url=f"http://127.0.0.1:{free_port()}")
    failures = collector.collect().failures
    assert ["cannot reach slurmrestd" in cause for cause in failures.values()] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nX: ", reply(b" " * 9999)[:-9999], NO_LENGTH + WHOLE],
    ids=["headers", "body", "no length"],
)
def test_a_trickle_is_cut_at_the_deadline_and_spoils_nothing_else(server, start):
    def trickle(_):
        yield start
        while True:
            time.sleep(0.05)
            yield b" "

    server.answers["reservations"] = trickle
    failures = server.collector(["reservations", "licenses"], timeout=2).collect().failures
    assert list(failures) == ["reservations"]
    assert "by the deadline" in failures["reservations"]
    assert server.hung_up.wait(30)


def test_a_large_answer_is_refused_before_its_body(server):
    def headers_alone(request):
        yield reply(b"", **{"Content-Length": 1 << 40})
        request.rfile.read()

    server.answers["licenses"] = headers_alone
    assert "rest.max_answer" in server.health().error


def test_an_endless_answer_is_refused(server):
    server.answers["licenses"] = lambda _: itertools.chain(
        [NO_LENGTH], itertools.repeat(b" " * 999)
    )
    assert "rest.max_answer (1,048,576 bytes)" in server.health(max_answer="1M").error


def test_the_token_reaches_no_redirect_proxy_or_message(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JWT", "opaque-secret")
    with Server(tmp_path) as elsewhere:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url)
        server.answers["licenses"] = reply(b"", 307, Location=elsewhere.url)
        assert "redirect" in server.health().error
        assert elsewhere.requests == []
    server.answers["licenses"] = reply(f"no opaque-secret, no {jwt(sun='a')}".encode(), 403)
    assert "(no <token>, no <token>)" in server.health().error


@pytest.mark.slow
def test_https_is_verified(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=rest"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with Server(tmp_path, tls) as server:
        assert "is not trusted" in server.health().error
        by_name = server.url.replace("127.0.0.1", "localhost")
        assert "is not trusted" in server.health(ca_file=cert, url=by_name).error
        assert "cannot use rest.ca_file" in server.health(ca_file=key).error
        assert "cannot use rest.ca_file" in server.health(ca_file=f"{cert}.absent").error
        assert server.requests == []
        assert fields(collect(server.keys(ca_file=cert)), "slurm_license")["used"] == 3


@pytest.mark.slow
def test_memory_stays_under_one_and_a_half_times_the_largest_answer_plus_100_mb(server, tmp_path):
    padding = {f"field{n}": {"set": True, "infinite": False, "number": n} for n in range(200)}
    count, size = 12_000, len(json.dumps(padding))

    def large(name, row):
        rows = itertools.repeat(json.dumps({**row, **padding}).encode() + b",", count - 1)
        ends = NO_LENGTH + b'{"%s":[' % name, json.dumps(row).encode() + b"]}"
        return lambda _: itertools.chain(ends[:1], rows, ends[1:])

    server.answers["jobs"] = large(b"jobs", job())
    server.answers["licenses"] = large(b"licenses", LICENSES["licenses"][0])
    server.answers["partitions"] = large(b"partitions", {"name": "cpu", "state": "UP"})
    script = (
        "import sys, slurm_collectors; print(slurm_collectors.collect(sys.argv[1]));"
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    )
    path = write_config(tmp_path, **server.keys(["jobs", "licenses"], timeout=300))
    points, peak = run_cli("-c", script, path, program="python").stdout.splitlines()
    assert f"'jobs_running': {count}," in points
    assert f"'used': {3 * count}," in points
    assert int(peak) * 1024 < 1.5 * count * size + 100e6
