"""Tells cheaply that a closed month has nothing new to be billed.

Pricing every closed month anew would make each statement slower with each month. So a close notes a
fingerprint of all that each month's cost rests on, and only a month whose fingerprint has changed
is priced again.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ... import __version__
from ..account_tree import Places
from ..days import days_of_month
from ..ledger.queries import Query
from ..ledger.store import Ledger
from ..rates.price_list import PriceList


def settled_months(ledger: Ledger, places: Places, prices: PriceList) -> set[str]:
    """Return the closed months for which exactly what is owed has been billed."""
    noted = ledger.closed.fingerprints()
    present = fingerprints(ledger, places, prices, noted)
    return {month for month in noted if noted[month] == present[month]}


def fingerprints(
    ledger: Ledger, places: Places, prices: PriceList, months: Iterable[str]
) -> dict[str, str]:
    """Return each month's fingerprint. It covers all earlier days too, which a refund may reach."""
    months = sorted(months)
    if not months:
        return {}
    _, last_day = days_of_month(months[-1])
    accounts_by_month = defaultdict(list)
    query = Query(("month", "account"), last=last_day, measures=["jobs_started"])
    for (month, account), _ in ledger.sorted_sums(query):
        accounts_by_month[month].append(account)
    readings = ledger.readings()

    result = {}
    accounts: set[str] = set()
    for month in months:
        last = str(days_of_month(month)[1])
        for earlier in [each for each in accounts_by_month if each <= month]:
            _add_with_parents(accounts, accounts_by_month.pop(earlier), places)
        parents = []
        for account in sorted(accounts):
            history = places.histories.get(account, [])
            parents.append((account, [move for move in history if move[0] <= last]))
        facts = (
            __version__,
            [reading for reading in readings if reading[0] <= last],
            [(day, sorted(prices.on(day))) for day in prices.changes if day <= last],
            parents,
        )
        result[month] = hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
    return result


def _add_with_parents(accounts: set[str], new_accounts: list[str], places: Places) -> None:
    """Add these accounts, and all that have ever been above them."""
    to_add = list(new_accounts)
    while to_add:
        account = to_add.pop()
        if account not in accounts:
            accounts.add(account)
            to_add.extend(parent for _, parent in places.histories.get(account, []))
