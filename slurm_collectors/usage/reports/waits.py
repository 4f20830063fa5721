"""`usage waits`: how long jobs waited from eligible to start."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from ..days import TIME_KEYS, time_labels
from ..ledger.queries import Query
from ..ledger.wait_histogram import SIZES, percentile
from . import clusters
from .options import Names, parse_filters, parse_keys
from .period import NOTHING_FITS, Period
from .render import Cell, Report

KEYS = ("partition", "qos", "size", *TIME_KEYS, clusters.CLUSTER)
FIGURES = ("jobs", "wait_p50_seconds", "wait_p90_seconds")

_Histograms = dict[tuple[Any, ...], Counter[int]]
"""How many jobs had each wait, by the values of `--by`."""


class WaitsReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(self, by: Names = None, **filters: Names) -> None:
        self._by = parse_keys(by, KEYS, "partition")
        self._filters = parse_filters(**filters)

    def __call__(self, *periods: Period) -> Report:
        clusters.note_unknown_names(periods, self._filters)
        histograms: _Histograms = defaultdict(Counter)
        all_jobs_started = 0
        for period in periods:
            query = Query((), period.first, period.last, ("jobs_started",), self._filters)
            period.note_gaps(query)
            (jobs_started,) = period.ledger.total(query)
            all_jobs_started += jobs_started
            jobs_left_out = jobs_started - self._add_waits(period, histograms)
            if jobs_left_out:
                some_jobs = f"{jobs_left_out:,} of the {jobs_started:,} jobs are left out"
                period.note(
                    f"{some_jobs} of the waits, as they were read before the ledger kept those;"
                    f" `usage sync --since {period.first}` reads what Slurm still has",
                    plain=f"{some_jobs} of the waits, which were not yet recorded.",
                )

        rows: list[list[Cell]] = []
        all_waits: Counter[int] = Counter()
        for key, jobs_by_wait in sorted(histograms.items()):
            all_waits.update(jobs_by_wait)
            rows.append([*self._labels(key), *_figures(jobs_by_wait)])
        if self._filters and not all_jobs_started:
            periods[0].note(NOTHING_FITS)
        total = _figures(all_waits)
        if all_jobs_started and not all_waits:
            total = [None] * len(FIGURES)
        heading = clusters.heading(periods, "Waits", self._filters)
        return Report(self._by, FIGURES, rows, total, heading)

    def _add_waits(self, period: Period, histograms: _Histograms) -> int:
        """Add the waits of one cluster that pass the filters. Return how many jobs they are."""
        jobs = 0
        for day, histogram in period.ledger.waits(period.first, period.last):
            values: dict[str, Any] = {**time_labels(day), "cluster": period.cluster}
            for partition, qos, size, jobs_by_wait in histogram:
                values.update(partition=partition, qos=qos, size=size)
                if all(values[key] in names for key, names in self._filters.items()):
                    histograms[tuple(values[key] for key in self._by)].update(jobs_by_wait)
                    jobs += sum(jobs_by_wait.values())
        return jobs

    def _labels(self, key: tuple[Any, ...]) -> list[Cell]:
        """Return a row's key as it is shown. A size is a number until here, so that sizes sort."""
        return [SIZES[value] if name == "size" else value for name, value in zip(self._by, key)]


def _figures(jobs_by_wait: Counter[int]) -> list[Cell]:
    return [sum(jobs_by_wait.values()), percentile(jobs_by_wait, 50), percentile(jobs_by_wait, 90)]
