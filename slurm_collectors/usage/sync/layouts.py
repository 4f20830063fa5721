"""Which nodes each partition had. Slurm keeps no history of that, so each sync notes it."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ... import hostlists
from ...config.values import DAY
from ...model.nodes import Node
from ..ledger.records import Layout, NodeGroup

# A change is dated to the sync that sees it. After a longer pause, that is a guess.
LONGEST_PAUSE = DAY + 2 * 3600


def updated(known: Sequence[Layout], nodes: Iterable[Node], now: int) -> Layout:
    """`known` begins with the layout that held until now, if there was one."""
    alike = defaultdict(list)
    for node in nodes:
        gpus = sum(each.configured for each in node.gpus)
        alike[tuple(sorted(node.partitions)), node.cpus, gpus].append(node.name)
    groups = [NodeGroup(hostlists.collect(names), *kind) for kind, names in sorted(alike.items())]
    is_same = known and known[0].since <= now and known[0].groups == groups
    return Layout(known[0].since if is_same else now, now, groups)


class LayoutHistory:
    """The first layout stands in for the time before it."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        self._starts = [0, *(each.since for each in layouts[1:])]
        self.nodes = lru_cache(4)(self._nodes)

    def cut(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The span's seconds under each layout, with that layout's number."""
        at = bisect_right(self._starts, start) - 1
        while start < end:
            until = min([end, *self._starts[at + 1 : at + 2]])
            yield at, until - start
            at, start = at + 1, until

    def is_assumed(self, start: int, end: int) -> bool:
        pauses = ((a.seen, b.since) for a, b in zip(self._layouts, self._layouts[1:]))
        return (
            not self._layouts
            or start < self._layouts[0].since
            or any(b - a > LONGEST_PAUSE and a < end and b > start for a, b in pauses)
        )

    def _nodes(self, at: int) -> dict[str, NodeGroup]:
        """A node that was added between two syncs is in the next layout."""
        groups = (group for each in reversed(self._layouts[at : at + 2]) for group in each.groups)
        return {name: group for group in groups for name in hostlists.expand(group.nodes)}
