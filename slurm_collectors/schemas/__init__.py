"""A schema is a set of metrics: our own, or those of a tool that this one replaces.

Each is a module with METRICS, and SECTIONS to collect when the config names none.
"""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple, get_args

from ..config.words import SchemaName
from ..metrics.declare import Metric

NAMES: tuple[str, ...] = get_args(SchemaName)


class Schema(NamedTuple):
    metrics: list[Metric]
    sections: tuple[str, ...]


def load(name: str) -> Schema:
    module = import_module(f".{name.replace('-', '_')}", __name__)
    return Schema(module.METRICS, module.SECTIONS)
