"""One `run` between the real reference cluster and every kind of real server."""

import contextlib
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from ..lab.carbon import Carbon
from ..lab.daemon import free_port, wait_for
from ..lab.influxdb import InfluxDB
from ..lab.postgres import Postgres
from ..lab.prometheus import Prometheus, promtool
from ..support import isolated, run_cli, write_config
from .running import Run, get, http_server, page, served, times, value

pytestmark = pytest.mark.lab
CPUS = "slurm.lab.cluster.cpus_allocated"


@pytest.fixture(scope="module")
def cluster(references):
    return references("24.11")


@pytest.fixture(scope="module")
def servers():
    with Carbon() as carbon, InfluxDB(auth=True) as influxdb, Postgres() as postgres:
        yield SimpleNamespace(carbon=carbon, influxdb=influxdb, postgres=postgres)


def test_prometheus_reads_it_and_scrapes_cost_slurm_nothing(cluster, tmp_path):
    def calls():
        # The lab's daemons talk among themselves too, but ask for none of these.
        kinds = r"REQUEST_(?:(?:JOB|NODE|PARTITION|SHARE|LICENSE|RESERVATION|BUILD|STATS)_INFO)"
        return dict(re.findall(rf"({kinds}) .*count: *([0-9]+)", cluster.run("sdiag")))

    native, old = free_port(), free_port()
    outputs = [served(native), served(old, schemas=["sshare"])]
    # A day's boundary would add a collection of its own.
    interval = next(n for n in range(80_000, 86_400, 100) if time.time() % n < n - 3600)
    with Run(tmp_path, interval=interval, outputs=outputs, **cluster.config):
        text, before = page(native), calls()
        with ThreadPoolExecutor(50) as pool:
            assert set(pool.map(lambda _: get(native).text, range(100))) == {text}
        with Prometheus(native, old) as prometheus:
            for expression, expected in {
                'slurm_cluster_cpus_free{cluster="lab"}': 229,
                'slurm_gpu_type_stranded{type="a100"}': 3,
                "sum(slurm_user_jobs_pending)": 57,
                'sshare{account="physics",user="user2",field="rawshares"}': 30,
            }.items():
                assert [number for _, number in prometheus.wait_for(expression)] == [expected]
        # sdiag counts its own earlier call.
        before["REQUEST_STATS_INFO"] = str(int(before["REQUEST_STATS_INFO"]) + 1)
        assert calls() == before and "REQUEST_JOB_INFO" in before


def test_it_syncs_the_ledger_and_promtool_accepts_every_section(cluster, tmp_path):
    port = free_port()
    sections = "nodes jobs fairshare scheduler licenses reservations node_detail limits usage"
    outputs = [served(port), {"type": "carbon", "port": free_port()}]
    with Run(tmp_path, interval=2, sections=sections, outputs=outputs, **cluster.config) as run:
        wait_for(
            lambda: value(page(port), "slurm_collector_up", section="usage"), run.output, 120, 0.5
        )
        text = page(port)
    assert value(text, "slurm_user_usage_cpu_hours_total", user="user1") > 0
    complaints = promtool("check", "metrics", input=text).stderr.splitlines()
    assert [line for line in complaints if 'instead of "hours"' not in line] == []


