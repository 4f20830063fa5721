"""Slurm's daemons, and what slurmdbd knows of each node's last hour or so."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class Daemon(Struct, array_like=True):
    """One slurmctld or slurmdbd, and whether it answers."""

    name: str
    """`slurmctld` or `slurmdbd`."""
    role: str
    """`primary`, `backup`, `backup2` and so on."""
    up: Optional[bool]
    """Whether the daemon answers, or None if that cannot be told."""
    active: Optional[bool] = None
    """For a slurmctld, whether it is the one in control."""
    release: Optional[str] = None
    """For the slurmctld in control, the release that it has told slurmdbd, such as `24.11`."""


class NodeHistory(Struct):
    """What happened on nodes within `node_trouble.window`, as counts by node name.

    A node whose count is 0 is left out. None means that the count is unknown for all nodes.
    """

    down_events: Optional[dict[str, int]] = None
    jobs_failed_quickly: Optional[dict[str, int]] = None
    jobs_ended: Optional[dict[str, int]] = None
    partial: str = ""
    """Why the counts are incomplete, if they are."""
