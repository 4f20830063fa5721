"""The subcommands that collect: `collect`, `show`, `doctor` and `run`."""

from __future__ import annotations

import logging
import os
import sys
from typing import TextIO

import click
from msgspec.structs import replace

from .. import formats, schemas
from ..collection import Collector
from ..collection.collector import is_chosen_host
from ..sections import SECTIONS, defaults
from .options import Options, reads_slurm
from .program import claim_stdout, log


@click.command("collect")
@click.option(
    "--format", "format_name", type=click.Choice(formats.NAMES), default="influx", show_default=True
)
@reads_slurm
def collect(options: Options, format_name: str) -> None:
    """Collect once, and print the points."""
    with claim_stdout() as output:
        collector = options.collector()
        collection = collector.collect()
        output.writelines(formats.render(format_name, collection.points(), collector.config))
    sys.exit(1 if collection.failures else 0)


@click.command("show")
@reads_slurm
def show(options: Options) -> None:
    """Collect once, and show the cluster, and on a compute node its jobs, on one screen."""
    with claim_stdout() as output:
        has_failed = _show(options, output)
    sys.exit(1 if has_failed else 0)


def _show(options: Options, output: TextIO) -> bool:
    """Print the screen, and return whether a section failed."""
    from rich.console import Console, Group

    from ..screen import screen

    config = options.config_to_collect()
    io = options.io(uses_cache=False)
    own = [name for name in defaults("show") if SECTIONS[name].scope == "node"]
    named = tuple(config.chosen_sections(defaults("collect")))
    asked = set(named)
    is_node = asked & set(own) and (asked <= set(own) or not is_chosen_host(config, io))
    # Most hosts are no compute nodes, which is no news unless it was asked for.
    unasked = set(own) - asked
    log.addFilter(lambda record: getattr(record, "unsupported", None) not in unasked)
    only = named if "sections" in options.overrides else ()
    # These two cost more, so they are read only at a site that collects them anyway.
    usual = (*defaults("show"), *(name for name in ("node_trouble", "limits") if name in asked))
    # What shapes the series for an agent has no bearing on what a person sees.
    config = replace(
        config,
        sections=only or (own if is_node else usual),
        schemas=("native",),
        prefix="slurm",
        include=(),
        exclude=(),
        max_series_per_tag=sys.maxsize,
        run_on=None,
        groups=config.groups if "groups" in only else (),
        ldap=config.ldap if "ldap" in only else None,
    )
    collection = Collector(config, io).collect()
    points = collection.points()
    of_plugins = []
    if set(only) - SECTIONS.keys():
        native = {metric.measurement.name for metric in schemas.load("native").metrics}
        of_plugins = [point for point in points if point.measurement not in native]
    console = Console(file=output, highlight=False)
    if output.isatty() and "COLUMNS" not in os.environ:
        # rich asks the standard streams, which may be the plugins' pipe.
        console.width = os.get_terminal_size(output.fileno()).columns or console.width
    console.print(Group(*screen(collection.snapshot, points, only, of_plugins)))
    return bool(collection.failures)


@click.command("doctor")
@reads_slurm
def doctor(options: Options) -> None:
    """Check the set-up, as the user who will collect. Exits 1 if that or an output cannot work."""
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
            _print(f"{finding.level:8}{finding.topic}: {finding.text}", output)
            if finding.fix:
                _print(f"{'':8}fix: {finding.fix}", output)
    sys.exit(1 if has_error else 0)


def _print(text: str, output: TextIO) -> None:
    import textwrap

    wrap = textwrap.TextWrapper(100, "", " " * 10, break_long_words=False, break_on_hyphens=False)
    click.echo(wrap.fill(text), output)


@click.command("run")
@click.option("--once", is_flag=True, help="Collect once, send and exit, as from cron.")
@reads_slurm
def run(options: Options, once: bool) -> None:
    """Collect on the clock, and feed the config's `outputs`.

    SIGHUP reloads the config. SIGTERM sends what is waiting, and stops.
    """
    from ..service.loop import Service

    with Service(options.config_to_collect, options.io(), once) as service:
        if once:
            sys.exit(0 if service.run_once() else 1)
        service.run()
