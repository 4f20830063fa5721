"""Sorts a report's sums, keeps the top ones, and adds all of them up for the table's last lines."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...errors import ConfigError
from ...model.usage import Amounts
from .columns import Columns, Figure, Known
from .options import check_positive, parse_keys
from .render import Cell
from .spool import sorted_on_disk

Sum = tuple[Sequence[str], Amounts]
"""A row's values of `--by`, and its amounts."""

_NUMBER = re.compile(r"[0-9]+")


class Footer:
    """The sums below a table, which are whole once all its rows have gone by."""

    def __init__(self) -> None:
        self.total = no_amounts()
        self.others = no_amounts()
        self.has_others = False

    def add_to_others(self, amounts: Amounts) -> None:
        add_amounts(self.others, amounts)
        self.has_others = True


def parse_sort(sort: str | None, column_names: Sequence[str], default: str) -> str:
    """Return the column that `--sort` names, or the default one."""
    names = parse_keys(sort, column_names, default, "--sort")
    if len(names) > 1:
        raise ConfigError("--sort takes one column")
    return names[0]


class Ranking:
    """With no `sort`, rows keep their order. With no `top`, all are shown."""

    def __init__(
        self, by: Sequence[str], columns: Columns, sort: str | None, top: int | None
    ) -> None:
        check_positive("--top", top)
        self._by = by
        self._columns = columns
        self._sort = sort
        self._top = top

    def rows(self, sums: Iterable[Sum], known: Known, footer: Footer) -> Iterator[list[Cell]]:
        """Give the rows that are shown, in their order, and add every row to the footer."""
        if self._sort in self._by:
            sums = _by_key(sums, self._by.index(self._sort), is_job_id=self._sort == "job")
        elif self._sort:
            figure = self._columns.figure(self._sort)
            if self._top:
                sums = _largest(sums, figure, known, self._top, footer)
            else:
                sums = sorted_on_disk(sums, lambda row: figure(row[1], known), descending=True)
        for rank, (key, amounts) in enumerate(sums, 1):
            if self._top and rank > self._top:
                footer.add_to_others(amounts)
            else:
                add_amounts(footer.total, amounts)
                yield [*key, *self._columns.cells(amounts, known)]
        add_amounts(footer.total, footer.others)


def _by_key(sums: Iterable[Sum], place: int, is_job_id: bool) -> Iterator[Sum]:
    def text_of(row: Sum) -> str:
        key, _ = row
        return padded(key[place]) if is_job_id else key[place]

    return sorted_on_disk(sums, text_of, descending=False)


def _largest(
    sums: Iterable[Sum], figure: Figure, known: Known, count: int, footer: Footer
) -> list[Sum]:
    """Return the rows with the largest figure, and add the rest to the footer's others."""
    heap: list[tuple[bool, Any, int, Sum]] = []
    for place, (key, amounts) in enumerate(sums):
        cell = figure(amounts, known)
        # A blank ranks below every number, and of two equal rows the earlier ranks higher.
        entry = (cell is not None, cell or 0, -place, (key, amounts))
        if len(heap) < count:
            heapq.heappush(heap, entry)
        else:
            _, _, _, (_, dropped_amounts) = heapq.heappushpop(heap, entry)
            footer.add_to_others(dropped_amounts)
    return [row for _, _, _, row in sorted(heap, reverse=True)]


def padded(text: str) -> str:
    """Return text that sorts as the numbers in it do, so that 12_9 comes before 12_10."""
    return _NUMBER.sub(lambda number: number.group().zfill(12), text)


def no_amounts() -> Amounts:
    """Return amounts in which everything is 0."""
    return defaultdict(int)


def add_amounts(total: Amounts, amounts: Mapping[str, float]) -> None:
    for name, amount in amounts.items():
        total[name] += amount
