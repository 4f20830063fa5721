"""Points as each agent or store wants them. Only this package knows their escaping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module

from ..config import Config
from ..points import Point

NAMES = ("influx", "graphite", "prometheus", "putval", "json")


def render(name: str, points: Sequence[Point], config: Config) -> Iterator[str]:
    """Return the points in the format `name`, in pieces of text that each end with a newline."""
    module = import_module(f".{name}", __name__)
    lines: Iterator[str] = module.lines(points, config)
    return lines
