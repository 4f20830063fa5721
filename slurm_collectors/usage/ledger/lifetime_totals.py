"""All-time totals, and the section `usage`, which reads the copy that a sync publishes."""

from __future__ import annotations

from datetime import date

from ...model.usage import COUNTS, HOURS, MEASURES, TRES_HOURS, UNDETAILED, Amounts, Totals, Usage
from ...model.users import canonical_user
from .records import Opening
from .store import Ledger

EXPORTED_KEYS = ("user", "account", "partition", "gpu_type")


def with_balance(
    ledger: Ledger, key: str, totals: dict[str, Amounts], opening: Opening | None
) -> dict[str, Amounts]:
    """An opening balance stands in for the ledger's days that it covers, in what it measures."""
    if not opening or key not in opening.totals:
        return totals
    balance = opening.totals[key]
    measures = {measure for amounts in balance.values() for measure in amounts}
    for name, covered in _amounts(ledger, key, last=opening.through).items():
        for measure in measures:
            totals[name][measure] -= covered[measure]
    for name, amounts in balance.items():
        total = totals.setdefault(name, {})
        total.update((measure, total.get(measure, 0) + n) for measure, n in amounts.items())
        total[UNDETAILED] = 1
    return totals


def publish(ledger: Ledger, synced: int | None, anew: bool = False) -> Usage:
    """What collections are to read. Unless it is made anew, no total falls below the last one.

    The ledger itself falls when a job that seemed to run on turns out to have ended.
    """
    opening = ledger.opening()
    days = {day: about for day, about in ledger.days().items() if about.read_at <= (synced or 0)}
    before = None if anew else ledger.published()
    totals: Totals = before.totals if before else {}
    _merge_spellings(totals.get("user", {}))
    for key in EXPORTED_KEYS:
        for name, amounts in with_balance(ledger, key, _amounts(ledger, key), opening).items():
            kept = totals.setdefault(key, {}).setdefault(name, {})
            # Where some days lack these, 0 may only mean that all do.
            others = (
                m for m, _ in TRES_HOURS.values() if amounts.get(m) or not amounts[UNDETAILED]
            )
            for measure in (*HOURS.values(), *COUNTS, *others):
                if measure in amounts:
                    kept[measure] = max(kept.get(measure, 0), amounts[measure])
    usage = Usage(totals, synced=synced)
    usage.gpus_known = not days or days[max(days)].gpus_known
    day = max((day for day, about in days.items() if about.is_complete), default=None)
    if opening and (day is None or day < opening.through):
        usage.day, usage.of_day = str(opening.through), opening.of_day
    elif day:
        usage.day, usage.gpus_known_on_day = str(day), days[day].gpus_known
        usage.of_day = {key: _amounts(ledger, key, day, day) for key in EXPORTED_KEYS}
    return usage


def _merge_spellings(users: dict[str, Amounts]) -> None:
    """Leave one counter for each person, at the highest value that any spelling had.

    Their sum could be too high, since hours that moved to another spelling stayed in the first.
    """
    for login in other_spellings(users):
        counters = users.setdefault(canonical_user(login), {})
        for measure, amount in users.pop(login).items():
            counters[measure] = max(counters.get(measure, 0), amount)


def other_spellings(users: dict[str, Amounts]) -> list[str]:
    return [login for login in users if login != canonical_user(login)]


def _amounts(
    ledger: Ledger, key: str, first: date | None = None, last: date | None = None
) -> dict[str, Amounts]:
    rows = ledger.sums((key,), first, last)
    return {name: dict(zip(MEASURES, values)) for (name,), values in rows.items()}
