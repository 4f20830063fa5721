"""A plugin can neither keep the process alive, nor cost the others their values."""

import json
import os
import signal
import subprocess
import time

import pytest

from slurm_collectors.cli import feed
from slurm_collectors.collection import Collector, collector
from slurm_collectors.collection.collector import SizeLimit
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.io import ReplayIO

from ..lab.daemon import free_port
from ..staging import fake_commands
from ..support import (
    BIN,
    PROJECT,
    RECORDINGS,
    column,
    fields,
    isolated,
    replay,
    run_cli,
    select,
    write_config,
)
from .plugins import GOOD, metric_that, saved, section_that

# Each line alone would keep the process, or its stdout or stderr, open for ten minutes.
LINGERS = """
import atexit, concurrent.futures, multiprocessing, os, subprocess, threading
threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600)
atexit.register(time.sleep, 600)
atexit.register(print, "the handler ran")
subprocess.Popen(["sleep", "600"])
os.system("sleep 600 &")
multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,)).start()
print("noise")
"""
# Far longer than any of these commands takes, and far shorter than the plugin lingers.
PATIENCE = 120


def run_to_the_end(program, *argv):
    """Waits until stdout and stderr close, and then ends what the plugin has left behind."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [BIN / program, *map(str, argv)]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            stdout, stderr = process.communicate(timeout=PATIENCE)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "status", "printed"),
    [
        ("slurm-collectors collect", 0, "slurm_good"),
        ("slurm-collectors collect --only nodse", 2, ""),
        ("slurm-collectors show", 0, "lab"),
        ("slurm-collectors feed collectd", 0, "\nend\n"),
        # Nothing listens on the output's port.
        ("slurm-collectors doctor", 1, "series"),
        ("slurm-collectors run --once", 1, ""),
        ("slurm-telegraf --once", 0, "slurm_good"),
        ("slurm-telegraf", 0, ""),
    ],
)
def test_every_command_ends_whatever_a_plugin_leaves_behind(tmp_path, command, status, printed):
    output = {"type": "carbon", "port": free_port(), "timeout": 0.1}
    config = write_config(tmp_path, plugins=saved(tmp_path, site=LINGERS + GOOD), outputs=[output])
    done = run_to_the_end(*command.split(), "--demo", "--config", config)
    assert done.returncode == status, done.stderr
    assert printed in done.stdout
    assert "noise" not in done.stdout
    assert "noise" in done.stderr


@pytest.mark.slow
def test_the_service_stops_whatever_a_plugin_leaves_behind(tmp_path):
    stops = metric_that("os.kill(os.getpid(), 15); return []")
    output = {"type": "prometheus", "listen": str(free_port())}
    config = write_config(tmp_path, plugins=saved(tmp_path, site=LINGERS + stops), outputs=[output])
    assert run_to_the_end("slurm-collectors", "run", "--demo", "--config", config).returncode == 0


def test_a_plugins_exit_handler_still_runs(tmp_path):
    text = f"import atexit; atexit.register(print, 'tidied up')\n{GOOD}"
    config = write_config(tmp_path, plugins=saved(tmp_path, site=text))
    assert "tidied up" in run_cli("collect", "--demo", "--config", config).stderr


def test_a_plugin_that_closes_the_streams_and_moves_away_costs_nothing(tmp_path):
    text = "import os; sys.stdout.close(); sys.stderr.close(); os.chdir('/'); sys.exit(0)"
    config = write_config(tmp_path, plugins=saved(tmp_path, site=text))
    done = run_cli("collect", "--replay", "26.05", "--config", config, cwd=RECORDINGS, status=1)
    assert "cpus_configured=512i" in done.stdout
    assert "site failed" in done.stderr


def test_a_plugin_cannot_eat_telegrafs_request(tmp_path):
    config = write_config(tmp_path, plugins=saved(tmp_path, site=f"sys.stdin.read()\n{GOOD}"))
    done = run_cli("--demo", "--config", config, program="slurm-telegraf", input="\n")
    assert "slurm_good" in done.stdout


def test_the_largest_plugins_give_way_until_the_rest_fit(tmp_path):
    def rows(count, name):
        return metric_that(f"yield from (((k,), {{'n': 1}}) for k in range({count}))", name)

    texts = {name: rows(n, f"slurm_{name}") for name, n in {"a": 30, "b": 50, "c": 10}.items()}
    config = from_mapping({"plugins": saved(tmp_path, **texts)})
    built_in = len([p for p in replay("26.05") if p.measurement != "slurm_collector"])

    def plugins_up(room):
        limit = SizeLimit("the test's room", built_in + room, lambda points, _: len(points))
        io = ReplayIO(RECORDINGS / "26.05")
        points = Collector(config, io, size_limit=limit).collect().points()
        up = column(points, "slurm_collector", "section", "up")
        assert fields(points, "slurm_cluster")["cpus_configured"] == 512
        assert all(bool(select(points, f"slurm_{name}")) == up[name] for name in texts)
        return "".join(name for name in texts if up[name])

    assert [plugins_up(room) for room in (90, 89, 40, 39, 9)] == ["abc", "ac", "ac", "c", ""]


@pytest.mark.slow
def test_the_feed_stays_within_what_the_agents_take(tmp_path):
    # Eight tags of 240 characters, twice for each of 18,000 rows: 69 MB.
    tags = tuple("abcdefgh")
    body = "yield from (((f'{k:0240}',) * 8, {'n': 1, 'x': 1}) for k in range(18_000))"
    plugins = saved(tmp_path, wide=metric_that(body, tags=tags), good=GOOD)
    config = write_config(tmp_path, plugins=plugins, timeout=300)
    lines = run_cli("feed", "diamond", "--demo", "--config", config).stdout.splitlines()
    values = dict(line.split("\t")[1:3] for line in lines if line.startswith("value"))
    assert values["slurm.lab.collector.wide.up"] == "0"
    assert values["slurm.lab.cluster.cpus_configured"] == "512"
    assert list(values.items())[-1] == ("slurm.lab.good.a.n", "7")
    assert "64 MiB" in lines[-2]
    assert (lines[0], lines[-1]) == ("timeout\t900.0", "end")
    for adapter in ("collectd/slurm_collectd.py", "diamond/slurm_diamond.py"):
        assert f"MAX_BATCH = {feed.MAX_BATCH >> 20} << 20\n" in (PROJECT / adapter).read_text()


@pytest.mark.parametrize(
    "text",
    [
        section_that("context.status.rows = 'many'"),
        section_that("context.status.rows = float('nan')"),
        section_that("raise SourceError('x' * 10**7)"),
        metric_that("yield ('a',), {'n': 1}", more="graphite_path=lambda point, field: 1 / 0"),
        metric_that("yield ('a',), {'n': 1}").replace("'Help.'", "None"),
    ],
)
def test_what_would_spoil_the_whole_batch_fails_the_plugin_alone(tmp_path, text):
    config = from_mapping({"plugins": saved(tmp_path, own=text)})
    collection = Collector(config, ReplayIO(RECORDINGS / "26.05")).collect()
    assert collection.failures.keys() == {"own"}
    assert len(collection.failures["own"]) < 2000


def test_a_plugin_that_empties_slurms_lists_empties_only_its_own(tmp_path):
    reader = section_that("context.snapshot.jobs.clear(); return 1", more="follows='jobs'")
    metric = metric_that("view.nodes.clear(); view.snapshot.health.clear(); return []")
    config = from_mapping({"plugins": saved(tmp_path, own=reader, other=metric)})
    collection = Collector(config, ReplayIO(RECORDINGS / "26.05")).collect()
    assert fields(collection.points(), "slurm_cluster")["jobs_running"] == 8
    assert fields(collection.points(), "slurm_collector", section="jobs")["up"] == 1
    assert len(collection.snapshot.nodes) == 12


@pytest.mark.slow
def test_an_import_that_hangs_leaves_slurm_the_whole_timeout(tmp_path):
    slow = 'sleep 5; cat "$ANSWERS/jobs.txt"'
    keys = {"timeout": 8, "sections": ["jobs"], **fake_commands(tmp_path, squeue=slow)}
    plugins = saved(tmp_path, hangs="time.sleep(600)")
    collection = Collector(from_mapping(isolated(tmp_path, plugins=plugins, **keys))).collect()
    assert collection.failures.keys() == {"hangs"}


@pytest.mark.slow
def test_a_section_that_hangs_leaves_the_others_their_time_to_compute(tmp_path, monkeypatch):
    compute, delays = collector.points_of, [collector.LEAST_TO_COMPUTE + 0.5]

    def slowly(*arguments):
        if delays:
            time.sleep(delays.pop())
        return compute(*arguments)

    monkeypatch.setattr(collector, "points_of", slowly)
    plugins = saved(tmp_path, own=section_that("time.sleep(600)"))
    config = from_mapping({"timeout": 6, "plugins": plugins})
    assert Collector(config, ReplayIO(RECORDINGS / "26.05")).collect().failures.keys() == {"own"}


def test_live_values_do_not_pass_for_the_recorded_clusters(tmp_path):
    free = metric_that("yield ('a',), {'n': 1}", "slurm_free", sections=())
    plugins = saved(tmp_path, own=section_that("return 3"), free=free, good=GOOD)
    config = write_config(tmp_path, plugins=plugins, **fake_commands(tmp_path))

    def collect(*options):
        done = run_cli("collect", "--config", config, "--format", "json", *options)
        points = json.loads(done.stdout)
        clusters = {each["measurement"]: each["tags"]["cluster"] for each in points}
        health = {each["tags"].get("section"): each["fields"] for each in points}
        names = ("own", "free", "good")
        return [(clusters[f"slurm_{name}"], health[name]["partial"]) for name in names]

    assert collect("--demo") == [("_live", 1), ("_live", 1), ("lab", 0)]
    assert collect() == [("lab", 0), ("lab", 0), ("lab", 0)]
