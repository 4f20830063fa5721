"""The subcommands that collect: `collect`, `show`, `doctor` and `run`."""

from __future__ import annotations

import logging
import sys
from typing import TextIO

import click

from .. import formats
from .options import Options, reads_slurm
from .program import claim_stdout, log


@click.command("collect")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(formats.NAMES),
    default="influx",
    show_default=True,
    help="How to print the points.",
)
@reads_slurm
def collect(options: Options, format_name: str) -> None:
    """Collect once, and print the points.

    \b
    Examples:
      slurm-collectors collect --demo
      slurm-collectors collect --only nodes,jobs --format prometheus
    """
    with claim_stdout() as output:
        collector = options.collector()
        collection = collector.collect()
        output.writelines(formats.render(format_name, collection.points(), collector.config))
    sys.exit(1 if collection.failures else 0)


@click.command("show")
@reads_slurm
def show(options: Options) -> None:
    """Show the cluster, or a compute node's jobs, on one screen.

    With --only, it shows those sections in full.

    \b
    Examples:
      slurm-collectors show
      slurm-collectors show --only fairshare,limits
    """
    from .show import print_screen

    with claim_stdout() as output:
        has_failed = print_screen(options, output)
    sys.exit(1 if has_failed else 0)


@click.command("doctor")
@reads_slurm
def doctor(options: Options) -> None:
    """Check the set-up, and say what to mend.

    Run it as the user who will collect. It exits 1 if collection or an output cannot work.

    \b
    Examples:
      slurm-collectors doctor
      sudo -u telegraf slurm-collectors doctor --cluster alpha
    """
    from ..doctor import examine

    if not log.isEnabledFor(logging.DEBUG):
        # The findings say all that the collection would log.
        log.addFilter(lambda record: record.module != "collector")
    has_error = False
    with claim_stdout() as output:
        config = options.config_to_collect()
        is_overridden = bool(options.overrides.keys() & {"sections", "schemas", "source"})
        for finding in examine(config, options.io(uses_cache=False), is_overridden):
            if finding.level == "error":
                has_error = True
            _print_wrapped(f"{finding.level:8}{finding.topic}: {finding.text}", output)
            if finding.fix:
                _print_wrapped(f"{'':8}fix: {finding.fix}", output)
    sys.exit(1 if has_error else 0)


def _print_wrapped(text: str, output: TextIO) -> None:
    import textwrap

    wrapper = textwrap.TextWrapper(
        width=100, subsequent_indent=" " * 10, break_long_words=False, break_on_hyphens=False
    )
    click.echo(wrapper.fill(text), output)


@click.command("run")
@click.option("--once", is_flag=True, help="Collect once, send and exit, as from cron.")
@reads_slurm
def run(options: Options, once: bool) -> None:
    """Collect on the clock, and feed the config's `outputs`.

    SIGHUP reloads the config. SIGTERM sends what is waiting, and stops.

    \b
    Examples:
      slurm-collectors run
      slurm-collectors run --once --config /etc/slurm-collectors/cron.yaml
    """
    from ..service.loop import Service

    with Service(options.config_to_collect, options.io(), once) as service:
        if once:
            sys.exit(0 if service.run_once() else 1)
        service.run()
