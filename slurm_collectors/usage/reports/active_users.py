"""Counts the users whose jobs ran, each once, however many clusters and rows they are in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from . import clusters
from .columns import USERS_ACTIVE
from .ranking import Sum
from .render import Cell
from .selection import Part, sums_of
from .spool import Spool


class ActiveUsers:
    """Reads the counts when it is made, since a ledger runs one such query at a time."""

    def __init__(self, parts: Sequence[Part], by: Sequence[str]) -> None:
        self._users: set[str] = set()
        self._user_place = by.index("user") if "user" in by else None
        self._counts: Iterable[list[Cell]] = ()
        """Each row's key, followed by its count."""
        if self._user_place is None:
            self._counts = Spool(self._count(parts, by), parts[0].period.temporary_files)

    @property
    def total(self) -> int:
        """How many are active in any row, once `added_to` has given them all."""
        return len(self._users)

    def added_to(self, sums: Iterable[Sum]) -> Iterator[Sum]:
        """Give the report's rows, which must be all of them and in order, each with its count."""
        counts = iter(self._counts)
        upcoming = next(counts, None)
        for key, amounts in sums:
            if self._user_place is None:
                amounts[USERS_ACTIVE] = 0
                # A cluster with no usage has a row by cluster, but no count.
                if upcoming and upcoming[:-1] == list(key):
                    count = upcoming[-1]
                    assert isinstance(count, int)
                    amounts[USERS_ACTIVE] = count
                    upcoming = next(counts, None)
            elif amounts.get("cpu_seconds"):
                self._users.add(key[self._user_place])
                amounts[USERS_ACTIVE] = 1
            else:
                amounts[USERS_ACTIVE] = 0
            yield key, amounts

    def _count(self, parts: Sequence[Part], by: Sequence[str]) -> Iterator[list[Cell]]:
        sums_by_cluster = {}
        for period, query, _ in parts:
            by_user = query._replace(by=(*query.by, "user"), measures=("cpu_seconds",))
            sums_by_cluster[period.cluster] = sums_of(period, by_user)
        sums = clusters.merged([*by, "user"], sums_by_cluster)
        for row_key, rows in groupby(sums, lambda row: row[0][:-1]):
            users = [key[-1] for key, amounts in rows if amounts["cpu_seconds"]]
            self._users.update(users)
            yield [*row_key, len(users)]
