"""The life of the process that asks the GPU drivers, which stays between collections."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from slurm_collectors.sources.node import gpu_drivers
from slurm_collectors.sources.node.gpu_drivers import PROBE, ask_drivers, end_probe, probe_name

from ..lab.daemon import wait_for
from ..support import BIN, run_cli, write_config
from .test_gpus import card, of, start
from .tree import SCOPE


def processes():
    """Each process that has not ended, as (pid, name, process group, arguments)."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            head, _, tail = (folder / "stat").read_text(errors="replace").rpartition(") ")
            state, _parent, group = tail.split()[:3]
            arguments = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")
            if state not in "ZX":
                yield int(folder.name), head.partition("(")[2], int(group), arguments


def probes(tree):
    """The name of each probe or fork that reads this tree, by pid."""
    return {pid: name for pid, name, _, arguments in processes() if str(tree.root) in arguments}


def idle_probe(tree):
    ((pid, name),) = probes(tree).items()
    assert name == "slurm-gpu-idle"
    return pid


def members(group):
    return [pid for pid, _, its_group, _ in processes() if its_group == group]


def open_files(pid):
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield os.readlink(link)


def ask(tree, seconds=60):
    return ask_drivers(str(tree.root), ["nvidia"], 60, time.monotonic() + seconds)


def load(tree):
    answer = ask(tree)
    assert answer.errors == []
    return answer.cards[0].busy


@contextlib.contextmanager
def other_agent(tree, **streams):
    """Another core, which takes a reading for each line of its stdin."""
    argv = [BIN / "slurm-telegraf", "--config", write_config(tree.folder, **tree.config())]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0, **streams) as core:
        try:
            yield core
        finally:
            core.kill()


def test_one_probe_gives_each_collection_fresh_figures(tree, driver):
    start(tree, 1, "0")
    pids = set()
    for percent in (10, 90, 40):
        driver(card("a", (percent, percent), 101))
        assert of(tree.collect(), 1)[1] == percent / 100
        pids.add(idle_probe(tree))
    assert len(pids) == 1


def test_an_idle_probe_needs_no_thread_and_is_not_in_our_process_group(tree, driver):
    driver(card("a"))
    threads = set(threading.enumerate())
    load(tree)
    assert os.getpgid(idle_probe(tree)) != os.getpgrp()
    assert set(threading.enumerate()) <= threads


def test_an_idle_probe_has_nothing_of_the_driver_and_does_not_grow(tree, driver):
    def private_kib(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0])

    driver(card("a"))
    load(tree)
    pid = idle_probe(tree)
    at_first = private_kib(pid)
    for _ in range(50):
        load(tree)
    assert idle_probe(tree) == pid
    assert private_kib(pid) < at_first + 256
    assert "libnvidia-ml" not in Path(f"/proc/{pid}/maps").read_text()
    assert not [file for file in open_files(pid) if "cards" in file]


def test_an_upgraded_library_is_used_at_once(tree, driver, library, tmp_path, monkeypatch):
    installed = shutil.copytree(library, tmp_path / "lib") / "libnvidia-ml.so.1"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(installed.parent))
    driver(card("a", (10, 10)))
    assert load(tree) == 0.1
    # The new library reads its cards from a file with another name.
    (library / "CARDS").write_text(card("a", (70, 70)))
    upgraded = installed.read_bytes().replace(b"/cards\0", b"/CARDS\0")
    installed.unlink()
    installed.write_bytes(upgraded)
    assert load(tree) == 0.7


@pytest.mark.parametrize("victim", ["probe", "group"])
def test_a_killed_probe_costs_no_reading(tree, driver, victim):
    driver(card("a", (30, 30)))
    load(tree)
    pid = idle_probe(tree)
    os.kill(pid if victim == "probe" else -os.getpgid(pid), signal.SIGKILL)
    assert load(tree) == 0.3
    assert idle_probe(tree) != pid
    assert not Path(f"/proc/{pid}").exists()


def test_a_reading_that_is_killed_is_taken_again(tree, driver, library):
    driver(card("a"))
    load(tree)
    pid = idle_probe(tree)
    driver(card("a", mode="hang"))
    (library / "cards.asked").unlink()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(load, tree)
        wait_for((library / "cards.asked").exists, "the call")
        driver(card("a", (30, 30)))
        (fork,) = set(probes(tree)) - {pid}
        assert probes(tree)[fork] == probe_name(str(tree.root))
        os.kill(fork, signal.SIGKILL)
        assert reading.result() == 0.3


@pytest.mark.parametrize(
    ("mode", "cause"),
    [("unloaded", "Not Loaded"), ("lost", "card 0"), ("crash", "signal 9"), ("hang", "deadline")],
)
@pytest.mark.slow
def test_a_probe_is_replaced_after_any_error(tree, driver, mode, cause):
    driver(card("a"))
    load(tree)
    group = os.getpgid(idle_probe(tree))
    driver(card("a", mode=mode))
    (error,) = ask(tree, 1 if mode == "hang" else 60).errors
    assert cause in error
    wait_for(lambda: not members(group) and not probes(tree), "the probe's end")
    driver(card("a", (30, 30)))
    assert load(tree) == 0.3


