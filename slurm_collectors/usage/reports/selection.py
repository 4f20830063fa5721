"""The rows that a report of hours is asked for: its filters, its depth and their prices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...errors import ConfigError
from ...model.usage import NODE_MEASURES, UNDETAILED, Amounts, lacks_nodes
from .. import account_tree
from ..billing.owed import untracked_priced_days, why_nodes_have_no_cost
from ..ledger.queries import CENTS, Query
from ..rates.price_list import PriceList
from . import clusters
from .columns import Known
from .costs import note_free_hours, price_list_of
from .period import Period
from .ranking import Sum


class Part(NamedTuple):
    """One cluster's share of a report."""

    period: Period
    query: Query
    """For its rows, without their cost."""
    prices: PriceList | None


class Selection:
    """The parts of a report, one for each cluster. Making it notes all that is doubtful in them."""

    def __init__(
        self,
        periods: Sequence[Period],
        by: Sequence[str],
        filters: Mapping[str, Sequence[str]],
        depth: int | None,
    ) -> None:
        self.currency = clusters.currency_of(periods)
        clusters.note_unknown_names(periods, filters)
        self.has_rates = any(period.config.usage.rates for period in periods)
        self.parts: list[Part] = []
        all_known = []
        for period in periods:
            query = filtered_query(period, clusters.ledger_keys(by), filters, depth)
            prices = price_list_of(period, query)
            if self.has_rates and not prices:
                period.note(
                    "its config has no usage.rates, so the cost is blank",
                    plain="It has no prices, so no cost is shown.",
                )
            period.note_gaps(query)
            all_known.append(known_in(period, prices))
            self.parts.append(Part(period, query, prices))
        self.known = Known(*map(all, zip(*all_known)))

    def check_sort(self, column: str | None) -> None:
        """Raise ConfigError if the rows are to be sorted by a cost, and there are no rates."""
        if column and column.startswith("cost") and not self.has_rates:
            raise ConfigError(f"--sort {column} needs usage.rates in the config")

    def note_free_hours(self) -> None:
        """Name the hours that cost nothing for want of a price."""
        for period, query, prices in self.parts:
            if prices:
                note_free_hours(period, query, prices)

    def note_blanks(self, total: Amounts) -> None:
        """Say why billing, memory, shards, time limits and cost are blank, if they are."""
        if not total[UNDETAILED]:
            return
        for period, query, _ in self.parts:
            (undetailed_rows,) = period.ledger.total(query._replace(measures=[UNDETAILED]))
            has_balance = period.opening_balance is not None and period.is_all_time
            if not undetailed_rows and not has_balance:
                continue
            cause = "was read before the ledger kept billing, memory, shards, time limits and cost"
            if has_balance:
                cause += ", or is in the opening balance"
            period.note(
                f"some of this usage {cause}, so those are blank; `usage sync --since"
                f" {period.first}` reads what Slurm still has",
                plain="Cost, memory and time limits were not yet recorded for some of these jobs,"
                " so they are not shown.",
            )

    def note_uncounted_nodes(self) -> None:
        """Say why node-hours are blank, for each cluster that has usage with no count of nodes."""
        measures = ("cpu_seconds", *NODE_MEASURES)
        for period, query, _ in self.parts:
            total = period.ledger.total(query._replace(measures=measures))
            if lacks_nodes(dict(zip(measures, total))):
                period.note(
                    "some of this usage was read before the ledger counted nodes, so its node_hours"
                    f" are blank; `usage sync --since {period.first}` reads what Slurm still has",
                    plain="Node-hours were not yet recorded for some of these jobs, so they are"
                    " not shown.",
                )


def filtered_query(
    period: Period, by: Sequence[str], filters: Mapping[str, Sequence[str]], depth: int | None
) -> Query:
    """Return the query for a report's rows, without their cost."""
    plain_filters = {key: names for key, names in filters.items() if key != "account"}
    query = Query(by, period.asked_first, period.asked_last, filters=plain_filters)
    if not depth and "account" not in filters:
        return query
    note_missing_tree(period)
    is_wanted = account_tree.below_any_of(filters.get("account", [account_tree.ROOT]))
    rolled_up = account_tree.rolled_up_to(depth)

    def roll_up(day: str, account: str) -> str | None:
        place = period.places.of(day, account)
        return rolled_up(place).account if is_wanted(place) else None

    return query._replace(roll_up=roll_up, cuts=period.places.moves)


def sums_of(period: Period, query: Query) -> Iterator[Sum]:
    """Give the query's rows, with their amounts by name."""
    names = (*query.measures, CENTS)
    for key, values in period.ledger.sorted_sums(query):
        yield key, dict(zip(names, values))


def note_missing_tree(period: Period) -> None:
    """Say so if no sync has read the account tree."""
    if not period.places.histories:
        period.note(
            "the ledger has no account tree, so every account stands alone; `usage sync` reads"
            " it, as a user who may see the accounts",
            plain="It is not on record which accounts belong to which, so each stands alone.",
        )


def known_in(period: Period, price_list: PriceList | None) -> Known:
    """Return which figures the period knows. The cost needs every resource that has a price."""
    gpus_known = period.knows_gpus()
    shards_known = period.knows_shards()
    if price_list is None:
        return Known(gpus_known, shards_known, cost=False)
    about_nodes = why_nodes_have_no_cost(period.ledger, price_list, period.first, period.last)
    if about_nodes:
        period.note(
            f"the cost is blank: {about_nodes}",
            plain="Machines have a price, but it was not yet recorded how many some jobs had, so"
            " no cost is shown.",
        )
    cost_known = not about_nodes and not untracked_priced_days(period.days, price_list)
    return Known(gpus_known, shards_known, cost_known)
