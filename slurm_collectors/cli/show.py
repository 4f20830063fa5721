"""`slurm-collectors show`."""

from __future__ import annotations

import sys

import click
from msgspec.structs import replace
from rich.console import Console, Group

from ..collection import Collector
from ..screen import screen
from .options import Options, reads_slurm


@click.command("show")
@reads_slurm
def command(options: Options) -> None:
    """Collect once, and show the cluster on one screen."""
    # What shapes the series for a host has no bearing on what a person sees.
    config = replace(
        options.config(),
        sections=options.overrides.get("sections", ("nodes", "jobs", "fairshare")),
        schemas=("native",),
        prefix="slurm",
        include=(),
        exclude=(),
        max_series_per_tag=sys.maxsize,
        run_on=None,
        groups=(),
        ldap=None,
    )
    collection = Collector(config, options.answers(remembers=False)).collect()
    Console(highlight=False).print(Group(*screen(collection.snapshot.cluster, collection.points())))
    sys.exit(1 if collection.failures else 0)
