"""`usage jobs`: the runs behind the rows of `usage report`."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import chain, islice
from operator import attrgetter

from msgspec import Struct

from ...model.usage import HOUR
from ..ledger.job_store import RunKey
from ..ledger.queries import Query
from ..messages import hours_text, why_no_details
from . import clusters
from .clusters import CLUSTER
from .columns import Known
from .job_cells import cells_of, one_cell
from .job_hours import SPLITS, JobHours, RunHours, WantedJobs
from .options import Names, check_positive, parse_filters, parse_job_ids, parse_keys
from .period import NOTHING_FITS, Period
from .ranking import padded, parse_sort
from .render import Cell, Report
from .selection import Selection
from .spool import Spool, sorted_on_disk

NAMES = ("job", "user", "account", "partition", "qos", "start", "end", "outcome")
FIGURES = (
    "cpu_hours",
    "gpu_hours",
    "cost",
    "cpu_efficiency",
    "memory_allocated_bytes",
    "memory_peak_bytes",
    "gpu_efficiency",
    "gpu_memory_peak_bytes",
    "measured_by",
    "cpu_measured_ratio",
    "memory_measured_ratio",
    "gpu_measured_ratio",
)
# A short job costs less than a cent, and many of them must still add up.
COST_DECIMALS = 6

# The columns that need only the charges, and their places in RunHours.
_CHARGED = {"cpu_hours": "cpu_seconds", "gpu_hours": "gpu_seconds", "cost": "cost"}
# A table leaves out a `_measured_ratio` unless a row has a figure from less of its run than this.
_NEARLY_ALL = 0.9
_PEAKS = {"memory_peak_bytes", "gpu_memory_peak_bytes"}
_PEAK_FOOTNOTE = "Peaks are sampled: one that falls between two samples is missed."
_RUNS_PER_LOOK_UP = 500


class _Sum(Struct):
    """The hours and the cost of some rows."""

    rows: int = 0
    cpu_seconds: int = 0
    gpu_seconds: int = 0
    cost: float = 0

    def add(self, cpu_seconds: int, gpu_seconds: int, cost: float, rows: int = 1) -> None:
        self.rows += rows
        self.cpu_seconds += cpu_seconds
        self.gpu_seconds += gpu_seconds
        self.cost += cost


class _Row(Struct):
    """A run's row before it is formatted."""

    cells: dict[str, Cell]
    """All columns but those of _CHARGED. Times are in seconds since the epoch."""
    submit: str
    has_details: bool
    cpu_seconds: int
    gpu_seconds: int
    cost: float


class _RankedRun(Struct, gc=False):
    rank: tuple[bool, Cell]
    """Whether it has the figure, and the figure. So a blank ranks below every number."""
    period: Period
    hours: RunHours


class JobsReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(
        self,
        by: Names = None,
        *,
        job: Names = None,
        depth: int | None = None,
        sort: str | None = None,
        top: int | None = None,
        **filters: Names,
    ) -> None:
        self._filters = parse_filters(**filters)
        self._jobs = parse_job_ids(job)
        self._by = parse_keys(by, clusters.KEYS)
        self._splits = [key for key in self._by if key in SPLITS]
        check_positive("--depth", depth)
        check_positive("--top", top)
        self._depth = depth
        self._top = top
        self._sort: str | None = None
        if sort or top:
            columns = (CLUSTER, *self._splits, *NAMES, *FIGURES)
            self._sort = parse_sort(sort, columns, "cpu_hours")

    def __call__(self, *periods: Period) -> Report:
        shown_filters = {**self._filters, "job": self._jobs} if self._jobs else self._filters
        selection = Selection(periods, self._by, self._filters, self._depth)
        selection.check_sort(self._sort)
        known = selection.known
        names = [*self._splits, *NAMES]
        # Each cluster numbers its own jobs.
        if CLUSTER in self._by or len(periods) > 1:
            names.insert(0, CLUSTER)

        wanted_jobs = self._wanted_jobs(periods)
        all_hours = []
        totals = []
        runs_by_period = {}
        for period, query, prices in selection.parts:
            job_hours = JobHours(period.ledger, query, prices, wanted_jobs.get(period))
            all_hours.append(job_hours)
            totals.append(_Sum())
            runs_by_period[period] = _added_to(totals[-1], job_hours.of_days(list(period.days)))
        shown = _Sum()
        filled_columns: set[str] = set()
        ranked = self._ranked(runs_by_period)
        rows = _cells(periods, [*names, *FIGURES], ranked, known, shown, filled_columns)
        spooled_rows = Spool(rows, periods[0].temporary_files)

        total = _Sum()
        is_whole = True
        for (period, query, prices), job_hours, its_total in zip(
            selection.parts, all_hours, totals
        ):
            total.add(its_total.cpu_seconds, its_total.gpu_seconds, its_total.cost, its_total.rows)
            if not self._note_unlisted_hours(period, query, job_hours):
                is_whole = False
            elif known.cost and not self._jobs:
                _note_rounding(period, query._replace(prices=prices), its_total.cost)
        if shown_filters and is_whole and not total.rows:
            periods[0].note(NOTHING_FITS)
        if not self._jobs:
            selection.note_free_hours()
        return Report(
            by=names,
            figures=FIGURES,
            rows=spooled_rows,
            total=_footer(total, known),
            heading=clusters.heading(periods, "Jobs", shown_filters),
            hidden=[name for name in FIGURES if name not in {"cpu_hours", *filled_columns}],
            others=_footer(_less(total, shown), known) if total.rows > shown.rows else None,
            cost_decimals=COST_DECIMALS,
            footnotes=[_PEAK_FOOTNOTE] if filled_columns & _PEAKS else [],
        )

    def _wanted_jobs(self, periods: Sequence[Period]) -> dict[Period, WantedJobs]:
        """Return the runs that `--job` names in each cluster, or nothing if it was not given."""
        if not self._jobs:
            return {}
        raw_ids = {job for job in self._jobs if job.isdecimal()}
        wanted = {}
        found_jobs = set()
        for period in periods:
            runs: set[RunKey] = set()
            for job in self._jobs:
                for run, _ in period.ledger.jobs.find(job):
                    runs.add((run.id, run.submit))
                    found_jobs.add(job)
            wanted[period] = WantedJobs(raw_ids, runs)
        for job in self._jobs:
            if job not in found_jobs:
                periods[0].note(
                    f"the ledger has no details of job {job}; without them, a task of an array or"
                    " a heterogeneous component is found only by its JobIDRaw"
                )
        return wanted

    def _ranked(self, runs_by_period: Mapping[Period, Iterable[RunHours]]) -> Iterator[_Row]:
        """Give the rows that are shown, in their order. All the runs are gone through."""
        ordered = sorted_on_disk(self._rows(runs_by_period), self._sort_key, self._sort in FIGURES)
        return (_Row(**fields) for fields in islice(ordered, self._top))

    def _rows(self, runs_by_period: Mapping[Period, Iterable[RunHours]]) -> Iterator[_Row]:
        """Give a row for each run, or only for the top ones if a figure tells which those are."""
        if not self._top or self._sort not in FIGURES:
            for period, runs in runs_by_period.items():
                for run in runs:
                    yield self._row(period, run)
            return
        ranked = [_with_figures(self._sort, *each) for each in runs_by_period.items()]
        for top_run in heapq.nlargest(self._top, chain(*ranked), key=attrgetter("rank")):
            yield self._row(top_run.period, top_run.hours)

    def _sort_key(self, row: _Row) -> Cell:
        if self._sort in _CHARGED:
            amount: float = getattr(row, _CHARGED[self._sort])
            return amount
        if self._sort == "job":
            return padded(str(row.cells["job"]))
        if self._sort:
            return row.cells[self._sort]
        keys = [str(row.cells[key]) for key in self._by]
        # With a separator that sorts before any letter, `ann` comes before `anna`.
        return "\t".join([*keys, padded(f"{row.submit} {row.cells['job']}")])

    def _row(self, period: Period, hours: RunHours) -> _Row:
        charge = hours.last_charge
        partition, account, user, qos = hours.owner
        cells: dict[str, Cell] = dict(zip(self._splits, hours.split))
        cells.update(cluster=period.cluster, user=user, account=account)
        cells.update(partition=partition, qos=qos)
        measured = period.ledger.jobs.run(charge.id, charge.submit)
        cells.update(cells_of(charge, measured))
        has_details = measured is not None
        return _Row(
            cells, charge.submit, has_details, hours.cpu_seconds, hours.gpu_seconds, hours.cost
        )

    def _note_unlisted_hours(self, period: Period, query: Query, job_hours: JobHours) -> bool:
        """Say which hours of `usage report` no row has. Return whether the rows have them all."""
        is_whole = True
        balance = period.opening_balance
        if balance and (period.asked_first or date.min) <= balance.through:
            period.note(f"the opening balance through {balance.through} has no jobs to list")
            is_whole = False

        days = []
        unlisted = _Sum()
        by_day = query._replace(by=("day",), measures=("cpu_seconds", "gpu_seconds"))
        for (day,), (cpu_seconds, gpu_seconds) in period.ledger.sorted_sums(by_day):
            if self._jobs and day in job_hours.listed:
                continue
            listed_cpu, listed_gpu = job_hours.listed.get(day, (0, 0))
            if cpu_seconds > listed_cpu or gpu_seconds > listed_gpu:
                days.append(day)
                unlisted.add(cpu_seconds - listed_cpu, gpu_seconds - listed_gpu, cost=0)
        if not days:
            return is_whole
        period.note(
            f"{hours_text(unlisted.cpu_seconds)} CPU-hours and {hours_text(unlisted.gpu_seconds)}"
            f" GPU-hours of `usage report`, on {len(days):,} of the days from {days[0]} to"
            f" {days[-1]}, cannot be listed by job, since the ledger's format 1 kept only totals;"
            f" `usage sync --since {days[0]}` reads the jobs that Slurm still has"
        )
        return False


