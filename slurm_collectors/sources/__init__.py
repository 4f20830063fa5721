"""Ways to read Slurm. Only this package knows Slurm's spellings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ..config import Config
from ..model.snapshot import Results
from ..state.cache import StateCache
from .io import LiveIO


class Source(Protocol):
    def read(self, datasets: Sequence[str], deadline: float) -> Results:
        """A result for each dataset, by `deadline` on the monotonic clock. Raises nothing."""


def open_source(name: str, config: Config, io: LiveIO, cache: StateCache) -> Source:
    if name == "rest":
        from .rest import RestSource

        return RestSource(config, io, cache)
    if name == "pyslurm":
        from .pyslurm import PyslurmSource

        return PyslurmSource(config, io)
    from .cli import CliSource

    return CliSource(config, io)
