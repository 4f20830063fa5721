"""`usage job`: one job's runs, node by node, and what to ask for next time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from ....errors import UnknownJobError
from ....model.usage import HOUR, Amounts
from ...days import days_from
from ...ledger.job_records import SACCT, JobRun, MeasuredRun
from ...ledger.job_store import RunKey
from ...ledger.queries import Query
from ...messages import FIX_RUNAWAYS, hours_text, runaway_warning, why_no_details
from ..columns import Known
from ..costs import price_list_of
from ..job_cells import ratio
from ..job_hours import JobHours, RunHours, WantedJobs
from ..jobs import COST_DECIMALS
from ..options import check_job_id
from ..period import Period
from ..selection import known_in
from ..unused_cost import (
    BILLING_NOTE,
    COST_MEASURED,
    COST_UNUSED,
    PAYS_BY_BILLING,
    WastePrices,
    measured_amounts,
)
from .advice import advice_for
from .figures import JobFigures, RunFigures, run_figures

_MIB = 1024 * 1024
# What follows the 12 in 12_3, 12_[4-9] or 12+1.
_PART = re.compile(r"(?<=[_+]).*")


class JobReport:
    """Checks the id when it is made, and returns the job's figures when it is called."""

    def __init__(self, job: str) -> None:
        self._job = job.strip()
        check_job_id(self._job)

    def __call__(self, period: Period) -> JobFigures:
        kept_runs = period.ledger.jobs.find(self._job)
        currency = period.config.usage.currency or None
        job = JobFigures(period.cluster, self._job, currency, runs=[], earlier_runs=[], advice=[])
        if not kept_runs:
            job.runs = self._charged_runs(period)
            reasons = why_no_details(period.config.usage.keep_jobs_days)
            job.advice = [f"The ledger has only what this id was charged; {reasons}."]
            return job

        last_job = _identity(kept_runs[-1].run)
        for measured, figures in zip(kept_runs, _figures_of(period, kept_runs)):
            if _identity(measured.run) == last_job:
                job.runs.append(figures)
            else:
                job.earlier_runs.append(figures)
        job.advice = advice_for(job.runs)
        _note_runaways(period, kept_runs)
        return job

    def _charged_runs(self, period: Period) -> list[RunFigures]:
        """Return the runs that the ledger has only the charges of. This reads every day."""
        charged = []
        if self._job.isdecimal():
            wanted = WantedJobs(raw_ids={self._job}, runs=())
            charged = list(JobHours(period.ledger, Query(()), None, wanted).of_days([*period.days]))
        if not charged:
            raise UnknownJobError(self._unknown_job_text(period))
        # Now with prices, whose notes are then about the job's own days.
        first = period.calendar.day_of(min(hours.first_since for hours in charged))
        last = period.calendar.day_of(max(hours.last_charge.since for hours in charged))
        its_days = period.part(first, last)
        prices = price_list_of(its_days, Query(()), names_typos=False)
        known = known_in(its_days, prices)
        runs = []
        for hours in JobHours(period.ledger, Query(()), prices, wanted).of_days([*its_days.days]):
            figures = _figures_of_charge(period, hours)
            _add_charges(figures, [hours], known)
            runs.append(figures)
        return runs

    def _unknown_job_text(self, period: Period) -> str:
        text = f"the ledger has no job {self._job} from {period.first} to {period.last}"
        if period.header and period.header.synced:
            text += f", and was last synced at {period.calendar.time_text(period.header.synced)}"
        text += "; a job is in it from the first `usage sync` after its start"
        if self._job.isdecimal():
            return f"{text}, and `show --job` explains one that waits"
        return f"{text}, and after usage.keep_jobs_days only under its JobIDRaw"


def _identity(run: JobRun) -> tuple[str, str]:
    """Return what the runs, tasks or components of a job share, and a later job may not."""
    _, _, user, _ = run.owner
    return _PART.sub("", run.job), user.lower()


