"""Checks of the daemons."""

from __future__ import annotations

from collections.abc import Iterator

from .finding import Examination, Finding, warning


def checks(examination: Examination) -> Iterator[Finding]:
    for each in examination.snapshot.daemons or ():
        if not each.up:
            text = f"the {each.role} {each.name} does not answer this host"
            yield warning("daemons", text, "check that it runs, and that munge works here")
        elif each.active and each.role != "primary":
            yield warning("daemons", f"the {each.role} {each.name} is in charge")
