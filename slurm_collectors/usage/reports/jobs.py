"""`usage jobs`: the runs behind the rows of `usage report`."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from ...errors import ConfigError
from ...model.usage import HOUR
from ..ledger.job_records import SACCT, JobRun, RunUse
from ..ledger.job_store import RunKey
from ..ledger.queries import GROUPINGS, Query
from ..ledger.records import Charge
from ..messages import hours_text, why_no_details
from .columns import Known
from .costs import note_free_hours, price_list_of
from .hours import filtered_query, known_in
from .job_hours import SPLITS, JobHours, RunHours, WantedJobs
from .options import Names, check_positive, parse_filters, parse_job_ids, parse_keys
from .period import NOTHING_FITS, Period
from .ranking import padded, parse_sort
from .render import Cell, Report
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
_MIB = 1024 * 1024


class _Sum(Struct):
    """The hours and the cost of some rows."""

    rows: int = 0
    cpu_seconds: int = 0
    gpu_seconds: int = 0
    cost: float = 0

    def add(self, cpu_seconds: int, gpu_seconds: int, cost: float) -> None:
        self.rows += 1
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
        self._by = [key for key in parse_keys(by, GROUPINGS, "") if key]
        self._names = [*(key for key in self._by if key in SPLITS), *NAMES]
        check_positive("--depth", depth)
        check_positive("--top", top)
        self._depth = depth
        self._top = top
        self._sort: str | None = None
        if sort or top:
            self._sort = parse_sort(sort, (*self._names, *FIGURES), "cpu_hours")

    def __call__(self, period: Period) -> Report:
        shown_filters = {**self._filters, "job": self._jobs} if self._jobs else self._filters
        period.note_unknown_names(self._filters)
        query = filtered_query(period, self._by, self._filters, self._depth)
        price_list = price_list_of(period, query)
        if self._sort == "cost" and not price_list:
            raise ConfigError("--sort cost needs usage.rates in the config")
        period.note_gaps(query)
        known = known_in(period, price_list)

        job_hours = JobHours(period.ledger, query, price_list, self._wanted_jobs(period))
        total = _Sum()
        shown = _Sum()
        filled_columns: set[str] = set()
        runs = _added_to(total, job_hours.of_days(list(period.days)))
        rows = self._cells(period, self._ranked(period, runs), known, shown, filled_columns)
        spooled_rows = Spool(rows, period.temporary_files)

        is_whole = self._note_unlisted_hours(period, query, job_hours)
        if shown_filters and is_whole and not total.rows:
            period.note(NOTHING_FITS)
        if price_list and not self._jobs:
            note_free_hours(period, query, price_list)
            if is_whole and known.cost:
                _note_rounding(period, query._replace(prices=price_list), total.cost)
        return Report(
            by=self._names,
            figures=FIGURES,
            rows=spooled_rows,
            total=_footer(total, known),
            heading=period.heading("Jobs", shown_filters),
            hidden=[name for name in FIGURES if name not in {"cpu_hours", *filled_columns}],
            others=_footer(_less(total, shown), known) if total.rows > shown.rows else None,
            cost_decimals=COST_DECIMALS,
            footnotes=[_PEAK_FOOTNOTE] if filled_columns & _PEAKS else [],
        )

    def _wanted_jobs(self, period: Period) -> WantedJobs | None:
        if not self._jobs:
            return None
        runs: set[RunKey] = set()
        for job in self._jobs:
            found = period.ledger.jobs.find(job)
            runs.update((run.id, run.submit) for run, _ in found)
            if not found:
                period.note(
                    f"the ledger has no details of job {job}; without them, a task of an array or"
                    " a heterogeneous component is found only by its JobIDRaw"
                )
        return WantedJobs({job for job in self._jobs if job.isdecimal()}, runs)

    def _ranked(self, period: Period, runs: Iterable[RunHours]) -> Iterator[_Row]:
        """Give the rows that are shown, in their order. All the runs are gone through."""
        if self._top and self._sort in _CHARGED:
            # So only the runs that are shown are looked up.
            runs = heapq.nlargest(self._top, runs, key=attrgetter(_CHARGED[self._sort]))
        elif self._top and self._sort in FIGURES:
            runs = heapq.nlargest(self._top, runs, key=partial(_rank_by_use, period, self._sort))
        rows = (self._row(period, run) for run in runs)
        is_descending = self._sort in FIGURES
        ordered = sorted_on_disk(rows, self._sort_key, is_descending)
        return (_Row(**fields) for fields in islice(ordered, self._top))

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
        cells: dict[str, Cell] = dict(zip(self._names, hours.split))
        cells.update(user=user, account=account, partition=partition, qos=qos)
        measured = period.ledger.jobs.run(charge.id, charge.submit)
        if measured:
            cells.update(_run_cells(measured.run))
            cells.update(_use_cells(measured.use))
            cells.update(measured_ratios(*measured))
        else:
            cells.update(_charge_cells(charge))
        has_details = measured is not None
        return _Row(
            cells, charge.submit, has_details, hours.cpu_seconds, hours.gpu_seconds, hours.cost
        )

    def _cells(
        self,
        period: Period,
        rows: Iterable[_Row],
        known: Known,
        shown: _Sum,
        filled_columns: set[str],
    ) -> Iterator[list[Cell]]:
        """Give each row's cells. Add it to `shown`, and its columns to `filled_columns`."""
        columns = [*self._names, *FIGURES]
        without_details = 0
        for row in rows:
            shown.add(row.cpu_seconds, row.gpu_seconds, row.cost)
            if not row.has_details:
                without_details += 1
            cells = {**row.cells, **_charged_cells(row, known)}
            for name in ("start", "end"):
                moment = cells[name]
                if isinstance(moment, int):
                    cells[name] = period.calendar.time_text(moment)
            filled_columns.update(name for name in FIGURES if _is_worth_showing(name, cells[name]))
            yield [cells[name] for name in columns]
        if without_details:
            reasons = why_no_details(period.config.usage.keep_jobs_days)
            period.note(
                f"{without_details:,} of these rows have only what was charged, under the job's"
                f" JobIDRaw, with no times or measurements; {reasons}"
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


def _rank_by_use(period: Period, column: str, hours: RunHours) -> tuple[bool, Cell]:
    """Return a sort key from one of a run's figures. A blank ranks below every number."""
    charge = hours.last_charge
    measured = period.ledger.jobs.run(charge.id, charge.submit)
    if measured is None:
        cell = _charge_cells(charge)[column]
    elif column == "memory_allocated_bytes":
        cell = _run_cells(measured.run)[column]
    elif column.endswith("_measured_ratio"):
        cell = measured_ratios(*measured)[column]
    else:
        cell = _use_cells(measured.use)[column]
    if cell is None:
        return False, 0
    return True, cell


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


def outcome_of(run: JobRun) -> str:
    """Return one of OUTCOMES, or `running`, or `resized` if the job goes on in another run."""
    if run.outcome:
        return run.outcome
    return "running" if run.end is None else "resized"


def _run_cells(run: JobRun) -> dict[str, Cell]:
    return {
        "job": run.job,
        "start": run.start,
        "end": run.end,
        "outcome": outcome_of(run),
        "memory_allocated_bytes": run.memory_bytes or None,
    }


def _charge_cells(charge: Charge) -> dict[str, Cell]:
    """Return what is known of a run that the ledger has only the charges of."""
    use = None
    if charge.cpu_measured_seconds:
        use = RunUse(
            SACCT,
            cpu_measured_seconds=charge.cpu_measured_seconds,
            cpu_used_seconds=charge.cpu_used_seconds,
        )
    return {
        "job": charge.id,
        "start": None,
        "end": None,
        "outcome": charge.outcome or None,
        "memory_allocated_bytes": charge.memory_mib * _MIB or None,
        **_use_cells(use),
        "cpu_measured_ratio": 1 if use else None,
        "memory_measured_ratio": None,
        "gpu_measured_ratio": None,
    }


def _use_cells(use: RunUse | None) -> dict[str, Cell]:
    if use is None:
        use = RunUse(measured_by="")
    return {
        "cpu_efficiency": ratio(use.cpu_used_seconds, use.cpu_measured_seconds),
        "memory_peak_bytes": use.memory_peak_bytes,
        "gpu_efficiency": ratio(use.gpu_used_seconds, use.gpu_measured_seconds),
        "gpu_memory_peak_bytes": use.gpu_memory_peak_bytes,
        "measured_by": use.measured_by or None,
    }


def measured_ratios(run: JobRun, use: RunUse | None) -> dict[str, float | None]:
    """Return how much of the run's CPU, memory and GPU time was measured. None if it held none."""
    if use is None:
        use = RunUse(measured_by="")
    mib_seconds = run.memory_bytes // _MIB * run.elapsed
    return {
        "cpu_measured_ratio": ratio(use.cpu_measured_seconds, run.cpus * run.elapsed),
        "memory_measured_ratio": ratio(use.memory_measured_mib_seconds, mib_seconds),
        "gpu_measured_ratio": ratio(use.gpu_measured_seconds, run.gpu_count * run.elapsed),
    }


def _is_worth_showing(column: str, cell: Cell) -> bool:
    if column.endswith("_measured_ratio"):
        return isinstance(cell, float) and 0 < cell < _NEARLY_ALL
    return cell is not None


def ratio(part: int, whole: int) -> float | None:
    """Return a share, or None if there is no whole."""
    return round(part / whole, 4) if whole else None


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
