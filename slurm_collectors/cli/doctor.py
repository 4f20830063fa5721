"""`slurm-collectors doctor`."""

from __future__ import annotations

import logging
import sys
import textwrap

import click

from ..doctor import examine
from .options import Options, reads_slurm
from .program import log


@click.command("doctor")
@reads_slurm
def command(options: Options) -> None:
    """Check the set-up, as the user who will collect. Exits 1 if collection cannot work."""
    if not log.isEnabledFor(logging.DEBUG):
        # The findings say all that the collection would log.
        log.addFilter(lambda record: record.module != "collection")
    has_error = False
    for finding in examine(options.config(), options.answers(remembers=False)):
        has_error |= finding.level == "error"
        _print(f"{finding.level:8}{finding.topic}: {finding.text}")
        if finding.fix:
            _print(f"{'':8}fix: {finding.fix}")
    sys.exit(1 if has_error else 0)


def _print(text: str) -> None:
    wrap = textwrap.TextWrapper(100, "", " " * 10, break_long_words=False, break_on_hyphens=False)
    click.echo(wrap.fill(text))
