"""The core that stays, under real collectd and Diamond. A plugin gives each batch's process id."""

import os
import signal
import sys
from pathlib import Path

import pytest

from ..lab.agent import replace_once
from ..lab.collectd import Collectd
from ..support import BIN, PROJECT, write_config
from .agents import DIAMONDS, PLUGINS, each, is_running, script, up
from .feeding import PLUGIN

RELEASED = os.environ.get("SLURM_LAB_RELEASED")
needs_release = pytest.mark.skipif(not RELEASED, reason="no checkout in $SLURM_LAB_RELEASED")


def _write_config(folder, *more_fields):
    include = ["slurm_core", *more_fields]
    written = write_config(folder, "new", plugins=["site.py"], sections=["nodes"], include=include)
    return written.replace(folder / "config.yaml")


def _agent(kind, folder, **options):
    (folder / "site.py").write_text(PLUGIN)
    return kind(_write_config(folder), 2, ["--demo"], **options)


def _pids(agent):
    """The process that gave each batch so far."""
    history = agent.history("slurm_core", "pid", cluster="lab")
    return [int(history[when]) for when in sorted(history)]


def _staying_pid(agent, other_than=None):
    """Wait for two batches in a row from one process."""

    def pid():
        last_two = _pids(agent)[-2:]
        if len(last_two) == 2 and last_two[0] == last_two[1] != other_than:
            return last_two[0]
        return None

    return agent.wait_for(pid, "two batches from one process", 240)


def _with_setting(kind, value):
    def edit(block):
        if kind is Collectd:
            return replace_once("</Module>", f"Persistent {value}\n</Module>", block)
        return f"{block}persistent = {value}\n"

    return edit


def _assert_a_process_for_each_batch(agent):
    agent.wait_for(lambda: len(_pids(agent)) >= 3, "three batches", 240)
    pids = _pids(agent)
    assert len(set(pids)) == len(pids)
    assert not is_running(pids[0])
    assert "no values" not in agent.log()


@each(PLUGINS)
def test_the_core_stays_and_is_replaced_with_no_batch_lost(kind, tmp_path):
    with _agent(kind, tmp_path) as agent:
        first = _staying_pid(agent)

        _write_config(tmp_path, "slurm_cluster.cpus_free")
        agent.wait_for_value(229, "slurm_cluster", "cpus_free", cluster="lab")
        second = _staying_pid(agent, other_than=first)

        (tmp_path / "new").write_text(PLUGIN.replace('"edit": 1', '"edit": 2'))
        (tmp_path / "new").replace(tmp_path / "site.py")
        agent.wait_for_value(2, "slurm_core", "edit", cluster="lab")
        third = _staying_pid(agent, other_than=second)

        # Each strikes the core where it waits for the next request.
        pids = [first, second, third]
        for number in (signal.SIGKILL, signal.SIGSTOP):
            (tmp_path / "new").write_text(
                "from slurm_collectors.cli.staying import Stay\n"
                "os.unlink(deed)\n"
                f"Stay.wait_for_request = lambda _: os.kill(os.getpid(), {number:d})"
            )
            (tmp_path / "new").replace(tmp_path / "deed")
            pids.append(_staying_pid(agent, other_than=pids[-1]))

        assert [is_running(pid) for pid in pids] == [False, False, False, False, True]
        assert set(up(agent, "nodes").values()) == {1}
        assert "no values" not in agent.log()


@each(PLUGINS)
def test_a_core_that_dies_in_a_later_collection_is_reported(kind, tmp_path):
    with _agent(kind, tmp_path) as agent:
        pid = _staying_pid(agent)
        (tmp_path / "new").write_text("os.unlink(deed); os.kill(os.getpid(), 9)")
        (tmp_path / "new").replace(tmp_path / "deed")
        _staying_pid(agent, other_than=pid)
        assert agent.log().count("no values") == 1

        # A store keeps one value for each second, so a single 0 may give way to a batch's 1.
        (tmp_path / "new").write_text("os.kill(os.getpid(), 9)")
        (tmp_path / "new").replace(tmp_path / "deed")
        agent.wait_for(lambda: 0 in up(agent, "nodes").values(), "up to be 0", 240)


@each(PLUGINS)
def test_a_core_that_hangs_in_its_second_batch_is_killed(kind, tmp_path):
    lines = r"printf 'timeout\t0.5\nstay\nend\n'; read request; printf 'timeout\t0.5\n'"
    command = script(tmp_path / "core", f"echo $$ >> {tmp_path}/pids; {lines}; exec sleep 600")
    with kind(write_config(tmp_path), 1, command=command) as agent:
        agent.wait_for(lambda: "core was killed after 10.5 s" in agent.log(), "the kill", 240)
        assert not is_running((tmp_path / "pids").read_text().split()[0])


@each(PLUGINS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_core_does_not_outlive_the_agent(kind, number, tmp_path):
    with _agent(kind, tmp_path) as agent:
        pid = _staying_pid(agent)
        # The core has a session of its own, so this reaches only the agent's processes.
        agent.daemon.stop(number)
        agent.wait_for(lambda: not is_running(pid), "the core to end")


@each(PLUGINS)
def test_a_setting_brings_back_a_process_for_each_collection(kind, tmp_path):
    with _agent(kind, tmp_path, edit=_with_setting(kind, "false")) as agent:
        _assert_a_process_for_each_batch(agent)


@each(PLUGINS)
def test_a_wrong_value_of_that_setting_is_named(kind, tmp_path):
    with _agent(kind, tmp_path, edit=_with_setting(kind, '"never"')) as agent:
        agent.wait_for(lambda: "no values" in agent.log(), "the failure")
        assert "true or false" in agent.log().lower()


@each(DIAMONDS)
def test_diamond_replaces_the_core_when_it_reloads_other_settings(kind, tmp_path):
    with _agent(kind, tmp_path) as agent:
        pid = _staying_pid(agent)
        with open(agent.folder / "collectors/SlurmCollector.conf", "a") as file:
            file.write("sections = nodes, jobs\n")
        stat = Path(f"/proc/{pid}/stat").read_text()
        collector_process = int(stat.rpartition(") ")[2].split()[1])
        assert collector_process in agent.descendants()
        os.kill(collector_process, signal.SIGHUP)
        agent.wait_for(lambda: up(agent, "jobs"), "the new section")
        assert not is_running(pid)


@each(PLUGINS)
def test_a_core_that_does_not_know_the_request_works(kind, tmp_path):
    run = f'unset SLURM_COLLECTORS_STAY; exec {BIN}/slurm-collectors "$@"'
    with _agent(kind, tmp_path, command=script(tmp_path / "core", run)) as agent:
        _assert_a_process_for_each_batch(agent)


@each(PLUGINS)
@pytest.mark.unpackaged
@needs_release
def test_a_released_core_works_with_this_adapter(kind, tmp_path):
    start = "from slurm_collectors.cli import main; main()"
    run = f'cd "{RELEASED}"; exec {sys.executable} -c "{start}" "$@"'
    with _agent(kind, tmp_path, command=script(tmp_path / "core", run)) as agent:
        _assert_a_process_for_each_batch(agent)


@each(PLUGINS)
@pytest.mark.unpackaged
@needs_release
def test_a_released_adapter_works_with_this_core(kind, tmp_path):
    name = kind.setup[0]

    def edit(block):
        return replace_once(f'{PROJECT / name}"', f'{RELEASED}/{name}"', block)

    with _agent(kind, tmp_path, edit=edit) as agent:
        _assert_a_process_for_each_batch(agent)
