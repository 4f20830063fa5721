"""Commands that misbehave in ways that a real Slurm will not on demand."""

import os
import subprocess
import time

import pytest

import slurm_collectors
from slurm_collectors.errors import SourceError
from slurm_collectors.sources import io, process

from ..lab.daemon import wait_for
from ..staging import fake_commands
from ..support import BIN, column, fields, isolated, run_cli, select, write_config

SECTIONS = ["nodes", "jobs", "fairshare"]


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def assert_all_end(pid_file):
    pids = pid_file.read_text().split()
    assert pids
    wait_for(lambda: not any(map(is_running, pids)), "stray processes to end", 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            "echo 'slurm_load_jobs error: down' >&2; exit 1",
            "exited with 1 (slurm_load_jobs error: down)",
        ),
        ('head -n 3 "$ANSWERS/jobs.txt"; exit 1', "exited with 1"),
        ('head -c 300 "$ANSWERS/jobs.txt"; kill -9 $$', "killed by signal 9"),
        ('head -c 300 "$ANSWERS/jobs.txt"', "cut off"),
        ("exec sleep 600", "deadline"),
        ("trap '' TERM; sleep 600 & echo $! >>PIDS; wait", "deadline"),
        ("exec >&- 2>&-; exec sleep 600", "deadline"),
        ("exec yes noise >&2", "deadline"),
        ("exec cat /dev/zero", "a line of more than 16 MiB"),
    ],
)
def test_a_failed_command_costs_its_own_section_only(tmp_path, caplog, script, cause):
    pids = tmp_path / "pids"
    squeue = f"echo $$ >>PIDS; {script}".replace("PIDS", str(pids))
    keys = isolated(
        tmp_path, sections=SECTIONS, timeout=2, **fake_commands(tmp_path, squeue=squeue)
    )
    points = slurm_collectors.collect(keys)
    assert column(points, "slurm_collector", "section", "up") == {
        "nodes": 1,
        "jobs": 0,
        "fairshare": 1,
    }
    assert fields(points, "slurm_cluster")["cpus_allocated"] == 127
    assert not [point for point in points if "jobs_running" in point.fields]
    assert not select(points, "slurm_job_state")
    assert cause in caplog.text
    assert len(caplog.text) < 1000
    assert_all_end(pids)


def test_a_grandchild_neither_delays_nor_outlives_a_good_answer(tmp_path):
    pids = tmp_path / "pids"
    squeue = f'sleep 600 & echo $! >{pids}; cat "$ANSWERS/jobs.txt"'
    points = slurm_collectors.collect(isolated(tmp_path, **fake_commands(tmp_path, squeue=squeue)))
    assert fields(points, "slurm_cluster")["jobs_running"] == 8
    assert_all_end(pids)


def test_commands_end_when_the_core_is_killed(tmp_path):
    pids = tmp_path / "pids"
    squeue = f"trap '' TERM HUP; sleep 600 & echo $$ $! >{pids}.new; mv {pids}.new {pids}; wait"
    config = write_config(tmp_path, **fake_commands(tmp_path, squeue=squeue))
    with subprocess.Popen([BIN / "slurm-collectors", "collect", "--config", config]) as core:
        wait_for(pids.exists, "squeue to start")
        core.kill()
    assert_all_end(pids)


def test_a_failure_is_seen_under_a_parent_that_ignores_sigchld(tmp_path):
    import signal

    config = write_config(tmp_path, **fake_commands(tmp_path, squeue="exit 3"))
    ignore = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # noqa: E731
    done = run_cli("collect", "--config", config, status=1, preexec_fn=ignore)
    assert "squeue exited with 3" in done.stderr


def test_missing_slurm_says_what_to_set(tmp_path):
    done = run_cli("collect", status=1)
    assert "set cli.bin_dir" in done.stderr
    assert [" up=0i," in line for line in done.stdout.splitlines()] == [True] * 7


def test_an_answer_past_the_limit_is_refused():
    with pytest.raises(SourceError, match="more than 1 MiB"):
        list(process.stream(["yes"], os.environ, float("inf"), limit=1 << 20))


def test_lines_do_not_depend_on_where_the_pieces_break():
    data = "a|é\r\x0b\u2028\n\nlast\n".encode()
    for size in range(1, len(data) + 1):
        pieces = [data[start : start + size] for start in range(0, len(data), size)]
        assert list(io.lines_of(pieces)) == ["a|é\r\x0b\u2028", "", "last"]


@pytest.mark.parametrize("is_enlarged", [True, False])
def test_only_an_enlarged_pipe_is_left_to_fill(monkeypatch, is_enlarged):
    """A user who is over `pipe-user-pages-soft` gets pipes of two pages, and no larger ones."""
    set_size, pauses = process.fcntl.fcntl, []

    def over_quota(pipe, request, size):
        set_size(pipe, request, 8192)
        raise PermissionError

    if not is_enlarged:
        monkeypatch.setattr(process.fcntl, "fcntl", over_quota)
    monkeypatch.setattr(process.time, "sleep", pauses.append)
    # An odd size, so that one read at least is short.
    command = ["dd", "if=/dev/zero", "bs=4099", "count=101"]
    chunks = process.stream(command, os.environ, time.monotonic() + 60)
    assert sum(map(len, chunks)) == 4099 * 101
    assert bool(pauses) == is_enlarged


def test_sacct_fails_on_a_failed_query_though_it_exits_with_0():
    def sacct(error):
        argv = ["sh", "-c", f"echo 'sacct: error: {error}' >&2"]
        return list(process.stream(argv, {"PATH": os.defpath}, time.monotonic() + 30, name="sacct"))

    assert sacct("Ignoring obsolete FastSchedule=1 option") == []
    with pytest.raises(SourceError, match="no answer from slurmdbd"):
        sacct("DBD_GET_JOBS_COND failure: Unspecified error")


def test_the_time_before_a_started_command_is_read_does_not_count(monkeypatch):
    clock = time.monotonic
    chunks = process.stream(["/bin/echo", "row"], {}, clock() + 60, tells_start=True)
    assert next(chunks) == b""
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600)
    assert b"".join(chunks) == b"row\n"
