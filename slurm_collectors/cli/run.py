"""`slurm-collectors run`."""

from __future__ import annotations

import sys

import click

from .options import Options, reads_slurm


@click.command("run")
@click.option("--once", is_flag=True, help="Collect once, send and exit, as from cron.")
@reads_slurm
def command(options: Options, once: bool) -> None:
    """Collect on the clock, and feed the config's `outputs`.

    SIGHUP reloads the config. SIGTERM sends what is waiting, and stops.
    """
    from ..service.loop import Service

    with Service(options.config, options.answers(), once) as service:
        if once:
            sys.exit(0 if service.run_once() else 1)
        service.run()
