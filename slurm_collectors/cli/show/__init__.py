"""`slurm-collectors show`: which sections it reads. layout.py puts them on one screen."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TextIO

from msgspec.structs import replace
from rich.console import Group

from ...collection import Collector
from ...collection.selection import is_chosen_host, load_plugins, without_options
from ...config import Config
from ...sections import SECTIONS, defaults
from ...sources.io import LiveIO
from ..options import Options
from ..program import log
from .drawing import new_console
from .layout import Layout


def print_screen(options: Options, output: TextIO) -> bool:
    """Collect once and print the screen. Return whether a section failed."""
    config = options.config_to_collect()
    io = options.io(uses_cache=False)
    configured = config.chosen_sections(defaults("collect"))
    plugins = None
    asked = []
    if "sections" in options.overrides:
        plugins = load_plugins(replace(config, schemas=("native",)), is_replay=not io.is_live)
        own_defaults = [name for name in defaults("show") if name not in _node_sections()]
        if plugins:
            own_defaults += plugins.default_sections
        asked = config.chosen_sections(own_defaults)
    # Most hosts are no compute nodes, which is no news unless it was asked for.
    unasked = set(_node_sections()) - set(configured)
    log.addFilter(lambda record: getattr(record, "unsupported", None) not in unasked)
    # What shapes the series for an agent has no bearing on what a person sees.
    config = replace(
        without_options(config, keep=asked),
        sections=tuple(asked or _usual_sections(config, io, configured)),
        schemas=("native",),
        prefix="slurm",
        include=(),
        exclude=(),
        max_series_per_tag=sys.maxsize,
        run_on=None,
    )
    collector = Collector(config, io, plugins=plugins)
    collection = collector.collect()
    layout = Layout(collector, collection, asked)
    new_console(output).print(Group(*layout.parts()))
    return bool(collection.failures) or layout.has_failed


def _node_sections() -> list[str]:
    return [name for name in defaults("show") if SECTIONS[name].scope == "node"]


def _usual_sections(config: Config, io: LiveIO, configured: Sequence[str]) -> list[str]:
    """Return what `show` reads without `--only`. A compute node shows only itself."""
    node_sections = _node_sections()
    if any(name in node_sections for name in configured):
        collects_nothing_else = all(name in node_sections for name in configured)
        if collects_nothing_else or not is_chosen_host(config, io):
            return node_sections
    names = list(defaults("show"))
    for section in SECTIONS.values():
        if section.is_shown_if_collected and section.name in configured:
            names.append(section.name)
    return names
