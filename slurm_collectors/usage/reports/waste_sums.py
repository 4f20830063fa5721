"""The sums of `usage waste`, from the ledger's daily and monthly totals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import groupby

from msgspec.structs import replace

from ...model.usage import KEYS, UNDETAILED, WASTE_MEASURES, Amounts
from ..days import time_labels
from ..ledger.job_records import JobRun, MeasuredRun, RunUse
from ..ledger.job_store import RunKey
from ..ledger.queries import OWN_ACCOUNT, PERIOD, Query
from ..ledger.records import Charge
from ..rates.price_list import PriceList
from ..sync.waste import waste_rows
from .job_hours import shown_owner
from .period import Period
from .ranking import Sum, add_amounts, no_amounts
from .selection import sums_of
from .unused_cost import COST_MEASURED, COST_UNUSED, WastePrices

_MEASURES = (
    "cpu_seconds",
    "cpu_measured_seconds",
    "cpu_used_seconds",
    "limit_seconds",
    "limit_used_seconds",
    "jobs_timed_out",
    "gpu_seconds",
    "memory_mib_seconds",
    *WASTE_MEASURES,
    UNDETAILED,
)
# All the usage that shares these has one price.
_PRICE_KEYS = (PERIOD, "partition", OWN_ACCOUNT, "qos", "gpu_type")


def waste_sums(period: Period, query: Query, prices: PriceList | None) -> Iterator[Sum]:
    """Give the query's rows in order. With prices, they have the costs of `unused_cost.py`."""
    query = query._replace(measures=_MEASURES)
    if prices is None:
        yield from sums_of(period, query)
        return

    waste_prices = WastePrices(prices, period.calendar)
    runs_by_day = _runs_through_changes(period, query, prices)
    corrections = _corrections(period, query, waste_prices, runs_by_day)
    width = len(query.by)
    parts = sums_of(period, query._replace(by=(*query.by, *_PRICE_KEYS), prices=prices))
    for key, parts_of_row in groupby(parts, lambda part: tuple(part[0][:width])):
        total = no_amounts()
        for part_key, amounts in parts_of_row:
            unit_prices = waste_prices.on(*part_key[width:])
            add_amounts(total, amounts)
            add_amounts(total, unit_prices.costs(amounts))
        add_amounts(total, corrections.get(key, {}))
        yield key, total


def _corrections(
    period: Period, query: Query, prices: WastePrices, runs_by_day: dict[date, list[MeasuredRun]]
) -> dict[tuple[str, ...], Amounts]:
    """Return what each row's costs lack for the runs that went on through a change of prices.

    The totals have such a run whole on its last day, though it paid other prices before.
    """
    corrections: dict[tuple[str, ...], Amounts] = defaultdict(no_amounts)
    for day, runs in runs_by_day.items():
        for run, use in _with_the_totals_cpu_time(period, day, runs):
            owner = shown_owner(query, str(day), run.owner)
            if owner is None:
                continue
            partition, account, _, qos = run.owner
            for gpu_type, amounts in _amounts_by_gpu_type(run, use):
                names = dict(zip(KEYS, (*owner, gpu_type)), **time_labels(str(day)))
                correction = corrections[tuple(names[key] for key in query.by)]
                add_amounts(correction, prices.of_run(run, ((gpu_type, 1),)).costs(amounts))
                on_last_day = prices.on(str(day), partition, account, qos, gpu_type).costs(amounts)
                for name in (COST_MEASURED, COST_UNUSED):
                    correction[name] -= on_last_day.get(name, 0)
    return corrections


def _amounts_by_gpu_type(run: JobRun, use: RunUse) -> Iterator[tuple[str, Amounts]]:
    """Give what the run added to the ledger's row of each of its GPU types."""
    rows = waste_rows([(run, use)])
    for place, (gpu_type, _) in enumerate(run.gpus):
        amounts = no_amounts()
        amounts.update(zip(WASTE_MEASURES, rows.get((*run.owner, gpu_type), ())))
        if place == 0:
            amounts["cpu_measured_seconds"] = use.cpu_measured_seconds
            amounts["cpu_used_seconds"] = use.cpu_used_seconds
        yield gpu_type, amounts


def _runs_through_changes(
    period: Period, query: Query, prices: PriceList
) -> dict[date, list[MeasuredRun]]:
    """Return, by their last day, the runs that began before a change and ended in the period."""
    changes = [date.fromisoformat(day) for day in prices.changes if day]
    # Such a run has a charge on the day of the change, or else on the period's first day.
    change_by_day = {max(change, period.first): change for change in changes}
    found: dict[RunKey, MeasuredRun] = {}
    for day, change in change_by_day.items():
        if day not in period.days:
            continue
        midnight = period.calendar.start(change)
        for charge in period.ledger.charges(day) or ():
            if not _may_have_begun_before(charge, midnight) or not shown_owner(
                query, str(day), charge.owner
            ):
                continue
            measured = period.ledger.jobs.run(charge.id, charge.submit)
            if measured:
                found[charge.id, charge.submit] = measured
            elif charge.seconds or charge.cpu_measured_seconds:
                period.note(
                    f"some jobs may have run through the change of rates on {change}, and the"
                    " ledger lacks their times, so cost_measured and cost_unused have all their"
                    " hours at the rates of their last day"
                )

    runs_by_day = defaultdict(list)
    for measured in found.values():
        run = measured.run
        if run.start is not None and run.end is not None:
            runs_by_day[period.calendar.day_of(run.end)].append(measured)
    return {day: runs for day, runs in runs_by_day.items() if day in period.days}


def _may_have_begun_before(charge: Charge, midnight: int) -> bool:
    has_started_today = charge.wait is not None
    was_submitted_later = charge.submit.isdecimal() and int(charge.submit) >= midnight
    return not has_started_today and not was_submitted_later


def _with_the_totals_cpu_time(
    period: Period, day: date, runs: list[MeasuredRun]
) -> Iterator[tuple[JobRun, RunUse]]:
    """Give the runs that ended on the day with sacct's CPU time, where a node's may be more."""
    charges = period.ledger.charges(day, {run.id for run, _ in runs}) or ()
    ends = {(each.id, each.submit): each for each in charges if each.cpu_measured_seconds}
    for run, use in runs:
        if use is None:
            continue
        charge = ends.get((run.id, run.submit))
        measured = charge.cpu_measured_seconds if charge else 0
        used = charge.cpu_used_seconds if charge else 0
        yield run, replace(use, cpu_measured_seconds=measured, cpu_used_seconds=used)
