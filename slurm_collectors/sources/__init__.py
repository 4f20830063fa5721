"""Ways to read Slurm. Only this package knows Slurm's spellings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ..config import Config
from ..memory import Memory
from ..model.snapshot import Reading
from .answers import Answers


class Source(Protocol):
    def read(self, kinds: Sequence[str], deadline: float) -> dict[str, Reading]:
        """A Reading for each kind, by `deadline` on the monotonic clock. Raises nothing."""


def open_source(name: str, config: Config, answers: Answers, memory: Memory) -> Source:
    if name == "rest":
        from .rest import RestSource

        return RestSource(config, answers, memory)
    if name == "pyslurm":
        from .pyslurm import PyslurmSource

        return PyslurmSource(config, answers)
    from .cli import CliSource

    return CliSource(config, answers)
