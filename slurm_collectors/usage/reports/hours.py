"""`usage report`: the ledger's sums, filtered, rolled up, priced and ranked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ...errors import ConfigError
from ...model.usage import DETAILS, TRES_HOURS, UNDETAILED, Amounts
from .. import account_tree
from ..ledger.lifetime_totals import with_balance
from ..ledger.queries import CENTS, GROUPINGS, Query
from ..ledger.records import AccountTree, OpeningBalance
from ..rates.price_list import PriceList
from .columns import OUTCOME_COLUMNS, USAGE, Known
from .costs import note_free_hours, price_list_of
from .options import Names, check_positive, parse_filters, parse_keys
from .period import NOTHING_FITS, Period
from .ranking import Footer, Ranking, Sum, parse_sort
from .render import Report
from .spool import Spool


class HoursReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(
        self,
        by: Names = None,
        *,
        depth: int | None = None,
        sort: str | None = None,
        top: int | None = None,
        **filters: Names,
    ) -> None:
        self._filters = parse_filters(**filters)
        self._by = parse_keys(by, GROUPINGS, "account")
        check_positive("--depth", depth)
        if depth and "account" not in self._by:
            raise ConfigError("--depth rolls accounts up, so --by must have account")
        self._depth = depth
        self._sort: str | None = None
        if sort or top:
            self._sort = parse_sort(sort, (*self._by, *USAGE.names), USAGE.default_sort)
        self._ranking = Ranking(self._by, USAGE, self._sort, top)

    def __call__(self, period: Period) -> Report:
        heading = period.heading(USAGE.title, self._filters)
        period.note_unknown_names(self._filters)
        query = filtered_query(period, self._by, self._filters, self._depth)
        price_list = price_list_of(period, query)
        if self._sort == "cost" and not price_list:
            raise ConfigError("--sort cost needs usage.rates in the config")

        sums = sums_of(period, query._replace(prices=price_list))
        balance = self._opening_balance(period)
        if balance:
            sums = self._with_balance(period, sums, balance)
            words = f"the opening balance through {balance.through}"
            period.note(f"the hours include {words}")
            heading += f", with {words}"
        period.note_gaps(query)
        known = known_in(period, price_list)

        footer = Footer()
        rows = Spool(self._ranking.rows(sums, known, footer), period.temporary_files)
        if self._filters and not any(footer.total.values()):
            period.note(NOTHING_FITS)
        note_blanks(period, footer.total)
        if price_list:
            note_free_hours(period, query, price_list)
        return Report(
            by=self._by,
            figures=USAGE.names,
            rows=rows,
            total=USAGE.cells(footer.total, known),
            heading=heading,
            hidden=self._hidden_columns(footer.total, known, has_prices=price_list is not None),
            others=USAGE.cells(footer.others, known) if footer.has_others else None,
        )

    def _opening_balance(self, period: Period) -> OpeningBalance | None:
        """Return the balance if this report can hold it. If it only ought to, say so."""
        balance = period.opening_balance
        if not balance:
            return None
        if period.asked_first and period.asked_first > balance.through:
            return None
        is_by_one_of_its_keys = len(self._by) == 1 and self._by[0] in balance.totals
        if period.is_all_time and is_by_one_of_its_keys and not self._filters and not self._depth:
            return balance
        period.note(
            "the opening balance is left out: it is only in a report of all time by one"
            " of user, account and partition, with no filter or depth"
        )
        return None

    def _with_balance(
        self, period: Period, sums: Iterable[Sum], balance: OpeningBalance
    ) -> list[Sum]:
        (key,) = self._by
        totals = {name: amounts for (name,), amounts in sums}
        totals = with_balance(period.ledger, key, totals, balance)
        return [((name,), totals[name]) for name in sorted(totals)]

    def _hidden_columns(self, total: Amounts, known: Known, has_prices: bool) -> list[str]:
        """Return the columns that a table leaves out, as having nothing to show."""
        figures = dict(zip(USAGE.names, USAGE.cells(total, known)))
        hidden = [name for name in (*OUTCOME_COLUMNS, "shard_hours") if not figures.get(name)]
        if not any(total[measure] for measure in DETAILS):
            hidden.extend(TRES_HOURS)
        if not has_prices:
            hidden.append("cost")
        return hidden


def filtered_query(
    period: Period, by: Sequence[str], filters: Mapping[str, Sequence[str]], depth: int | None
) -> Query:
    """Return the query for a report's rows, without their cost."""
    plain_filters = {key: names for key, names in filters.items() if key != "account"}
    query = Query(by, period.asked_first, period.asked_last, filters=plain_filters)
    if not depth and "account" not in filters:
        return query
    tree = tree_of(period)
    wanted_accounts = set(filters.get("account", [account_tree.ROOT]))

    def roll_up(day: str, account: str) -> str | None:
        path = account_tree.path_to(tree, day, account)
        if wanted_accounts.isdisjoint(path):
            return None
        if depth and depth < len(path):
            return path[depth]
        return path[-1]

    return query._replace(roll_up=roll_up, account_moves=account_tree.days_of_moves(tree))


def sums_of(period: Period, query: Query) -> Iterable[Sum]:
    """Give the query's rows, with their amounts by name."""
    names = (*query.measures, CENTS)
    for key, values in period.ledger.sorted_sums(query):
        yield key, dict(zip(names, values))


def tree_of(period: Period) -> AccountTree:
    """Return the ledger's account tree, or with a note an empty one."""
    tree = period.ledger.account_tree() or AccountTree()
    if not tree.parents:
        period.note(
            "the ledger has no account tree, so every account stands alone; `usage sync` reads"
            " it, as a user who may see the accounts"
        )
    return tree


def known_in(period: Period, price_list: PriceList | None) -> Known:
    """Return which figures the period knows. The cost needs every resource that has a price."""
    gpus_known = period.knows_gpus()
    shards_known = period.knows_shards()
    if price_list is None:
        return Known(gpus_known, shards_known, cost=False)
    lacks_gpus = "gpu_hour" in price_list.resources and not gpus_known
    lacks_shards = "shard_hour" in price_list.resources and not shards_known
    return Known(gpus_known, shards_known, cost=not lacks_gpus and not lacks_shards)


def note_blanks(period: Period, total: Amounts) -> None:
    """Say why billing, memory, shards, time limits and cost are blank, if they are."""
    if not total[UNDETAILED]:
        return
    cause = "was read before the ledger kept billing, memory, shards, time limits and cost"
    if period.opening_balance and period.is_all_time:
        cause += ", or is in the opening balance"
    period.note(
        f"some of this usage {cause}, so those are blank; `usage sync --since {period.first}`"
        " reads what Slurm still has"
    )
