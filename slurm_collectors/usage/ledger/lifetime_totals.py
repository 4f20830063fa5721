"""The totals over all time, which a sync stores for collections to read as counters."""

from __future__ import annotations

from datetime import date

from ...model.usage import COUNTS, HOURS, MEASURES, TRES_HOURS, UNDETAILED, Amounts, Totals, Usage
from ...model.users import canonical_user
from .records import OpeningBalance
from .store import Ledger

EXPORTED_KEYS = ("user", "account", "partition", "gpu_type")


def lifetime_totals(ledger: Ledger, synced: int | None, reset: bool = False) -> Usage:
    """Return what collections are to read. Without `reset`, no total falls below the stored one.

    The ledger itself falls when a job that seemed to run on turns out to have ended.
    """
    balance = ledger.opening_balance()
    published = ledger.published_totals() or Usage()
    counters: Totals = {} if reset else published.totals
    _merge_spellings(counters.get("user", {}))
    for key in EXPORTED_KEYS:
        totals = with_balance(ledger, key, _amounts_by_name(ledger, key), balance)
        for name, amounts in totals.items():
            counters_by_name = counters.setdefault(key, {})
            _raise_counters(counters_by_name.setdefault(name, {}), amounts)
    usage = Usage(counters, synced=synced, budgets=published.budgets)
    _set_last_day(usage, ledger, balance)
    return usage


def with_balance(
    ledger: Ledger, key: str, totals: dict[str, Amounts], balance: OpeningBalance | None
) -> dict[str, Amounts]:
    """Put the opening balance into all-time totals by one key, and return them.

    In the measures that it has, the balance stands in for the ledger's days that it covers.
    """
    if not balance or key not in balance.totals:
        return totals
    balance_by_name = balance.totals[key]
    measures: set[str] = set()
    for amounts in balance_by_name.values():
        measures.update(amounts)
    for name, covered in _amounts_by_name(ledger, key, last=balance.through).items():
        for measure in measures:
            totals[name][measure] -= covered[measure]
    for name, amounts in balance_by_name.items():
        total = totals.setdefault(name, {})
        for measure, amount in amounts.items():
            total[measure] = total.get(measure, 0) + amount
        total[UNDETAILED] = 1
    return totals


def other_spellings(users: dict[str, Amounts]) -> list[str]:
    """Return the logins that are not spelled as their users are shown."""
    return [login for login in users if login != canonical_user(login)]


def _raise_counters(counters: Amounts, amounts: Amounts) -> None:
    """Bring one name's counters up to its amounts in the ledger."""
    measures = [*HOURS.values(), *COUNTS]
    for unit in TRES_HOURS.values():
        # Where some days lack this measure, 0 may only mean that all do.
        if amounts.get(unit.measure) or not amounts[UNDETAILED]:
            measures.append(unit.measure)
    for measure in measures:
        if measure in amounts:
            counters[measure] = max(counters.get(measure, 0), amounts[measure])


def _set_last_day(usage: Usage, ledger: Ledger, balance: OpeningBalance | None) -> None:
    """Give `usage` the last complete day's amounts, and say whether GPU-hours are known."""
    synced = usage.synced or 0
    days = {day: status for day, status in ledger.days().items() if status.read_at <= synced}
    if days:
        usage.gpus_known = days[max(days)].gpus_known
    last_day = max((day for day, status in days.items() if status.is_complete), default=None)
    if balance and (last_day is None or last_day < balance.through):
        usage.day = str(balance.through)
        usage.of_day = balance.of_day
    elif last_day:
        usage.day = str(last_day)
        usage.gpus_known_on_day = days[last_day].gpus_known
        for key in EXPORTED_KEYS:
            usage.of_day[key] = _amounts_by_name(ledger, key, last_day, last_day)


def _merge_spellings(users: dict[str, Amounts]) -> None:
    """Leave one counter for each person, at the highest value that any spelling had.

    Their sum could be too high, since hours that moved to another spelling stayed in the first.
    """
    for login in other_spellings(users):
        counters = users.setdefault(canonical_user(login), {})
        for measure, amount in users.pop(login).items():
            counters[measure] = max(counters.get(measure, 0), amount)


def _amounts_by_name(
    ledger: Ledger, key: str, first: date | None = None, last: date | None = None
) -> dict[str, Amounts]:
    rows = ledger.sums((key,), first, last)
    return {name: dict(zip(MEASURES, values)) for (name,), values in rows.items()}
