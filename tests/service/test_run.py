"""The command itself: signals, reloads and exit statuses, on a recording."""

import contextlib
import gzip
import os
import signal
import socket
from pathlib import Path

import pytest

from ..lab.daemon import free_port, wait_for
from ..support import run_cli, write_config
from .running import Run, get, http_server, page, served, times, value

pytestmark = pytest.mark.slow


def pushed(url, **keys):
    return {"type": "influxdb", "url": url, "database": "d", "schemas": ["cluster-util"], **keys}


def stop(run, number=signal.SIGTERM):
    run.send(number)
    assert run.process.wait(60) == 0, run.output()
    assert "Traceback" not in run.output()


def stuck_slurm(folder, name):
    """Config keys with which this command never answers, and a way to list its processes."""
    program, log = folder / "bin" / name, folder / "pids"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho $$ >> {log}\nexec sleep 600\n")
    program.chmod(0o755)
    log.touch()
    cli = {"bin_dir": str(program.parent), "slurm_conf": str(folder / "none")}
    return {"cli": cli, "timeout": 600, "cluster": "lab"}, lambda: log.read_text().split()


def is_gone(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    return True


def test_a_stuck_and_a_dead_output_delay_no_other(tmp_path):
    native, old = free_port(), free_port()
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        http_server(lambda: (204, "")) as (url, requests),
    ):
        outputs = [
            {"type": "carbon", "port": deaf.getsockname()[1], "timeout": 600},
            {"type": "carbon", "port": free_port(), "queue_size": 0},
            pushed(url),
            served(native),
            served(old, schemas=["sshare"]),
        ]
        with Run(tmp_path, "--demo", interval=2, outputs=outputs) as run:
            wait_for(lambda: len(requests) >= 3, "three collections")
            text = page(native)
            assert "slurm_" not in page(old) and "sshare{" in page(old) and "sshare{" not in text
            deaf.close()
            stop(run)
            assert "carbon-2: cannot send to" in run.output() and "are lost" in run.output()
    assert all(when % 2 == 0 for when in times(requests))
    assert times(requests) == sorted(set(times(requests)))
    assert value(text, "slurm_output_records_queued", output="carbon") > 0
    assert value(text, "slurm_output_up", output="carbon-2") == 0
    assert value(text, "slurm_output_up", output="influxdb") == 1


def test_sighup_takes_a_good_config_and_keeps_the_queue(tmp_path):
    first, second, nowhere = free_port(), free_port(), f"http://127.0.0.1:{free_port()}"
    with (
        http_server(lambda: (204, "")) as (url, requests),
        Run(tmp_path, "--demo", interval="1d", outputs=[served(first), pushed(nowhere)]) as run,
    ):
        run.says("influxdb: cannot send")
        run.config.write_text("outputs: [{type: promethues}]")
        run.send(signal.SIGHUP)
        run.says("keeping the old config")
        assert "did you mean prometheus" in run.output() and get(first).is_success
        run.configure(interval="1d", prefix="hpc", outputs=[pushed(url), served(second)])
        run.send(signal.SIGHUP)
        assert value(page(second), "hpc_cluster_cpus_allocated") == 127
        assert get(first) is None
        stop(run, signal.SIGINT)
    assert times(requests) and len(set(times(requests))) == len(requests)


def test_reloads_and_scrapes_leave_no_descriptor_or_thread(tmp_path):
    ports = [free_port(), free_port()]
    with http_server(lambda: (204, "")) as (url, _):
        configs = [[served(ports[0])], [served(ports[1]), pushed(url)]]
        with Run(tmp_path, "--demo", interval="1d", outputs=configs[0]) as run:

            def held():
                return [len(os.listdir(f"/proc/{run.process.pid}/{of}")) for of in ("fd", "task")]

            page(ports[0])
            for number in range(1, 11):
                run.configure(interval="1d", outputs=configs[number % 2])
                run.send(signal.SIGHUP)
                run.says("reloaded", number)
                page(ports[number % 2])
            # The three standard streams and the socket; the loop and the listener.
            wait_for(lambda: held() == [4, 2], held)


