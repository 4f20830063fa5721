"""`usage waits`."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from ..ledger.queries import Query
from ..ledger.wait_histogram import SIZES, percentile
from .options import Names, filters, keys_of
from .period import Period
from .render import Cell, Report

KEYS = ("partition", "qos", "size", "month", "day")
FIGURES = ("jobs", "wait_p50_seconds", "wait_p90_seconds")


class Waits:
    def __init__(self, by: Names = None, **only: Names) -> None:
        self._by, self._only = keys_of(by, KEYS, "partition"), filters(**only)

    def __call__(self, period: Period) -> Report:
        by = self._by
        only = self._only
        period.note_unknown_names(only)
        period.note_gaps(Query((), only=only))
        groups: dict[tuple[Any, ...], Counter[int]] = defaultdict(Counter)
        for day, histogram in period.book.waits(period.first, period.last):
            for partition, qos, size, counts in histogram:
                values = dict(zip(KEYS, (partition, qos, size, day[:7], day)))
                if all(values[key] in names for key, names in only.items()):
                    groups[tuple(values[key] for key in by)].update(counts)
        total: Counter[int] = Counter()
        rows: list[list[Cell]] = []
        for key, group in sorted(groups.items()):
            total.update(group)
            names = (SIZES[value] if name == "size" else value for name, value in zip(by, key))
            rows.append([*names, *_figures(group)])
        query = Query((), period.first, period.last, ("jobs_started",), only)
        ((_, (started,)),) = period.book.sorted_sums(query)
        if lacking := started - sum(total.values()):
            period.note(
                f"{lacking:,} of the {started:,} jobs are left out of the waits, as they were read"
                f" before the ledger kept those; `usage sync --since {period.first}` reads what"
                " Slurm still has"
            )
        if only and not started:
            period.note("no job in these days fits the filters; check the names")
        figures: list[Cell] = _figures(total) if total or not lacking else [None] * len(FIGURES)
        return Report(by, FIGURES, rows, figures, period.heading("Waits", only))


def _figures(counts: Counter[int]) -> list[Cell]:
    return [sum(counts.values()), percentile(counts, 50), percentile(counts, 90)]
