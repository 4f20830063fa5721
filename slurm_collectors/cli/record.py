"""`slurm-collectors record`."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import click
from msgspec.structs import replace

from ..collection import Collector
from ..errors import ConfigError
from ..sections import SECTIONS, defaults
from ..sources.io import RecordingIO, ReplayIO
from .options import Options, reads_slurm
from .program import log


@click.command("record")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--anonymize", is_flag=True, help="Put stand-ins for names and free text.")
@reads_slurm
def command(options: Options, folder: Path, anonymize: bool) -> None:
    """Save Slurm's raw answers in DIR, for --replay and bug reports."""
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; give a new folder, so that nothing is lost")
    if options.replay and not anonymize:
        raise ConfigError("that is a recording already; copy it, or add --anonymize")
    if not anonymize:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        sys.exit(_record(options, folder))
    from ..sources.commands.anonymize import anonymize_recording, check_source

    if not options.replay:
        check_source(options.config().source)
    with tempfile.TemporaryDirectory() as private:
        status = 0 if options.replay else _record(options, Path(private))
        anonymize_recording(ReplayIO(options.replay or Path(private)), folder)
    sys.exit(status)


def _record(options: Options, folder: Path) -> int:
    config = options.config_to_collect()
    names = config.chosen_sections(defaults("record"))
    sections = [name for name in names if name in SECTIONS and SECTIONS[name].is_recorded]
    config = replace(
        config, sections=tuple(sections) or None, run_on=None, groups=(), ldap=None, plugins=()
    )
    recorder = RecordingIO(folder)
    collection = Collector(config, recorder).collect()
    recorder.host = config.node_name or recorder.found_node_name or recorder.host
    recorder.finish(config.source, collection.snapshot.cluster, collection.snapshot.time)
    log.info("recorded %s", ", ".join(filter(collection.snapshot.up, sections)) or "only failures")
    return 1 if collection.failures else 0
