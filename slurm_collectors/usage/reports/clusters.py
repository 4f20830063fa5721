"""What it takes to make one report of several clusters, each of which has its own ledger."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from ...errors import ConfigError
from ..ledger.queries import GROUPINGS
from .period import Period
from .ranking import Sum, add_amounts, no_amounts

CLUSTER = "cluster"
KEYS = (*GROUPINGS, CLUSTER)
"""What `--by` takes in the reports of hours."""
SUBTOTAL_KEYS = ("month", "quarter", "year", CLUSTER)
"""What `--by` takes in a statement and in the review."""


def default_subtotals(has_several_months: bool, periods: Sequence[Period]) -> list[str]:
    """Return `month` for a page that spans several, and `cluster` for one of several clusters."""
    keys = []
    if has_several_months:
        keys.append("month")
    if len(periods) > 1:
        keys.append(CLUSTER)
    return keys


def ledger_keys(by: Sequence[str]) -> list[str]:
    """Return the keys of `--by` that a single ledger can group by."""
    return [key for key in by if key != CLUSTER]


def merged(by: Sequence[str], sums_by_cluster: Mapping[str, Iterable[Sum]]) -> Iterator[Sum]:
    """Give the rows of all clusters in order. Each cluster's must be in order of `ledger_keys`."""
    streams = [_with_cluster(by, name, sums) for name, sums in sums_by_cluster.items()]
    if len(streams) == 1:
        yield from streams[0]
        return
    for key, rows in groupby(heapq.merge(*streams, key=itemgetter(0)), itemgetter(0)):
        total = no_amounts()
        for _, amounts in rows:
            add_amounts(total, amounts)
        yield key, total


def _with_cluster(by: Sequence[str], cluster: str, sums: Iterable[Sum]) -> Iterator[Sum]:
    if CLUSTER not in by:
        yield from sums
        return
    place = by.index(CLUSTER)
    for key, amounts in sums:
        yield (*key[:place], cluster, *key[place:]), amounts


def names_text(clusters: Sequence[str]) -> str:
    """Return `cluster a`, or `clusters a, b and c`."""
    *others, last = clusters
    return f"clusters {', '.join(others)} and {last}" if others else f"cluster {last}"


def heading(
    periods: Sequence[Period], noun: str, filters: Mapping[str, Sequence[str]] | None = None
) -> str:
    """Return a table's first line, which names the clusters, the days and the filters."""
    period = periods[0]
    clusters = names_text([each.cluster for each in periods])
    first = min(period.first, period.last)
    text = f"{noun} of {clusters} from {first} to {period.last} ({period.calendar.name})"
    for key, names in (filters or {}).items():
        text += f", {key} {' or '.join(names)}"
    return text


def note_unknown_names(periods: Sequence[Period], filters: Mapping[str, Sequence[str]]) -> None:
    """Warn of each name in the filters that none of the ledgers has ever had."""
    for key, names in filters.items():
        if key != "partition":
            names = [name.lower() for name in names]
        for name in names:
            reasons = [period.known_names.describe_unknown(key, name) for period in periods]
            if all(reasons):
                for period, reason in zip(periods, reasons):
                    period.note(f"--{key}: {reason}")


def check_accounts(periods: Sequence[Period], accounts: Iterable[str]) -> None:
    """Raise ConfigError for an account that no ledger has, lest a page show it as idle."""
    for account in accounts:
        reasons = [period.known_names.describe_unknown("account", account) for period in periods]
        if all(reasons):
            raise ConfigError(f"--account: {reasons[0]}")


def common_currency(currencies: Mapping[str, str]) -> str:
    """Return the one currency that all have, or raise ConfigError. The keys say who has which."""
    if len({currency.lower() for currency in currencies.values()}) > 1:
        each = [f"{name} has {currency or 'none'}" for name, currency in currencies.items()]
        raise ConfigError(
            f"costs in unlike currencies cannot be added, and nothing is converted:"
            f" {', '.join(each)}; report on each alone, or give all the same usage.currency"
        )
    return next(iter(currencies.values()), "")


def currency_of(periods: Sequence[Period]) -> str:
    """Return the currency of the clusters that have rates. Raises ConfigError if they differ."""
    currencies = {}
    for period in periods:
        if period.config.usage.rates:
            currencies[f"cluster {period.cluster}"] = period.config.usage.currency or ""
    return common_currency(currencies)