def test_sigterm_does_not_wait_for_a_stuck_controller(tmp_path):
    keys, pids = stuck_slurm(tmp_path, "squeue")
    with Run(tmp_path, outputs=[served(free_port())], **keys) as run:
        (pid,) = wait_for(pids, "squeue to start")
        stop(run)
        wait_for(lambda: is_gone(pid), "squeue to end")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stuck_sync_delays_no_collection_and_ends_with_the_service(tmp_path, number):
    keys, pids = stuck_slurm(tmp_path, "scontrol")
    with http_server(lambda: (204, "")) as (url, requests):
        outputs = [pushed(url, schemas=["native"])]
        with Run(tmp_path, sections=["usage"], outputs=outputs, **keys) as run:
            (pid,) = wait_for(pids, run.output)
            before = len(requests)
            wait_for(lambda: len(requests) >= before + 2, "two more collections")
            run.send(number)
            wait_for(lambda: is_gone(pid), "the sync's command to end")
    assert pids() == [pid]


@pytest.mark.parametrize(("answer", "status"), [(204, 0), (400, 1), (503, 1)])
def test_once(tmp_path, answer, status):
    with http_server(lambda: (answer, "")) as (url, requests):
        config = write_config(tmp_path, outputs=[pushed(url)])
        done = run_cli("run", "--once", "--demo", "--config", config, status=status)
    assert requests and not done.stdout
    assert bool(done.stderr) == bool(status)


def test_once_sends_health_but_no_zeros_when_slurm_is_away(tmp_path):
    with http_server(lambda: (204, "")) as (url, requests):
        schemas = ["native", "slurm-influxdb", "cluster-util", "sshare", "gpu-hours"]
        config = write_config(tmp_path, outputs=[pushed(url, schemas=schemas)])
        assert "usage sync failed" in run_cli("run", "--once", "--config", config, status=1).stderr
    ((_, _, body),) = requests
    names = {line.partition(b",")[0] for line in gzip.decompress(body).splitlines()}
    assert names == {b"slurm_collector", b"slurm_output"}


def test_once_does_nothing_on_a_host_outside_run_on(tmp_path):
    with http_server(lambda: (204, "")) as (url, requests):
        config = write_config(tmp_path, run_on="elsewhere", outputs=[pushed(url)])
        assert not run_cli("run", "--once", "--config", config).stderr
    assert not requests


def test_mistakes_stop_it_at_the_start(tmp_path):
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    monster = {"type": "monster", "dsn": f"host=127.0.0.1 port={port}"}
    for keys, argv, message in (
        ({"outputs": [served(port)]}, ["--once"], "needs a carbon, influxdb or monster entry"),
        ({"outputs": [served(port)] * 2}, [], "outputs[2]: another output has the same listen"),
        ({"outputs": [pushed(url, token_file="/none")]}, [], "cannot read token_file /none"),
        ({"outputs": [pushed(url, ca_file="/none")]}, [], "cannot use ca_file /none"),
        ({"outputs": [monster]}, ["--only", "jobs"], "needs the section nodes"),
    ):
        config = write_config(tmp_path, **keys)
        assert message in run_cli("run", "--config", config, *argv, status=2, timeout=60).stderr


# Each collection leaves a list that holds itself, and counts the earlier ones that are still there.
LEAVES_A_CYCLE = """
import itertools, weakref
from slurm_collectors.plugin import int_field, metric

class Cycle(list):
    pass

numbers = itertools.count(1)
alive = weakref.WeakValueDictionary()

@metric("slurm_cycles", "Cycles.", tags=(), sections=("jobs",),
        fields=(int_field("made", "So far."), int_field("left", "Not freed.")))
def cycles(view):
    left, number, cycle = len(alive), next(numbers), Cycle()
    cycle.append(cycle)
    alive[number] = cycle
    yield (), {"made": number, "left": left}
"""


def test_the_garbage_of_one_collection_is_gone_by_the_next(tmp_path):
    (tmp_path / "cycle.py").write_text(LEAVES_A_CYCLE)
    port = free_port()
    with Run(tmp_path, "--demo", plugins=["cycle.py"], outputs=[served(port)]):
        wait_for(lambda: value(page(port), "slurm_cycles_made") >= 3, "three collections")
        assert value(page(port), "slurm_cycles_left") == 0
