"""What a statement says in words, which is the same in its table and on its page."""

from __future__ import annotations

from collections import Counter
from datetime import date
from decimal import Decimal

from ....model.usage import BudgetUse
from ...billing import adjustments
from ...days import days_of_month, first_day_of, time_labels
from ...rates.price_list import PRICE_DECIMALS
from ..clusters import names_text
from ..words import day_text, span_text
from .months import BilledMonth
from .rows import Row, Statement

_UNITS = {
    "cpu_hour": "CPU-hours",
    "gpu_hour": "GPU-hours",
    "memory_gib_hour": "Memory, GiB-hours",
    "billing_hour": "Billing-hours",
    "shard_hour": "GPU shard-hours",
    "node_hour": "Node-hours",
}
_BUDGET_UNITS = {
    "cpu_hours": "CPU-hours",
    "gpu_hours": "GPU-hours",
    "billing_hours": "Billing-hours",
}
_REFUNDS = {
    "completed": "jobs that completed",
    "failed": "jobs that failed",
    "cancelled": "jobs that were cancelled",
    "timed_out": "jobs that ran out of time",
    "out_of_memory": "jobs that ran out of memory",
    "node_failed": "jobs whose node failed",
    "preempted": "jobs that were preempted",
    "requeued": "jobs that were requeued",
    "other": "jobs that ended in another way",
}
_CAUSES = {
    adjustments.RECORD: "late or corrected job records",
    adjustments.PRICE: "the price was changed",
    adjustments.TREE: "the account was moved",
    adjustments.NAME: "the user's name was changed",
    adjustments.ROUNDING: "rounding",
    adjustments.REOPENED: "already on a later statement",
}


def subject(statement: Statement) -> str:
    """Return text such as `October 2025, cluster alpha`."""
    first, _ = days_of_month(statement.months[0].month)
    _, last = days_of_month(statement.months[-1].month)
    return f"{span_text(first, last)}, {names_text(_clusters(statement))}"


def coverage(statement: Statement) -> str:
    """Return a sentence that says whose jobs are on the statement."""
    if statement.is_own_jobs_only:
        return "It has this account's own jobs. Any accounts below it have their own statements."
    return "It includes any accounts below this one."


def is_provisional(statement: Statement) -> bool:
    return not all(month.is_closed for month in statement.months)


def status(statement: Statement) -> str:
    """Return a sentence that says whether the statement can still change."""
    open_months = [month for month in statement.months if not month.is_closed]
    if not open_months:
        closed_on = max(month.terms.closed_on for month in statement.months)
        return (
            f"Final, closed on {day_text(date.fromisoformat(closed_on))}. Any correction will be"
            " on a later statement."
        )
    names = list(dict.fromkeys(_month_name(month.month) for month in open_months))
    text = f"Provisional: {', '.join(names)} {'has' if len(names) == 1 else 'have'} not been closed"
    if any(month.unsettled_days for month in open_months):
        text += ", and records of the last days may still arrive"
    return f"{text}."


def notes(statement: Statement) -> list[str]:
    """Return the notes of all its months, each once."""
    texts: list[str] = []
    for month in statement.months:
        prefix = f"Cluster {month.cluster}: " if len(_clusters(statement)) > 1 else ""
        texts.extend(prefix + note for note in month.terms.notes)
    return list(dict.fromkeys(texts))


def resource(row: Row) -> str:
    """Return text such as `GPU-hours, a100`."""
    unit = _UNITS[row.key.resource]
    return f"{unit}, {row.key.gpu_type}" if row.key.gpu_type else unit


def reason(row: Row) -> str:
    """Return what a credit or an adjustment is for, and for a charge nothing."""
    key = row.key
    refund = f"refund for {_REFUNDS[key.refund]}" if key.refund else ""
    if not key.cause:
        return refund.capitalize()
    text = f"{_month_name(key.for_month)}: {_CAUSES[key.cause]}"
    return f"{text}, in a {refund}" if refund else text


def unit_price(row: Row) -> str:
    """Return the price of an hour with all its decimals, and at least two."""
    whole, _, decimals = f"{exact_price(row):,f}".partition(".")
    return f"{whole}.{decimals.rstrip('0'):0<2}"


def exact_price(row: Row) -> Decimal:
    return Decimal(row.key.hourly_price).scaleb(-PRICE_DECIMALS)


def subtotals(statement: Statement) -> dict[str, int]:
    """Return the cents of each month, quarter, year or cluster, as `by` has them."""
    if not statement.by:
        return {}
    cents: Counter[str] = Counter()
    for month in statement.months:
        cents[_label(month, statement.by)] = 0
    for row in statement.rows:
        cents[_label(row.month, statement.by)] += row.cents
    return dict(sorted(cents.items()))


def budgets(statement: Statement) -> list[tuple[str, BudgetUse]]:
    """Return a name for each of the account's budgets, and how it stood in its last month here."""
    latest = {}
    for month in statement.months:
        for budget in month.terms.budgets:
            if budget.account == statement.account:
                latest[month.cluster, budget.resource, budget.since] = budget
    named = []
    for (cluster, _, _), budget in sorted(latest.items()):
        name = _BUDGET_UNITS.get(budget.resource) or statement.currency or "Cost"
        if budget.since:
            name += f" from {day_text(date.fromisoformat(budget.since))}"
        if budget.until:
            name += f" to {day_text(date.fromisoformat(budget.until))}"
        if len(_clusters(statement)) > 1:
            name += f", cluster {cluster}"
        if budget.days_missing:
            name += f" (the records of {budget.days_missing:,} of its days are incomplete)"
        named.append((name, budget))
    return named


def _clusters(statement: Statement) -> list[str]:
    return list(dict.fromkeys(month.cluster for month in statement.months))


def _month_name(month: str) -> str:
    return span_text(*days_of_month(month))


def _label(month: BilledMonth, keys: list[str]) -> str:
    labels = {**time_labels(first_day_of(month.month)), "cluster": month.cluster}
    return ", ".join(labels[key] for key in keys)
