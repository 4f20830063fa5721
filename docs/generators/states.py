"""The tables of node states and pending reasons in states.md."""

from __future__ import annotations

from collections.abc import Iterator

from slurm_collectors.metrics import buckets
from slurm_collectors.model.reasons import NAMED_REASONS

from .markdown import code, table


def parts() -> Iterator[str]:
    yield "\n## Node states\n"
    rows = (
        (f"`{state}`", code(words.split()), bucket or "none")
        for state, words, bucket in buckets.STATES
    )
    yield table(("`state`", "Slurm's base state or flag", "bucket"), rows)
    yield "\n## Pending reasons\n"
    causes = [(f"`{cause}`", code(reasons)) for cause, reasons in NAMED_REASONS.items()]
    yield table(("`cause`", "`reason`"), causes)
