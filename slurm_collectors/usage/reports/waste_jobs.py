"""The rows of `usage waste --by job`: each run that ended in the range, whole."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

from ...model.usage import UNDETAILED, Amounts, Owner
from ..ledger.job_records import SACCT, JobRun, MeasuredRun, RunUse
from ..ledger.queries import Query
from ..ledger.records import Charge
from ..messages import hours_text, why_no_details
from ..rates.price_list import PriceList
from .job_hours import shown_owner
from .period import Period
from .ranking import Sum
from .unused_cost import WastePrices, measured_amounts

JOB_KEYS = ("job", "user", "account", "partition", "day")

_MIB = 1024 * 1024
_NOTHING_MEASURED = RunUse(measured_by="")
# The nodes' count of CPU time is always a little off sacct's.
_CPU_TOLERANCE = 0.05


class JobWaste:
    """Goes through the period's runs that pass the query's filters, a day at a time."""

    def __init__(self, period: Period, query: Query, prices: PriceList | None) -> None:
        self._period = period
        self._query = query
        self._prices = WastePrices(prices, period.calendar) if prices else None
        self._runs_without_details = 0

    def sums(self) -> Iterator[Sum]:
        """Give each run's values of JOB_KEYS and its amounts. At the end, note what they lack."""
        cpu_measured_seconds = 0
        cpu_used_seconds = 0
        for day in self._period.days:
            day_text = str(day)
            shown_owners: dict[Owner, Owner | None] = {}
            for (run, use), has_details in self._runs_ended(day):
                if run.owner not in shown_owners:
                    shown_owners[run.owner] = shown_owner(self._query, day_text, run.owner)
                owner = shown_owners[run.owner]
                if owner is None or not run.elapsed:
                    continue
                if not has_details:
                    self._runs_without_details += 1
                partition, account, user, _ = owner
                use = use or _NOTHING_MEASURED
                cpu_measured_seconds += use.cpu_measured_seconds
                cpu_used_seconds += use.cpu_used_seconds
                yield (run.job, user, account, partition, day_text), self._amounts(run, use)
        self._note_differences(cpu_measured_seconds, cpu_used_seconds)

    def _runs_ended(self, day: date) -> Iterator[tuple[MeasuredRun, bool]]:
        """Give each run, and whether the ledger has more of it than its charges."""
        kept = set()
        for measured in self._period.ledger.jobs.runs_ended(day, day):
            kept.add((measured.run.id, measured.run.submit))
            yield measured, True
        for charge in self._period.ledger.charges(day) or ():
            if charge.cpu_measured_seconds and (charge.id, charge.submit) not in kept:
                yield _run_of(charge), False

    def _amounts(self, run: JobRun, use: RunUse) -> Amounts:
        amounts = measured_amounts(use)
        amounts["cpu_seconds"] = run.cpus * run.elapsed
        amounts["gpu_seconds"] = run.gpu_count * run.elapsed
        amounts["memory_mib_seconds"] = run.memory_bytes // _MIB * run.elapsed
        if self._prices:
            amounts.update(self._prices.of_run(run, run.gpus).costs(amounts))
        return amounts

    def _note_differences(self, listed_measured: int, listed_used: int) -> None:
        """Say why the jobs do not sum to the rows of any other `--by`, if they do not."""
        period = self._period
        if self._runs_without_details:
            reasons = why_no_details(period.config.usage.keep_jobs_days)
            period.note(
                f"{self._runs_without_details:,} of these jobs have only sacct's CPU time, under"
                f" their JobIDRaw and at the rates of their last day; {reasons}",
                plain="Of older jobs, only the use of CPUs is still on record job by job.",
            )
        measures = ("cpu_measured_seconds", "cpu_used_seconds", UNDETAILED)
        measured, used, undetailed_rows = period.ledger.total(
            self._query._replace(measures=measures)
        )
        listed_unused = listed_measured - listed_used
        if undetailed_rows and measured > listed_measured:
            unlisted = hours_text(measured - listed_measured)
            period.note(
                f"at least {unlisted} measured CPU-hours cannot be listed by job, since the"
                " ledger's format 1 kept only totals"
            )
        elif abs(listed_unused - (measured - used)) > _CPU_TOLERANCE * (measured - used):
            period.note(
                f"the single jobs left {hours_text(listed_unused)} CPU-hours unused, but the rows"
                f" by user, account or partition have {hours_text(measured - used)}: those use"
                " only sacct's CPU time, and a single job also uses that of its job summaries",
                plain="The CPU use of single jobs is measured more closely than that of whole"
                " users and accounts, so the two do not quite agree.",
            )


def _run_of(charge: Charge) -> MeasuredRun:
    """Return what the last charge of a run tells of it, as if it had run within that day."""
    run = JobRun(
        id=charge.id,
        submit=charge.submit,
        job=charge.id,
        owner=charge.owner,
        start=charge.since,
        end=charge.since + 1,
        outcome=charge.outcome,
        elapsed=charge.cpu_measured_seconds // charge.cpus,
        cpus=charge.cpus,
        memory_bytes=charge.memory_mib * _MIB,
        gpus=charge.gpus,
        nodes="",
    )
    return MeasuredRun(run, RunUse(SACCT, charge.cpu_measured_seconds, charge.cpu_used_seconds))
