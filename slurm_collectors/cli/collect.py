"""`slurm-collectors collect`."""

from __future__ import annotations

import sys

import click

from .. import formats
from .options import Options, reads_slurm


@click.command("collect")
@click.option(
    "--format", "format_name", type=click.Choice(formats.NAMES), default="influx", show_default=True
)
@reads_slurm
def command(options: Options, format_name: str) -> None:
    """Collect once, and print the points."""
    collector = options.collector()
    collection = collector.collect()
    sys.stdout.writelines(formats.render(format_name, collection.points(), collector.config))
    sys.exit(1 if collection.failures else 0)
