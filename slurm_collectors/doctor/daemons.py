"""Checks of slurmctld and slurmdbd: which are down, and whether a backup is in charge."""

from __future__ import annotations

from collections.abc import Iterator

from ..findings import Examination, Finding, warning


def checks(examination: Examination) -> Iterator[Finding]:
    for daemon in examination.snapshot.daemons or ():
        if not daemon.up:
            text = f"the {daemon.role} {daemon.name} does not answer this host"
            yield warning("daemons", text, "check that it runs, and that munge works here")
        elif daemon.active and daemon.role != "primary":
            yield warning("daemons", f"the {daemon.role} {daemon.name} is in charge")
