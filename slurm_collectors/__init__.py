"""Slurm utilization, fair-share and usage statistics.

docs/reference/api.md lists what is stable.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .config import Config, ConfigLike
    from .errors import ConfigError
    from .model.snapshot import Snapshot
    from .points import Point
    from .usage.api import (
        usage_budgets,
        usage_capacity,
        usage_job,
        usage_jobs,
        usage_report,
        usage_review,
        usage_statement,
        usage_waits,
        usage_waste,
    )

__version__ = "1.2.0"
__all__ = [
    "Config",
    "ConfigError",
    "Point",
    "Snapshot",
    "collect",
    "snapshot",
    "usage_budgets",
    "usage_capacity",
    "usage_job",
    "usage_jobs",
    "usage_report",
    "usage_review",
    "usage_statement",
    "usage_waits",
    "usage_waste",
]

_HOMES = {
    "Config": "config",
    "ConfigError": "errors",
    "Point": "points",
    "Snapshot": "model.snapshot",
    **{name: "usage.api" for name in __all__ if name.startswith("usage_")},
}

if not TYPE_CHECKING:  # mypy would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def collect(config: ConfigLike = None) -> list[Point]:
    """Collects once and returns the points.

    `config` is a Config, a mapping with the config file's keys, the path of such a file, or None
    for the usual file. A wrong one raises ConfigError. A section that fails raises nothing: it has
    `up` 0 in `slurm_collector`, and its cause goes to the `slurm_collectors` logger.
    """
    from .collection import Collector
    from .config import resolve

    return Collector(resolve(config)).collect().points()


def snapshot(config: ConfigLike = None, *, sections: Sequence[str] | None = None) -> Snapshot:
    """Collects once and returns the typed records, with each section's status in `health`.

    It leaves the state file's caches alone, so it can run beside an agent, as any user.
    `sections` takes the place of the config's.
    """
    from msgspec.structs import replace

    from .collection import Collector
    from .config import Config, resolve
    from .sources.io import LiveIO

    chosen = resolve(config)
    if sections is not None:
        names = (sections,) if isinstance(sections, str) else tuple(sections)
        chosen = replace(chosen, sections=Config(sections=names, plugins=chosen.plugins).sections)
    return Collector(chosen, LiveIO(uses_cache=False)).collect().snapshot
