"""Says where `usage report`, which follows Slurm, differs from the statements of closed months."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..account_tree import ROOT, Place, below_any_of
from ..billing.fingerprints import settled_months
from ..days import days_of_month, first_day_of
from ..ledger.queries import OWN_ACCOUNT, PERIOD, Query
from .selection import Part

_MOST_ACCOUNTS_NAMED = 10

_Cents = Counter[tuple[Place, str]]
"""Charges by place and user."""


def note_differences(part: Part, filters: Mapping[str, Sequence[str]]) -> None:
    """Note each closed month of the report in which the report's accounts now cost otherwise."""
    period = part.period
    months = []
    for month in period.ledger.closed.months():
        first, last = days_of_month(month)
        if first <= period.last and last >= period.first:
            months.append(month)
    if not months or not part.prices:
        return
    settled = settled_months(period.ledger, period.places, part.prices)
    for month in months:
        first, _ = days_of_month(month)
        changes = _changes_since_close(part, month, is_settled=month in settled)
        accounts = list(_changed_accounts(changes, filters))
        if not accounts:
            continue
        if len(accounts) > _MOST_ACCOUNTS_NAMED:
            more = len(accounts) - _MOST_ACCOUNTS_NAMED
            accounts = [*accounts[:_MOST_ACCOUNTS_NAMED], f"and {more:,} more"]
        period.note(
            f"{month} is closed, and its cost here differs from the charges in its statements;"
            f" later statements have the adjustments. By account: {'; '.join(accounts)}",
            plain=f"The figures for {first:%B %Y} have changed since that month was billed. Later"
            " statements make up the difference.",
        )


def _changes_since_close(part: Part, month: str, is_settled: bool) -> _Cents:
    """Return what the month costs now, less the charges in its statements."""
    closed = part.period.ledger.closed
    # For a month that is billed in full, that is the sum of its adjustments, which are few.
    if is_settled:
        changes: _Cents = Counter()
        for line in closed.adjustments_for(month):
            if not line.item.refund:
                changes[line.item.place, line.item.user] += line.cents
        return changes
    changes = _charged_now(part, month)
    for line in closed.lines_in(month):
        if not line.cause and not line.item.refund:
            changes[line.item.place, line.item.user] -= line.cents
    return changes


def _charged_now(part: Part, month: str) -> _Cents:
    places = part.period.places
    first, last = days_of_month(month)
    by = (PERIOD, OWN_ACCOUNT, "user")
    query = Query(by, first, last, measures=(), cuts=places.moves, prices=part.prices)
    charged: _Cents = Counter()
    for (period, account, user), (cents,) in part.period.ledger.sorted_sums(query):
        charged[places.of(first_day_of(period), account), user] += cents
    return charged


def _changed_accounts(changes: _Cents, filters: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Give text such as `physics +12.50` for each account that passes the report's filters."""
    is_wanted = below_any_of(filters.get("account", [ROOT]))
    users = filters.get("user")
    by_account: Counter[str] = Counter()
    for (place, user), cents in changes.items():
        if not cents or not is_wanted(place) or (users and user not in users):
            continue
        by_account[place.account] += cents
    for account in sorted(by_account, key=lambda name: (-abs(by_account[name]), name)):
        if by_account[account]:
            yield f"{account or '(none)'} {by_account[account] / 100:+,.2f}"
        else:
            yield f"{account or '(none)'} has the same total, under other users or parents"
