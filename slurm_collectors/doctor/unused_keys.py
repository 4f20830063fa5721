"""Checks for keys of the config that have no effect, because what they configure is off."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..config import Config
from ..findings import Finding, warning
from ..sections import SECTIONS


def checks(config: Config, collected: Collection[str]) -> Iterator[Finding]:
    """Yield a warning for each such key. `collected` names the sections that are read."""
    unset = Config()
    for name, section in SECTIONS.items():
        for key in section.config_keys:
            if name in collected or getattr(config, key) == getattr(unset, key):
                continue
            names = ", ".join([*(config.sections or ["default"]), name])
            text = f"the config sets {key}, but the section {name} is off, so it has no effect"
            yield warning(key, text, f"write `sections: [{names}]`, or remove {key}")
    if config.rest != unset.rest and config.source != "rest":
        text = f"the config sets rest, but source is {config.source}, so it has no effect"
        yield warning("rest", text, "write `source: rest`, or remove rest")
    if config.breakdowns and not _emits_native(config):
        text = "the config sets breakdowns, but no schema is native, so it has no effect"
        yield warning("breakdowns", text, "add native to `schemas`, or remove breakdowns")


def _emits_native(config: Config) -> bool:
    """Return whether `collect` or any output has our own metric names."""
    schemas = list(config.schemas)
    for output in config.outputs:
        schemas += getattr(output, "schemas", None) or ()
    return "native" in schemas
