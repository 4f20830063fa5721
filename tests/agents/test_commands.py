"""`setup`, `feed` and `slurm-telegraf`, with no agent."""

import contextlib
import json
import os
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from slurm_collectors import config
from slurm_collectors.cli import program, setup

from ..lab import pythons
from ..support import BIN, PROJECT, run_cli, write_config
from .agents import script

SETUPS = [["collectd"], ["diamond"], ["telegraf"], ["telegraf", "--exec"]]


def _settings(text):
    return "\n".join(line for line in text.splitlines() if not line.strip().startswith("#"))


@pytest.mark.parametrize("agent", [*SETUPS, ["systemd"]], ids=" ".join)
@pytest.mark.slow
def test_setup_gives_this_installations_paths_and_an_absolute_config(agent, tmp_path):
    write_config(tmp_path, "my site.yaml")
    text = run_cli("setup", *agent, "--config", "my site.yaml", cwd=tmp_path).stdout
    assert f"{BIN}/slurm-" in _settings(text)
    assert f"{tmp_path}/my site.yaml" in _settings(text)
    assert f"{setup.SAMPLE_PREFIX}/" not in text.replace(str(BIN), "").replace(str(PROJECT), "")


@pytest.mark.parametrize("agent", SETUPS, ids=" ".join)
def test_with_no_config_setup_names_none_and_shows_run_on(agent, monkeypatch):
    monkeypatch.setattr(config, "find", lambda path: None)
    text = CliRunner().invoke(setup.command, agent).output
    assert "60" in _settings(text)
    assert ".yaml" not in _settings(text)
    assert "run_on:" in text


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [("a$b.yaml", {}, "because of '$'"), ("c.yaml", {"timeuot": 1}, "timeout")],
)
def test_setup_refuses_a_config_that_would_not_work(name, keys, message, tmp_path):
    done = run_cli("setup", "telegraf", "--config", write_config(tmp_path, name, **keys), status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_feed_reports_a_failed_section_and_still_ends_its_batch(tmp_path):
    config = write_config(tmp_path, cluster="a.b", sections=["jobs"])
    done = run_cli("feed", "diamond", "--config", config, "--timeout", "7.5")
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert rows[0] == ["timeout", "7.5"]
    assert ["value", "slurm.a%2Eb.collector.jobs.up", "0"] in [row[:3] for row in rows]
    assert rows[-3] == ["health", "slurm.a%2Eb.collector.jobs.up"]
    assert rows[-2][:2] == ["failed", "jobs"]
    assert rows[-1] == ["end"]
    assert done.stderr == f"E! jobs failed: {rows[-2][2]}\n"


def test_feed_is_an_empty_batch_on_a_agent_that_run_on_leaves_out(tmp_path):
    config = write_config(tmp_path, run_on="elsewhere")
    assert run_cli("feed", "collectd", "--config", config).stdout.split("\n")[1:] == ["end", ""]


def test_once_exits_0_after_a_failed_section_and_2_for_a_wrong_config(tmp_path):
    done = run_cli("--once", "--only", "jobs", program="slurm-telegraf")
    assert "section=jobs up=0i" in done.stdout
    assert done.stderr.startswith("E! jobs failed")
    wrong = write_config(tmp_path, timeuot=1)
    done = run_cli("--once", "--config", wrong, program="slurm-telegraf", status=2)
    assert done.stderr.startswith(f"E! {wrong}")


@contextlib.contextmanager
def _execd(tmp_path, *options):
    config = write_config(tmp_path, include=["slurm_cluster.cpus_free"], interval=1)
    argv = [BIN / "slurm-telegraf", "--demo", "--config", config, *options]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(argv, text=True, **pipes) as process:
        try:
            yield process
            process.stdin.close()
            assert process.wait(60) == 0
        finally:
            process.kill()


def _batch(process):
    """Reads up to the one line of a batch that is not about health."""
    return next(line for line in process.stdout if line.startswith("slurm_cluster"))


def test_execd_answers_each_newline_and_each_signal_then_ends_with_stdin(tmp_path):
    with _execd(tmp_path) as process:
        for _ in range(2):
            print(file=process.stdin, flush=True)
            assert _batch(process).startswith("slurm_cluster,cluster=lab cpus_free=229i ")
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            process.send_signal(number)
            assert "cpus_free=229i" in _batch(process)


@pytest.mark.slow
def test_execd_keeps_its_own_clock_with_signal_none(tmp_path):
    started = time.monotonic()
    with _execd(tmp_path, "--signal", "none") as process:
        for _ in range(3):
            _batch(process)
        assert time.monotonic() - started >= 2


@pytest.mark.slow
def test_execd_says_so_when_telegraf_never_asks(tmp_path):
    with _execd(tmp_path) as process:
        assert process.stderr.readline().startswith("W! Telegraf has not asked")


@pytest.mark.slow
def test_a_stuck_collection_ends_the_process():
    if (pid := os.fork()) == 0:
        try:
            program.OVERTIME = 0
            collector = SimpleNamespace(longest_seconds=0.1, collect=lambda: time.sleep(60))
            program.collect_or_die(collector)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGALRM


# No packaged collectd embeds 3.6 here, so this plays the daemon's part, signals included.
COLLECTD_STAND_IN = """
import json, signal, sys
from types import SimpleNamespace as Node
class Daemon:
    NOTIF_FAILURE, NOTIF_OKAY = "failure", "okay"
    error = warning = info = debug = staticmethod(lambda _: None)
    register_init = register_shutdown = staticmethod(lambda _: None)
    def register_config(self, callback): self.configure = callback
    def register_read(self, callback, interval, name): self.read = callback
    def Values(self, **named):
        return Node(dispatch=lambda **more: print(json.dumps(dict(named, **more))))
    Notification = Values
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
daemon = sys.modules["collectd"] = Daemon()
import slurm_collectd
daemon.configure(Node(children=[Node(key=k, values=v) for k, v in json.load(sys.stdin).items()]))
daemon.read()
daemon.read()
"""


@pytest.mark.lab
@pytest.mark.skipif(not pythons.find("3.6"), reason=f"no Python 3.6: {pythons.ADVICE}")
def test_the_collectd_plugin_on_python_3_6_with_no_locale(tmp_path):
    def dispatched(command):
        config = write_config(tmp_path, "café.yaml", include=["slurm_cluster.cpus_free"])
        block = {"Command": [str(command)], "ConfigFile": [str(config)], "Arguments": ["--demo"]}
        printed = subprocess.check_output(
            [pythons.find("3.6"), "-B", "-c", COLLECTD_STAND_IN],
            input=json.dumps(block),
            env={"PYTHONPATH": str(PROJECT / "collectd")},
            text=True,
        )
        return [json.loads(line) for line in printed.splitlines()]

    counted = f'echo >> {tmp_path}/starts; exec {BIN}/slurm-collectors "$@"'
    values = dispatched(script(tmp_path / "counted", counted))
    free = [value["values"] for value in values if value["plugin_instance"] == "lab~cluster"]
    assert free == [[229], [229]]
    assert (tmp_path / "starts").read_text() == "\n"
    (notice,) = dispatched(script(tmp_path / "core", f"echo {'é' * 300} >&2"))
    assert notice["severity"] == "failure"
    assert notice["message"].endswith("é")
    assert len(notice["message"].encode()) <= 255
