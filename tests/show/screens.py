"""Runs `show` into a pipe or a terminal, and makes rows of squeue that have ids."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

from ..staging import job
from ..support import BIN, run_cli


def queued(job_id, state="RUNNING", nodes=1, priority=100, **cells):
    """A row of squeue with its id, priority and number of nodes. An array's id has its tasks."""
    raw_id, _, tasks = str(job_id).partition("_")
    ids = "\x1d".join([tasks.strip("[]") or "N/A", raw_id, str(job_id), str(priority)])
    row = job(state, tasks=ids, **cells)
    return row.replace(f"\x1f{state}\x1f", f"\x1f{state}\x1d{nodes}\x1f", 1)


def waiting(job_id, reason="Priority", **cells):
    return queued(job_id, "PENDING", reason=reason, **cells)


def _without_columns():
    return {name: value for name, value in os.environ.items() if name != "COLUMNS"}


def piped(*options, status=0):
    """The lines that `show` gives a pipe, with one space between words."""
    text = run_cli("show", *options, status=status, env=_without_columns()).stdout
    return [" ".join(line.split()) for line in text.splitlines()]


def on_terminal(columns, *options):
    """The lines that `show` gives a terminal of this width, without their colours."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, columns, 0, 0))
    argv = [BIN / "slurm-collectors", "show", *map(str, options)]
    env = {**_without_columns(), "TERM": "xterm"}
    printed = b""
    with subprocess.Popen(argv, stdout=theirs, env=env) as child, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        try:
            while chunk := terminal.read(65536):
                printed += chunk
        except OSError:
            # That is how Linux says that the other end has closed.
            pass
    assert child.returncode == 0
    return re.sub(r"\x1b\[[0-9;]*m", "", printed.decode()).splitlines()


def table(lines, title):
    """The lines below the heading that starts with `title`, up to the next blank one."""
    (start,) = [index for index, line in enumerate(lines) if line.startswith(title)]
    rest = [*lines[start + 1 :], ""]
    return rest[: rest.index("")]