def test_three_servers_stand_still_for_three_intervals(cluster, servers, tmp_path):
    carbon, influxdb, postgres = servers.carbon, servers.influxdb, servers.postgres
    port, database = free_port(), postgres.new_database(timescale=True)
    login = {"username": influxdb.username, "password": influxdb.password}
    outputs = [
        served(port),
        {"type": "carbon", "port": carbon.pickle_port, "timeout": 1},
        {"type": "influxdb", "url": influxdb.url, "database": influxdb.database, **login},
        {"type": "monster", "dsn": postgres.dsn(database)},
    ]
    include = ["slurm_cluster.cpus_*"]

    def health(field):
        text = page(port)
        names = ("carbon", "influxdb", "monster")
        return [value(text, f"slurm_output_{field}", output=name) for name in names]

    def collections(number):
        wanted = len(witnessed) + number
        wait_for(lambda: len(witnessed) >= wanted, run.output)

    with contextlib.ExitStack() as stack:
        url, witnessed = stack.enter_context(http_server(lambda: (204, "")))
        outputs.append({"type": "influxdb", "url": url, "database": "witness"})
        keys = {"interval": 2, "sections": ["nodes"], "include": include, **cluster.config}
        run = stack.enter_context(Run(tmp_path, outputs=outputs, **keys))
        wait_for(lambda: health("up") == [1, 1, 1], run.output)
        # carbon keeps what it has received in memory, so it is frozen rather than ended.
        carbon.daemon.send(signal.SIGSTOP)
        influxdb.daemon.stop()
        postgres.daemon.stop(signal.SIGINT)
        collections(3)
        wait_for(lambda: health("up") == [0, 0, 0], run.output)
        carbon.daemon.send(signal.SIGCONT)
        influxdb.daemon.start()
        postgres.daemon.start()
        wait_for(lambda: health("records_queued") == [0, 0, 0], run.output)
        run.send(signal.SIGTERM)
        assert run.process.wait(60) == 0 and "lost" not in run.output()
    expected = times(witnessed)
    rows = influxdb.query("SELECT cpus_allocated FROM slurm_cluster")
    assert rows == [{"time": when, "cpus_allocated": 127} for when in expected]
    query = "SELECT extract(epoch FROM timestamp), count(*) FROM slurm.state GROUP BY 1 ORDER BY 1"
    assert postgres.query(database, query) == [(when, 12) for when in expected]
    wait_for(lambda: expected[-1] in carbon.history(CPUS), "carbon to store the last value")
    assert carbon.history(CPUS) == dict.fromkeys(expected, 127)


def test_cluster_util_from_cron(cluster, servers, tmp_path):
    carbon = servers.carbon
    outputs = [{"type": "carbon", "port": carbon.pickle_port, "schemas": ["cluster-util"]}]
    config = write_config(tmp_path, outputs=outputs, **cluster.config)
    run_cli("run", "--once", "--config", config)
    wait_for(lambda: len(carbon.latest("cluster")) == 2, "both paths")
    assert carbon.latest("cluster") == {
        "cluster.slurm_cpu_util.gauge-percent_cpu_util": pytest.approx(26.458, abs=0.001),
        "cluster.slurm_mem_util.gauge-percent_mem_util": pytest.approx(22.969, abs=0.001),
    }


def test_slurm_influxdbs_own_config_from_cron(cluster, servers, tmp_path):
    influxdb = servers.influxdb
    influxdb.query("CREATE DATABASE old")
    old = {
        **{"influxdb_host": "127.0.0.1", "influxdb_port": influxdb.port, "influxdb_ssl": False},
        **{"influxdb_username": influxdb.username, "influxdb_password": influxdb.password},
        **{"influxdb_verify_ssl": True, "influxdb_database": "old"},
        **{"user_lookup": False, "groups": ["root"]},
    }
    (tmp_path / "old.yaml").write_text(yaml.safe_dump(isolated(tmp_path, **cluster.config, **old)))
    assert not run_cli("run", "--once", "--config", tmp_path / "old.yaml").stderr
    for grouping, reading, key, expected in (
        ("partition", "gpu_usage", "ALL", 7),
        ("partition", "jobs_pending", "cpu", 55),
        ("user", "cpu_usage", "user3", 72),
        ("group", "jobs_running", "root", 1),
    ):
        query = f"SELECT {reading} FROM {grouping}_{reading} WHERE \"{grouping}\" = '{key}'"
        assert [row[reading] for row in influxdb.query(query, "old")] == [expected]
    types = [row["fieldType"] for row in influxdb.query("SHOW FIELD KEYS", "old")]
    assert types == ["float"] * 24
