"""A schema is a set of metrics: our own, or those of a tool that this one replaces.

The schema `native` has the metrics of the sections' modules. Every other schema is a module of this
package that has METRICS, and the SECTIONS to collect when the config names none.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from importlib import import_module
from typing import NamedTuple, get_args

from ..config.breakdowns import Breakdown
from ..config.values import SchemaName
from ..metrics.declare import Metric, declared_in
from ..sections import SECTIONS, defaults

NAMES: tuple[str, ...] = get_args(SchemaName)


class Schema(NamedTuple):
    """A schema's metrics, and the sections to collect when the config names none."""

    metrics: list[Metric]
    sections: tuple[str, ...]


def load(
    name: str, sections: Container[str] = SECTIONS, breakdowns: Sequence[Breakdown] = ()
) -> Schema:
    """Import and return a schema. Of `native`, only the modules that `sections` need are read.

    `breakdowns` are the config's, each of which adds a metric to `native`.
    """
    if name != "native":
        module_name = name.replace("-", "_")
        module = import_module(f".{module_name}", __name__)
        return Schema(module.METRICS, module.SECTIONS)
    modules = [import_module(f"..{path}", __name__) for path in _native_modules(sections)]
    metrics = declared_in(*modules)
    if breakdowns and "jobs" in sections:
        from ..metrics.breakdowns import breakdown_metric

        metrics += [breakdown_metric(tags) for tags in breakdowns]
    return Schema(metrics, defaults("collect"))


def _native_modules(sections: Container[str]) -> list[str]:
    """Return the modules with these sections' metrics, such as `metrics.jobs`, and the health's.

    The order is the same whichever sections are chosen, since it is the order of the output.
    """
    all_modules = []
    needed = set()
    for section in SECTIONS.values():
        for path in section.metrics:
            if path not in all_modules:
                all_modules.append(path)
            if section.name in sections:
                needed.add(path)
    modules = [path for path in all_modules if path in needed]
    return [*modules, "metrics.health"]
