"""A schema is a set of metrics: our own, or those of a tool that this one replaces.

Ours follows from the sections. Each of the others is a module with METRICS, and SECTIONS to collect
when the config names none.
"""

from __future__ import annotations

from collections.abc import Container
from importlib import import_module
from typing import NamedTuple, get_args

from ..config.values import SchemaName
from ..metrics.declare import Metric, declared_in
from ..sections import SECTIONS, defaults

NAMES: tuple[str, ...] = get_args(SchemaName)


class Schema(NamedTuple):
    metrics: list[Metric]
    sections: tuple[str, ...]


def load(name: str, sections: Container[str] = SECTIONS) -> Schema:
    """Native metrics that none of `sections` needs may be left out."""
    if name != "native":
        module = import_module(f".{name.replace('-', '_')}", __name__)
        return Schema(module.METRICS, module.SECTIONS)
    every = dict.fromkeys(path for each in SECTIONS.values() for path in each.metrics)
    needed = {path for each in SECTIONS.values() if each.name in sections for path in each.metrics}
    paths = (*(path for path in every if path in needed), "metrics.health")
    modules = (import_module(f"..{path}", __name__) for path in paths)
    return Schema(declared_in(*modules), defaults("collect"))
