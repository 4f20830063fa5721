"""Slurm's daemons, and what slurmdbd knows of each node's last hour or so."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class Daemon(Struct, array_like=True):
    name: str
    role: str
    up: Optional[bool]
    """None if that cannot be told."""
    active: Optional[bool] = None
    """For a controller, whether it is in charge."""


class NodeHistory(Struct):
    """Each count is by node, without the zeros. None is not known."""

    down_events: Optional[dict[str, int]] = None
    jobs_failed_quickly: Optional[dict[str, int]] = None
    jobs_ended: Optional[dict[str, int]] = None
    partial: str = ""
