"""The key `breakdowns`: the pairs of tags by which jobs are counted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

BreakdownTag = Literal["user", "account", "partition", "qos", "cause", "reason"]
Breakdown = tuple[BreakdownTag, ...]

_EXAMPLE = "breakdowns: [[user, partition], [account, cause]]"


def check_breakdowns(breakdowns: Iterable[Breakdown]) -> None:
    """Raise ValueError unless each item is a pair of tags that no earlier item has."""
    earlier: dict[frozenset[str], int] = {}
    for number, tags in enumerate(breakdowns, 1):
        where = f"breakdowns[{number}]: [{', '.join(tags[:6])}]"
        distinct = frozenset(tags)
        if len(tags) != 2:
            raise ValueError(f"{where} is not a pair; put each two in brackets, as in `{_EXAMPLE}`")
        if len(distinct) == 1:
            raise ValueError(f"{where} names {tags[0]} twice; name two different tags")
        if distinct == {"cause", "reason"}:
            raise ValueError(f"{where} is what slurm_pending has already; remove it")
        if distinct in earlier:
            raise ValueError(f"{where} repeats breakdowns[{earlier[distinct]}]; remove one of them")
        earlier[distinct] = number