def _figures_of(period: Period, runs: Sequence[MeasuredRun]) -> list[RunFigures]:
    """Return each run's figures, with its hours and costs."""
    ledger = period.ledger
    calendar = period.calendar
    days: set[date] = set()
    for start, end in {(run.start, run.end) for run, _ in runs}:
        last = period.last if end is None else calendar.day_of(end)
        first = last if start is None else calendar.day_of(start)
        days.update(days_from(min(first, last), last))
    its_days = period.part(min(days), max(days))
    prices = price_list_of(its_days, Query(()), names_typos=False)
    known = known_in(its_days, prices)

    wanted = WantedJobs(raw_ids=(), runs={(run.id, run.submit) for run, _ in runs})
    charged: dict[RunKey, list[RunHours]] = defaultdict(list)
    for hours in JobHours(ledger, Query(()), prices, wanted).of_days(sorted(days)):
        charged[hours.last_charge.id, hours.last_charge.submit].append(hours)

    waste_prices = WastePrices(prices, calendar) if prices and known.cost else None
    all_figures = []
    uncharged_cpu_seconds = 0
    for run, use in runs:
        has_nodes = use is not None and use.measured_by != SACCT
        figures = run_figures(run, use, ledger.jobs.node_uses(run) if has_nodes else [], calendar)
        its_hours = charged[run.id, run.submit]
        _add_charges(figures, its_hours, known)
        if waste_prices and use:
            costs = waste_prices.of_run(run, run.gpus).costs(measured_amounts(use))
            _add_unused_cost(figures, period, costs)
        if run.end is not None:
            charged_cpu_seconds = sum(hours.cpu_seconds for hours in its_hours)
            uncharged_cpu_seconds += max(0, run.cpus * run.elapsed - charged_cpu_seconds)
        all_figures.append(figures)
    if uncharged_cpu_seconds and not days <= period.days.keys():
        period.note(
            f"the hours and the cost lack {hours_text(uncharged_cpu_seconds)} CPU-hours, on days"
            " that the ledger does not have; all other figures are those of the whole run"
        )
    return all_figures


def _figures_of_charge(period: Period, hours: RunHours) -> RunFigures:
    charge = hours.last_charge
    partition, account, user, qos = hours.owner
    figures = RunFigures(charge.id, user, account, partition, qos, charge.outcome or None)
    figures.last_day = str(period.calendar.day_of(charge.since))
    figures.cpus = charge.cpus
    figures.memory_allocated_bytes = charge.memory_mib * _MIB or None
    figures.gpus = {gpu_type: count for gpu_type, count in charge.gpus if count}
    figures.shards = charge.shards
    if charge.cpu_measured_seconds:
        figures.measured_by = SACCT
        figures.cpu_measured_ratio = 1
        figures.cpu_efficiency = ratio(charge.cpu_used_seconds, charge.cpu_measured_seconds)
    return figures


def _add_charges(figures: RunFigures, charged: Sequence[RunHours], known: Known) -> None:
    figures.cpu_hours = round(sum(hours.cpu_seconds for hours in charged) / HOUR, 6)
    if known.gpus:
        figures.gpu_hours = round(sum(hours.gpu_seconds for hours in charged) / HOUR, 6)
    if known.cost:
        figures.cost = round(sum(hours.cost for hours in charged), COST_DECIMALS)


def _add_unused_cost(figures: RunFigures, period: Period, costs: Amounts) -> None:
    if costs.get(PAYS_BY_BILLING):
        period.note(BILLING_NOTE)
    elif costs.get(COST_MEASURED):
        figures.cost_measured = round(costs[COST_MEASURED], COST_DECIMALS)
        figures.cost_unused = round(costs[COST_UNUSED], COST_DECIMALS)


def _note_runaways(period: Period, runs: Sequence[MeasuredRun]) -> None:
    keys = {(run.id, run.submit) for run, _ in runs}
    runaways = [job for job in period.ledger.runaways().jobs if (job.id, job.submit) in keys]
    if runaways:
        period.note(f"{runaway_warning(runaways, period.calendar)}; {FIX_RUNAWAYS}")