def _cells(
    periods: Sequence[Period],
    columns: Sequence[str],
    rows: Iterable[_Row],
    known: Known,
    shown: _Sum,
    filled_columns: set[str],
) -> Iterator[list[Cell]]:
    """Give each row's cells. Add it to `shown`, and its columns to `filled_columns`."""
    period_by_cluster: dict[Cell, Period] = {period.cluster: period for period in periods}
    without_details: Counter[Period] = Counter()
    for row in rows:
        period = period_by_cluster[row.cells[CLUSTER]]
        shown.add(row.cpu_seconds, row.gpu_seconds, row.cost)
        if not row.has_details:
            without_details[period] += 1
        cells = {**row.cells, **_charged_cells(row, known)}
        for name in ("start", "end"):
            moment = cells[name]
            if isinstance(moment, int):
                cells[name] = period.calendar.time_text(moment)
        filled_columns.update(name for name in FIGURES if _is_worth_showing(name, cells[name]))
        yield [cells[name] for name in columns]
    for period, count in without_details.items():
        reasons = why_no_details(period.config.usage.keep_jobs_days)
        period.note(
            f"{count:,} of these rows have only what was charged, under the job's JobIDRaw, with"
            f" no times or measurements; {reasons}"
        )


def _with_figures(column: str, period: Period, runs: Iterable[RunHours]) -> Iterator[_RankedRun]:
    """Give each run with its figure in a column. The runs are looked up many at a time."""
    if column in _CHARGED:
        for run in runs:
            yield _RankedRun((True, getattr(run, _CHARGED[column])), period, run)
        return
    runs = iter(runs)
    while batch := list(islice(runs, _RUNS_PER_LOOK_UP)):
        kept = period.ledger.jobs.measured_by_key(run.last_charge.id for run in batch)
        for run in batch:
            charge = run.last_charge
            cell = one_cell(column, charge, kept.get((charge.id, charge.submit)))
            yield _RankedRun((cell is not None, cell or 0), period, run)


def _added_to(total: _Sum, runs: Iterable[RunHours]) -> Iterator[RunHours]:
    for run in runs:
        total.add(run.cpu_seconds, run.gpu_seconds, run.cost)
        yield run


def _less(total: _Sum, part: _Sum) -> _Sum:
    return _Sum(
        rows=total.rows - part.rows,
        cpu_seconds=total.cpu_seconds - part.cpu_seconds,
        gpu_seconds=total.gpu_seconds - part.gpu_seconds,
        cost=max(0, total.cost - part.cost),
    )


def _footer(amounts: _Sum, known: Known) -> list[Cell]:
    cells = _charged_cells(amounts, known)
    return [cells.get(name) for name in FIGURES]


def _charged_cells(amounts: _Row | _Sum, known: Known) -> dict[str, Cell]:
    return {
        "cpu_hours": round(amounts.cpu_seconds / HOUR, 6),
        "gpu_hours": round(amounts.gpu_seconds / HOUR, 6) if known.gpus else None,
        "cost": round(amounts.cost, COST_DECIMALS) if known.cost else None,
    }


def _is_worth_showing(column: str, cell: Cell) -> bool:
    if column.endswith("_measured_ratio"):
        return isinstance(cell, float) and 0 < cell < _NEARLY_ALL
    return cell is not None


def _note_rounding(period: Period, query: Query, exact_cost: float) -> None:
    """Give the cost that `usage report` has, if it is not that of the jobs to the cent."""
    (cents,) = period.ledger.total(query._replace(measures=()))
    billed = f"{cents / 100:,.2f}"
    summed = f"{exact_cost:,.2f}"
    if billed != summed:
        period.note(
            f"the jobs' costs are not rounded and sum to {summed}; `usage report` rounds each line"
            f" of the invoice, and gives {billed}"
        )
