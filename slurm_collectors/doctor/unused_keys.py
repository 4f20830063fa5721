"""Checks for keys of the config that have no effect, because what they configure is off."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..config import Config
from .finding import Finding, warning

# Each key, and the section that it needs. `usage` is not here: the reports use it in any case.
_SECTION_OF = {
    "local_jobs": "local_jobs",
    "node_trouble": "node_trouble",
    "features": "nodes",
    "groups": "jobs",
    "ldap": "jobs",
}


def checks(config: Config, collected: Collection[str]) -> Iterator[Finding]:
    """`collected` are the names of the sections that are read."""
    unset = Config()
    for key, section in _SECTION_OF.items():
        if getattr(config, key) == getattr(unset, key) or section in collected:
            continue
        names = ", ".join([*(config.sections or ["default"]), section])
        text = f"the config sets {key}, but the section {section} is off, so it has no effect"
        yield warning(key, text, f"write `sections: [{names}]`, or remove {key}")
    if config.rest != unset.rest and config.source != "rest":
        text = f"the config sets rest, but source is {config.source}, so it has no effect"
        yield warning("rest", text, "write `source: rest`, or remove rest")
