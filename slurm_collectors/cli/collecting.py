"""The subcommands that collect: `collect`, `show`, `doctor` and `run`."""

from __future__ import annotations

import logging
import sys
from typing import NamedTuple, TextIO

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
    help="The output format.",
)
@reads_slurm
def collect(options: Options, format_name: str) -> None:
    """Collect once, and print the metrics.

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
@click.option("--user", metavar="NAME", multiple=True, help="Show a user's jobs, share and limits.")
@click.option(
    "--account", metavar="NAME", multiple=True, help="Show an account's subtree, users and limits."
)
@click.option(
    "--partition", metavar="NAME", multiple=True, help="Show a partition's capacity and queue."
)
@click.option("--job", metavar="ID", multiple=True, help="Show why a job waits, or what it holds.")
@reads_slurm
def show(options: Options, **names_by_kind: tuple[str, ...]) -> None:
    """Show the cluster, or a compute node's jobs, on one screen.

    Problems come first. With --only, it shows those sections in full. With --user, --account,
    --partition or --job, it shows that one user, account, partition or job.

    \b
    Examples:
      slurm-collectors show
      slurm-collectors show --only fairshare,limits
      slurm-collectors show --user ann
      slurm-collectors show --job 4711_3
    """
    subject = _one_subject(options, names_by_kind)
    with claim_stdout() as output:
        if subject:
            from .show.subjects import print_subject

            has_failed = print_subject(options, subject.kind, subject.name, output)
        else:
            from .show import print_screen

            has_failed = print_screen(options, output)
    sys.exit(1 if has_failed else 0)


class _Subject(NamedTuple):
    kind: str
    """`user`, `account`, `partition` or `job`."""
    name: str


def _one_subject(options: Options, names_by_kind: dict[str, tuple[str, ...]]) -> _Subject | None:
    """Return the subject that the options of `show` name, if any. Refuse more than one."""
    subjects = []
    for kind, names in names_by_kind.items():
        subjects += [_Subject(kind, name.strip()) for name in names]
    if not subjects:
        return None
    subject = subjects[0]
    if len(subjects) > 1:
        flags = f"--{subject.kind} and --{subjects[1].kind}"
        raise click.UsageError(f"show takes one subject at a time, but was given {flags}")
    if "sections" in options.overrides:
        raise click.UsageError(f"give --only or --{subject.kind}, not both")
    if not subject.name:
        raise click.UsageError(f"--{subject.kind} needs a value")
    return subject


@click.command("doctor")
@reads_slurm
def doctor(options: Options) -> None:
    """Check the set-up, and print a fix for each problem.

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
    """Run as a service: collect at each `interval`, and send to the config's `outputs`.

    SIGHUP reloads the config. SIGTERM sends the queued values, and stops.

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
