"""Commands that are started with stdin, stdout or stderr closed."""

import os

import pytest

from ..service.running import http_server
from ..support import fields, replay, run_cli, write_config

PRINTING = [
    "slurm-collectors collect --demo",
    "slurm-collectors show --demo",
    "slurm-collectors doctor --demo",
    "slurm-collectors feed diamond --demo",
    "slurm-collectors setup telegraf",
    "slurm-collectors --help",
    "slurm-telegraf --once --demo",
]


def run_without(descriptors, command, *more, status=0):
    def close():
        for descriptor in descriptors:
            os.close(descriptor)

    program, *argv = command.split()
    return run_cli(*argv, *more, program=program, status=status, preexec_fn=close, timeout=120)


@pytest.mark.parametrize("command", PRINTING)
@pytest.mark.slow
def test_a_command_that_prints_says_that_stdout_is_closed(command):
    assert "stdout is closed" in run_without([1], command, status=1).stderr


def test_with_stderr_closed_the_output_and_the_status_are_as_usual(tmp_path):
    config = write_config(tmp_path, sections=["jobs"])
    done = run_without([0, 2], "slurm-collectors collect --config", config, status=1)
    assert [line.split()[1][:5] for line in done.stdout.splitlines()] == ["up=0i"]
    assert run_without([2], "slurm-collectors collect --nonsense", status=2).stdout == ""


def test_record_needs_no_stream(tmp_path):
    run_without([0, 1, 2], "slurm-collectors record --demo --anonymize", tmp_path / "made")
    assert fields(replay(tmp_path / "made"), "slurm_cluster")["cpus_free"] == 229


def test_run_needs_no_stream(tmp_path):
    with http_server(lambda: (204, "")) as (url, requests):
        config = write_config(tmp_path, outputs=[{"type": "influxdb", "url": url, "database": "d"}])
        run_without([0, 1, 2], "slurm-collectors run --once --demo --config", config)
    assert requests


@pytest.mark.parametrize("mode", ["STDIN", "none"])
def test_execd_ends_at_once_with_stdin_closed(mode):
    done = run_without([0], "slurm-telegraf --demo --signal", mode)
    assert done.stderr.startswith("W! stdin is closed")


@pytest.mark.lab
def test_sync_needs_no_stream_and_report_needs_stdout(references, tmp_path):
    config = write_config(tmp_path, **references("24.11").config)
    run_without([0, 1, 2], "slurm-collectors usage sync --config", config)
    report = "slurm-collectors usage report --format csv --config"
    assert run_without([0, 2], report, config).stdout.startswith("account,")
    assert "stdout is closed" in run_without([1], report, config, status=1).stderr
