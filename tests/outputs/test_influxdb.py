import gzip
import time

import pytest

from slurm_collectors.outputs import queue

from ..lab.daemon import wait_for
from ..lab.influxdb import InfluxDB
from ..lab.victoria import Victoria
from ..service.running import http_server
from .feeding import Feeder

NOW = int(time.time()) - 100
TIMES = [NOW + 10 * n for n in range(5)]


@pytest.fixture(scope="module")
def influxdb():
    with InfluxDB(auth=True, tls=True) as server:
        yield server


@pytest.fixture
def keys(influxdb, request):
    database = request.node.originalname
    influxdb.query(f"CREATE DATABASE {database}")
    return {
        "type": "influxdb",
        "url": influxdb.url,
        "database": database,
        "username": influxdb.username,
        "password": influxdb.password,
        "ca_file": influxdb.ca_file,
    }


@pytest.mark.lab
def test_nothing_is_missing_after_an_outage(influxdb, keys):
    with Feeder(keys) as feeder:
        feeder.ride_out(influxdb.daemon, TIMES)
    rows = influxdb.query("SELECT cpus_allocated FROM slurm_cluster", keys["database"])
    assert rows == [{"time": when, "cpus_allocated": 127} for when in TIMES]


@pytest.mark.lab
def test_a_certificate_is_verified_unless_that_is_switched_off(keys, caplog):
    with Feeder({**keys, "ca_file": None}) as feeder:
        feeder.feed(NOW)
        feeder.until(up=0, records_sent_total=0)
        assert "CERTIFICATE_VERIFY_FAILED" in caplog.text and "set ca_file" in caplog.text
        feeder.configure({**keys, "ca_file": None, "verify_tls": False})
        feeder.until(up=1, records_queued=0)


@pytest.mark.lab
def test_mending_the_password_file_loses_nothing(influxdb, keys, tmp_path, caplog):
    file = tmp_path / "password"
    file.write_text("a wrong guess\n")
    with Feeder({**keys, "password": None, "password_file": file}) as feeder:
        feeder.feed(NOW)
        feeder.until(up=0)
        file.write_text(f"{influxdb.password}\n")
        feeder.until(up=1, records_queued=0, records_rejected_total=0)
    assert "401" in caplog.text and "check the credentials" in caplog.text
    assert "wrong guess" not in caplog.text
    rows = influxdb.query("SELECT jobs_pending FROM slurm_cluster", keys["database"])
    assert rows == [{"time": NOW, "jobs_pending": 57}]


@pytest.mark.lab
def test_lines_that_it_rejects_are_counted_and_the_rest_stored(influxdb, keys, caplog):
    database = keys["database"]
    with Feeder(keys) as feeder:
        feeder.deliver(NOW)
        # The mean is a float, where our field is an integer.
        for statement in (
            "SELECT mean(cpus_free) AS cpus_free INTO kept FROM slurm_cluster"
            f" WHERE time >= {NOW}s",
            "DROP MEASUREMENT slurm_cluster",
            "SELECT cpus_free INTO slurm_cluster FROM kept",
        ):
            influxdb.query(statement, database)
        feeder.feed(NOW + 1)
        feeder.until(records_queued=0, records_rejected_total=1)
    assert "field type conflict" in caplog.text
    assert len(influxdb.query("SELECT used FROM slurm_license WHERE used = 3", database)) == 2


@pytest.mark.lab
def test_the_2x_api_through_an_outage():
    with Victoria() as victoria:
        keys = {"type": "influxdb", "url": victoria.url, "bucket": "b", "org": "o", "token": "t"}

        def stored():
            return [each[1:] for each in victoria.samples("slurm_cluster_cpus_allocated")]

        with Feeder(keys) as feeder:
            feeder.ride_out(victoria.daemon, TIMES, stored, timeout=60)
        wait_for(lambda: len(stored()) >= 5, "five samples")
        assert sorted(stored()) == [(when, 127) for when in TIMES]


def test_the_request_of_the_2x_api():
    with http_server(lambda: (204, "")) as (url, requests):
        keys = {"url": f"{url}/proxy/", "bucket": "a&b", "org": "my org", "token": "t0ken=="}
        with Feeder({"type": "influxdb", **keys}, schemas=["cluster-util"]) as feeder:
            feeder.deliver(1700000000)
    ((path, headers, body),) = requests
    assert path == "/proxy/api/v2/write?bucket=a%26b&org=my+org"
    assert (headers["Authorization"], headers["Content-Encoding"]) == ("Token t0ken==", "gzip")
    first = gzip.decompress(body).decode().splitlines()[0]
    assert first == f"slurm_cpu_util percent_cpu_util={127 / 480 * 100} 1700000000000000000"


@pytest.mark.parametrize(
    ("status", "tries"), [(400, 1), (413, 1), (422, 1), (301, 10), (401, 10), (404, 10), (500, 10)]
)
@pytest.mark.slow
def test_a_refused_batch_is_not_tried_for_ever(status, tries, monkeypatch, caplog):
    monkeypatch.setattr(queue, "LONGEST_PAUSE", 0.001)
    with http_server(lambda: (status, "no, Token hunter2")) as (url, requests):
        keys = {"type": "influxdb", "url": url, "bucket": "b", "token": "hunter2"}
        with Feeder(keys, schemas=["cluster-util"]) as feeder:
            feeder.feed(NOW)
            feeder.until(up=0, records_queued=0, records_rejected_total=2)
    assert len(requests) == tries
    assert caplog.text.count(f"answered {status} (no, Token <secret>)") == 1


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_waited_for(status, monkeypatch):
    monkeypatch.setattr(queue, "LONGEST_PAUSE", 0.001)
    answers = iter([status] * 15 + [204])
    with http_server(lambda: (next(answers), "")) as (url, requests):
        keys = {"type": "influxdb", "url": url, "database": "d", "retention_policy": "year"}
        with Feeder(keys, schemas=["cluster-util"]) as feeder:
            feeder.deliver(NOW)
    assert [path for path, _, _ in requests] == ["/write?db=d&rp=year"] * 16
