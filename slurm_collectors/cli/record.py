"""`slurm-collectors record`."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from ..collection import Collector
from ..collection.selection import known_sections, load_plugins, with_followers, without_options
from ..config import Config
from ..errors import ConfigError
from ..model.snapshot import Snapshot
from ..sections import defaults
from ..sources.io import RecordingIO, ReplayIO
from .options import Options, reads_slurm
from .program import log

if TYPE_CHECKING:
    from ..collection.plugins import Plugins


@click.command("record")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--anonymize", is_flag=True, help="Replace names with placeholders, and drop free text."
)
@reads_slurm
def command(options: Options, folder: Path, anonymize: bool) -> None:
    """Save the raw output of Slurm in DIR, for --replay and bug reports.

    DIR must be new or empty. Whatever cannot be recorded is named on stderr.

    \b
    Examples:
      slurm-collectors record before-upgrade
      slurm-collectors record for-a-report --anonymize
    """
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; give a new folder, so that nothing is lost")
    if options.replay and not anonymize:
        raise ConfigError("that is a recording already; copy it, or add --anonymize")
    config = options.config_to_collect()
    plugins = load_plugins(config, is_replay=False)
    if anonymize:
        is_whole = _record_anonymized(config, plugins, options.replay, folder)
    else:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        is_whole = _record(config, plugins, folder)
    sys.exit(0 if is_whole else 1)


def _record_anonymized(
    config: Config, plugins: Plugins | None, replay: Path | None, folder: Path
) -> bool:
    """Anonymize the recording `replay`, or else a new one. Return whether all could be read."""
    from ..sources.commands.anonymize import anonymize_recording, check_source

    sections = known_sections(plugins)
    if replay:
        anonymize_recording(ReplayIO(replay), folder, sections)
        return True
    check_source(config.source)
    with tempfile.TemporaryDirectory() as private:
        is_whole = _record(config, plugins, Path(private))
        anonymize_recording(ReplayIO(Path(private)), folder, sections)
    return is_whole


def _record(config: Config, plugins: Plugins | None, folder: Path) -> bool:
    """Record one collection. Return whether every section was read."""
    sections = _sections_to_record(config, plugins)
    config = replace(without_options(config), sections=tuple(sections), run_on=None)
    recorder = RecordingIO(folder)
    more_datasets = []
    if config.source == "pyslurm" and "jobs" in sections:
        # Its answer has what the views of `show` need of each job only if that is asked for.
        more_datasets.append(Snapshot.queue)
    collection = Collector(config, recorder, more_datasets, plugins=plugins).collect()
    snapshot = collection.snapshot
    # An empty queue may still have ended jobs to show.
    if snapshot.jobs is not None:
        _record_single_jobs(config, recorder, snapshot)
    recorder.host = config.node_name or recorder.found_node_name or recorder.host
    recorder.finish(config.source, snapshot.cluster, snapshot.time)
    recorded = [name for name in sections if snapshot.up(name)]
    log.info("recorded %s", ", ".join(recorded) or "only failures")
    # A plugin's metrics are no part of a recording, so their failure does not count.
    return not any(name in collection.failures for name in sections)


def _record_single_jobs(config: Config, recorder: RecordingIO, snapshot: Snapshot) -> None:
    """Record what `show --job` asks about a job, for every job. A failure costs only that view."""
    from ..collection.job_lookup import JobLookup

    for what, status in JobLookup(config, recorder, snapshot).record_all().items():
        if status.error and not status.unsupported:
            log.warning("the %s are not recorded, for `show --job`: %s", what, status.error)


def _sections_to_record(config: Config, plugins: Plugins | None) -> list[str]:
    """Return the config's sections that a recording can hold, and log the others."""
    known = known_sections(plugins)
    config.check_sections(known)
    usual = list(defaults("record"))
    if plugins:
        usual += plugins.default_sections
    recorded = []
    left_out = []
    for section in with_followers(config.chosen_sections(usual), known, config):
        if section.is_recorded:
            recorded.append(section.name)
        else:
            left_out.append(section.name)
    if left_out:
        log.warning("a recording cannot hold these sections: %s", ", ".join(left_out))
    return recorded or list(defaults("collect"))