@pytest.mark.slow
def test_a_fork_that_outlives_its_kill_stops_all_further_readings(tree, driver, library):
    """A process in state D cannot be made on demand. This one escapes by its process group."""
    asked = library / "cards.asked"
    driver(card("a"))
    load(tree)
    pid = idle_probe(tree)
    driver(card("a", mode="stuck"))
    asked.unlink()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(ask, tree)
        wait_for(asked.exists, "the call")
        (fork,) = set(probes(tree)) - {pid}
        try:
            asked.unlink()
            os.kill(pid, signal.SIGKILL)
            for answer in (reading.result(), ask(tree)):
                assert f"process {fork} still waits" in answer.errors[0]
            start(tree, 1, "0")
            other_core = run_cli("collect", "--config", write_config(tree.folder, **tree.config()))
            assert f"process {fork} still waits" in other_core.stderr
            assert (list(probes(tree)), asked.exists()) == ([fork], False)
        finally:
            os.kill(fork, signal.SIGKILL)
    wait_for(lambda: not members(fork), "the fork's end")
    driver(card("a", (30, 30)))
    assert load(tree) == 0.3


@pytest.mark.slow
def test_another_agents_idle_probe_is_not_taken_for_a_hung_one(tree, driver):
    driver(card("a", (30, 30)))
    start(tree, 1, "0")
    with other_agent(tree, stdout=subprocess.PIPE) as core:
        core.stdin.write(b"\n")
        core.stdout.readline()
        idle_probe(tree)
        assert load(tree) == 0.3
        assert list(probes(tree).values()) == ["slurm-gpu-idle"] * 2


@pytest.mark.parametrize("mode", ["whole", "hang"])
@pytest.mark.slow
def test_nothing_outlives_a_killed_core_or_shares_its_streams(tree, driver, library, mode):
    driver(card("a", mode=mode))
    start(tree, 1, "0")
    tree.keys["timeout"] = 200
    with other_agent(tree, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as core:
        core.stdin.write(b"\n")
        wait_for((library / "cards.asked").exists, "the call")
        if mode == "whole":
            core.stdout.readline()
        (group,) = {os.getpgid(pid) for pid in probes(tree)}
        streams = (core.stdin, core.stdout, core.stderr)
        pipes = {os.readlink(f"/proc/self/fd/{stream.fileno()}") for stream in streams}
        for pid in members(group):
            assert pipes.isdisjoint(open_files(pid))
    wait_for(lambda: not members(group), "the probe's end")


@pytest.mark.parametrize("command", ["collect", "show"])
@pytest.mark.slow
def test_a_command_that_collects_once_leaves_no_probe(tree, driver, library, command):
    driver(card("a"))
    start(tree, 1, "0")
    run_cli(command, "--config", write_config(tree.folder, **tree.config()), timeout=120)
    assert (library / "cards.asked").exists()
    assert not probes(tree)


@pytest.mark.parametrize("has_driver", [True, False])
def test_the_probe_ends_with_the_last_gpu_job(tree, driver, has_driver):
    driver(card("a"))
    start(tree, 1, "0")
    group = os.getpgid(idle_probe(tree.collect()))
    tree.remove(f"{SCOPE}/job_1")
    if not has_driver:
        tree.remove("proc/driver")
    tree.collect()
    assert not members(group)


def test_a_probe_that_is_not_asked_ends(tree, driver, tmp_path, monkeypatch):
    impatient = tmp_path / "probe.py"
    impatient.write_text(Path(PROBE).read_text().replace("IDLE_SECONDS = 600", "IDLE_SECONDS = 0"))
    monkeypatch.setattr(gpu_drivers, "PROBE", str(impatient))
    driver(card("a", (30, 30)))
    load(tree)
    wait_for(lambda: not probes(tree), "the probe's end")
    assert load(tree) == 0.3


def test_a_probe_is_not_asked_about_other_vendors(tree, driver):
    driver(card("a"))
    assert ask_drivers(str(tree.root), ["amd"], 60, time.monotonic() + 60).cards == []
    assert len(ask(tree).cards) == 1
    idle_probe(tree)
    end_probe()
    assert not probes(tree)


def test_a_fork_of_the_core_leaves_its_probe_alone(tree, driver):
    driver(card("a"))
    script = f"""
import os, time
from slurm_collectors.sources.node import gpu_drivers
gpu_drivers.ask_drivers({str(tree.root)!r}, ["nvidia"], 60, time.monotonic() + 60)
if os.fork():
    os.wait()
    print(flush=True)
    input()
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as core:
        core.stdout.readline()
        idle_probe(tree)
        core.communicate(b"\n")
