"""Checks of this host: Slurm's commands, the state folder, and what an agent's queue can take."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import state
from ..config import Config
from ..errors import StateError
from ..findings import Finding, ok, warning
from ..points import Point
from ..sources.commands.runner import find
from ..tables import counted

COMMANDS = ("scontrol", "squeue", "sshare", "sdiag", "sinfo", "sacct")


class _Queue(NamedTuple):
    """The queue in which an agent keeps what it has not sent yet."""

    agent: str
    unit: str
    default_size: int
    setting: str


_QUEUES = (
    _Queue("Telegraf", "lines", 10_000, "metric_buffer_limit"),
    _Queue("Diamond", "values", 16_384, "metric_queue_size"),
)


def commands(config: Config) -> Iterator[Finding]:
    """Yield where Slurm's commands are, or which are missing."""
    paths = {name: find(config.cli, name) or "" for name in COMMANDS}
    missing = [name for name, path in paths.items() if not path]
    if not missing:
        yield ok("commands", f"in {os.path.dirname(paths['squeue'])}")
    elif config.source == "cli":
        yield warning(
            "commands",
            f"{', '.join(missing)} not found",
            "install Slurm's client commands, set cli.bin_dir to their folder, or use source rest",
        )


def state_folder(config: Config) -> Iterator[Finding]:
    """Try the state file. Nothing is created, since what root made would lock the agent out."""
    path = state.path_in(config.state_dir)
    try:
        if os.path.exists(path):
            _try_writing(config.state_dir)
        elif not _can_create(os.path.abspath(config.state_dir)):
            raise state.explain(config.state_dir, PermissionError("it cannot be created"))
    except StateError as error:
        yield warning(
            "state",
            "live metrics work, but without a state file nothing is cached, and a user's series"
            " stops instead of dropping to 0",
            str(error),
        )
    else:
        yield ok("state", path)


def _try_writing(state_dir: str) -> None:
    try:
        with contextlib.closing(state.connect(state_dir, timeout=5)) as connection:
            connection.executescript("BEGIN IMMEDIATE; CREATE TABLE trial (x); ROLLBACK")
    except sqlite3.Error as error:
        raise state.explain(state_dir, error) from None


def _can_create(folder: str) -> bool:
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def queues(points: Sequence[Point]) -> Iterator[Finding]:
    """Yield a collection's size, with a warning for each agent whose queue is too small for it."""
    size = {"lines": len(points), "values": sum(len(point.fields) for point in points)}
    text = f"a collection has {counted(size['values'], 'value')} in {counted(len(points), 'line')}"
    overfull = [queue for queue in _QUEUES if size[queue.unit] > queue.default_size]
    if not overfull:
        yield ok("series", text)
    for queue in overfull:
        yield warning(
            "series",
            f"{text}, and {queue.agent}'s default queue holds {queue.default_size:,} {queue.unit}",
            f"with {queue.agent}, set {queue.setting} to {2 * size[queue.unit]} or more to ride out"
            " a slow database; or send less with exclude or max_series_per_tag",
        )
