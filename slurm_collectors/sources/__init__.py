"""Ways to read Slurm. Only this package knows Slurm's spellings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Callable

from ..config import Config
from ..model.snapshot import Results
from ..state.cache import StateCache
from .io import LiveIO

Source = Callable[[Sequence[str], float], Results]
"""Returns a result for each dataset, by a deadline on the monotonic clock. Raises nothing."""


def open_source(name: str, config: Config, io: LiveIO, cache: StateCache) -> Source:
    """Return the source `rest`, `pyslurm` or `cli`. Only the one that is used is imported."""
    if name == "rest":
        from .rest import RestSource

        return RestSource(config, io, cache).read
    if name == "pyslurm":
        from . import pyslurm

        return partial(pyslurm.read, config, io)
    from . import commands

    return partial(commands.read, config, io, cache)
