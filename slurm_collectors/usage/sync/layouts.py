"""Which nodes each partition had. Slurm keeps no history of that, so each sync notes it."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ... import hostlists
from ...config.values import DAY
from ...model.nodes import Node
from ...model.usage import HOUR
from ..ledger.records import Layout, NodeGroup

# A change is dated to the sync that sees it. After a longer pause, that is a guess.
LONGEST_PAUSE = DAY + 2 * HOUR


def updated(known: Sequence[Layout], nodes: Iterable[Node], now: int) -> Layout:
    """Return the layout of these nodes. `known` begins with the one that held until now, if any."""
    names_by_kind = defaultdict(list)
    for node in nodes:
        partitions = tuple(sorted(node.partitions))
        gpus = sum(of_type.configured for of_type in node.gpus)
        names_by_kind[partitions, node.cpus, gpus].append(node.name)
    groups = []
    for (partitions, cpus, gpus), names in sorted(names_by_kind.items()):
        groups.append(NodeGroup(hostlists.collect(names), partitions, cpus, gpus))
    if known and known[0].since <= now and known[0].groups == groups:
        return known[0]._replace(last_seen=now)
    return Layout(since=now, last_seen=now, groups=groups)


class LayoutHistory:
    """Layouts in order of time, each known by its number. The first stands in for earlier times."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        self._starts = [0] + [layout.since for layout in layouts[1:]]
        self.groups_by_node = lru_cache(maxsize=4)(self._groups_by_node)

    def seconds_by_layout(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Give the number of each layout that held in a span, and for how many seconds it did."""
        number = bisect_right(self._starts, start) - 1
        while start < end:
            until = end
            if number + 1 < len(self._starts):
                until = min(end, self._starts[number + 1])
            yield number, until - start
            number += 1
            start = until

    def is_assumed(self, start: int, end: int) -> bool:
        """Return whether no sync saw the nodes for some of a span."""
        if not self._layouts or start < self._layouts[0].since:
            return True
        for earlier, later in zip(self._layouts, self._layouts[1:]):
            is_long_pause = later.since - earlier.last_seen > LONGEST_PAUSE
            if is_long_pause and earlier.last_seen < end and later.since > start:
                return True
        return False

    def _groups_by_node(self, number: int) -> dict[str, NodeGroup]:
        """Return each node's group. One that was added between two syncs is in the next layout."""
        groups = {}
        this_and_next = self._layouts[number : number + 2]
        for layout in reversed(this_and_next):
            for group in layout.groups:
                groups.update(dict.fromkeys(hostlists.expand(group.nodes), group))
        return groups
