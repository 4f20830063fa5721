"""What a check of `doctor` is given, and what it reports."""

from __future__ import annotations

from typing import Literal, NamedTuple

from .config import Config
from .model.snapshot import Snapshot


class Examination(NamedTuple):
    """The config, and one real collection made with it."""

    config: Config
    snapshot: Snapshot
    """It has all the config's sections, whatever `run_on` says."""
    is_live: bool = True
    """False under `--replay` and `--demo`, where this host says nothing about the cluster."""
    is_chosen_host: bool = True
    """Whether `run_on` lets this host collect for the whole cluster."""
    is_overridden: bool = False
    """Whether the command line has replaced the config's sections or source."""


class Finding(NamedTuple):
    """One line of `doctor`'s report, with what to do about it."""

    level: Literal["ok", "warning", "error"]
    """An error means that collection or an output cannot work. A warning means spoiled numbers."""
    topic: str
    text: str
    fix: str = ""


def ok(topic: str, text: str) -> Finding:
    return Finding("ok", topic, text)


def warning(topic: str, text: str, fix: str = "") -> Finding:
    return Finding("warning", topic, text, fix)


def error(topic: str, text: str, fix: str = "") -> Finding:
    return Finding("error", topic, text, fix)
