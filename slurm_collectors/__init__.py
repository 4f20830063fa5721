"""Slurm utilization, fair-share and usage statistics."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import os
    from collections.abc import Mapping

    from .config import Config
    from .points import Point

__version__ = "1.0.0"


def collect(
    config: Config | Mapping[str, object] | str | os.PathLike[str] | None = None,
) -> list[Point]:
    """Collects once and returns the points.

    `config` is a Config, a mapping with the config file's keys, the path of such a file, or None
    for the usual file. A wrong one raises ConfigError. A section that fails raises nothing: it has
    `up` 0 in `slurm_collector`, and its cause goes to the `slurm_collectors` logger.
    """
    from .collection import Collector
    from .config import resolve

    return Collector(resolve(config)).collect().points()
