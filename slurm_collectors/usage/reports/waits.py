"""`usage waits`: how long jobs waited from eligible to start."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from ..days import month_text
from ..ledger.queries import Query
from ..ledger.wait_histogram import SIZES, percentile
from .options import Names, parse_filters, parse_keys
from .period import NOTHING_FITS, Period
from .render import Cell, Report

KEYS = ("partition", "qos", "size", "month", "day")
FIGURES = ("jobs", "wait_p50_seconds", "wait_p90_seconds")


class WaitsReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(self, by: Names = None, **filters: Names) -> None:
        self._by = parse_keys(by, KEYS, "partition")
        self._filters = parse_filters(**filters)

    def __call__(self, period: Period) -> Report:
        period.note_unknown_names(self._filters)
        query = Query((), period.first, period.last, ("jobs_started",), self._filters)
        period.note_gaps(query)

        rows: list[list[Cell]] = []
        all_waits: Counter[int] = Counter()
        for key, jobs_by_wait in sorted(self._histograms(period).items()):
            all_waits.update(jobs_by_wait)
            rows.append([*self._labels(key), *_figures(jobs_by_wait)])

        (jobs_started,) = period.ledger.total(query)
        jobs_left_out = jobs_started - sum(all_waits.values())
        if jobs_left_out:
            period.note(
                f"{jobs_left_out:,} of the {jobs_started:,} jobs are left out of the waits, as they"
                f" were read before the ledger kept those; `usage sync --since {period.first}`"
                " reads what Slurm still has"
            )
        if self._filters and not jobs_started:
            period.note(NOTHING_FITS)
        total = _figures(all_waits)
        if jobs_left_out and not all_waits:
            total = [None] * len(FIGURES)
        return Report(self._by, FIGURES, rows, total, period.heading("Waits", self._filters))

    def _histograms(self, period: Period) -> dict[tuple[Any, ...], Counter[int]]:
        """Return how many jobs had each wait, by the values of `--by`."""
        histograms: dict[tuple[Any, ...], Counter[int]] = defaultdict(Counter)
        for day, histogram in period.ledger.waits(period.first, period.last):
            month = month_text(day)
            for partition, qos, size, jobs_by_wait in histogram:
                values = dict(zip(KEYS, (partition, qos, size, month, day)))
                if all(values[key] in names for key, names in self._filters.items()):
                    histograms[tuple(values[key] for key in self._by)].update(jobs_by_wait)
        return histograms

    def _labels(self, key: tuple[Any, ...]) -> list[Cell]:
        """Return a row's key as it is shown. A size is a number until here, so that sizes sort."""
        return [SIZES[value] if name == "size" else value for name, value in zip(self._by, key)]


def _figures(jobs_by_wait: Counter[int]) -> list[Cell]:
    return [sum(jobs_by_wait.values()), percentile(jobs_by_wait, 50), percentile(jobs_by_wait, 90)]
