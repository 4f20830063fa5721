"""Which sections a collection reads: the config's, the plugins', and those that follow them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .. import hostlists, schemas
from ..config import Config
from ..config.entry_points import installed_plugins
from ..config.keys import DEFAULT_SECTIONS
from ..errors import ConfigError
from ..sections import SECTIONS, Section
from ..sources.io import LiveIO

if TYPE_CHECKING:
    from .plugins import Plugins


def load_plugins(config: Config, is_replay: bool) -> Plugins | None:
    """Import the config's plugins and the installed ones. Return None if there are none."""
    installed = installed_plugins()
    if not installed and not config.plugins:
        return None
    from .plugins import Plugins

    return Plugins(config, installed, is_replay)


def known_sections(plugins: Plugins | None) -> dict[str, Section]:
    """Return the built-in sections and those of the plugins, by name."""
    if plugins is None:
        return SECTIONS
    return {**SECTIONS, **plugins.sections}


def sections_of_schemas(schema_names: Iterable[str]) -> list[str]:
    """Return the sections that these schemas are collected with when the config names none."""
    names: list[str] = []
    for schema_name in schema_names:
        names += schemas.load(schema_name, ()).sections
    return names


def sections_for_outputs(config: Config, chosen: list[str]) -> list[Section]:
    """Return the sections that the outputs need beside the chosen ones.

    One that has metrics would add them to the other outputs too, so a config that lists its
    sections must name it. Raises ConfigError if it does not.
    """
    lists_its_sections = config.sections and DEFAULT_SECTIONS not in config.sections
    needed = []
    for section in SECTIONS.values():
        fed = [output.type for output in config.outputs if output.type in section.feeds_outputs]
        if not fed or _is_read_by(section, chosen):
            continue
        if section.metrics and lists_its_sections:
            raise ConfigError(
                f"the {fed[0]} output needs the section {section.name}; add it to sections"
            )
        needed.append(section)
    return needed


def _is_read_by(section: Section, chosen: list[str]) -> bool:
    """Return whether one of the chosen sections reads all that this section would."""
    if not section.datasets:
        return section.name in chosen
    built_in = [SECTIONS[name] for name in chosen if name in SECTIONS]
    return any(set(section.datasets) <= set(other.datasets) for other in built_in)


def with_followers(
    names: Iterable[str], known: Mapping[str, Section], config: Config
) -> list[Section]:
    """Return these sections, those that they follow, and those that the config turns on beside."""
    chosen = {}
    for name in names:
        # A program may ask a Collector for a bare dataset.
        chosen[name] = known.get(name) or Section(name, "", datasets=(name,))
    for section in list(chosen.values()):
        if section.option and not getattr(config, section.option):
            raise ConfigError(f"sections: {section.name} needs the key `{section.option}`; add it")
        if section.follows:
            chosen.setdefault(section.follows, known[section.follows])
    for section in known.values():
        if section.option and section.follows in chosen and getattr(config, section.option):
            chosen.setdefault(section.name, section)
    return list(chosen.values())


def without_options(config: Config, keep: Collection[str] = ()) -> Config:
    """Return the config without `breakdowns` and the keys that turn sections on.

    The sections in `keep` stay on.
    """
    unset = Config()
    changes = {}
    for section in SECTIONS.values():
        if section.option and section.name not in keep:
            changes[section.option] = getattr(unset, section.option)
    return replace(config, breakdowns=(), **changes)


def is_chosen_host(config: Config, io: LiveIO) -> bool:
    """Return whether `run_on` lets this host collect for the whole cluster."""
    if config.run_on is None or not io.is_live:
        return True
    host = io.host.lower()
    for name in hostlists.expand(",".join(config.run_on)):
        chosen = name.lower()
        # Either side may be the short name of the other.
        if host in (chosen, _short_name(chosen)) or _short_name(host) == chosen:
            return True
    return False


def _short_name(host: str) -> str:
    return host.partition(".")[0]
