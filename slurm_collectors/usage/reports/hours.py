"""`usage report` and `usage waste`: the ledger's sums, filtered, rolled up, priced and ranked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...errors import ConfigError
from ...model.usage import DETAILS, MEASURES, TRES_HOURS, UNDETAILED, Amounts
from .. import account_tree as tree
from ..ledger.lifetime_totals import with_balance
from ..ledger.queries import CENTS, GROUPINGS, Query
from ..ledger.records import Tree
from ..rates.price_list import PriceList
from .columns import OUTCOME_COLUMNS, USAGE, WASTE, Columns, Known
from .costs import note_free_hours, price_list_of
from .options import Names, at_least, filters, keys_of
from .period import Period
from .render import Cell, Report
from .spool import Spool, ranked

Sums = Iterable[tuple[Sequence[str], Amounts]]


class Hours:
    def __init__(
        self,
        by: Names = None,
        *,
        columns: Columns = USAGE,
        depth: int | None = None,
        sort: str | None = None,
        top: int | None = None,
        **only: Names,
    ) -> None:
        self._columns, self._only = columns, filters(**only)
        self._by = keys_of(by, GROUPINGS, "account" if columns is USAGE or depth else "user")
        at_least(1, "--depth", depth)
        at_least(1, "--top", top)
        if depth and "account" not in self._by:
            raise ConfigError("--depth rolls accounts up, so --by must have account")
        self._depth, self._top, self._sort = depth, top, ""
        if sort or top or columns is WASTE:
            known = (*self._by, *columns.names)
            self._sort, *more = keys_of(sort, known, columns.rank, "--sort")
            if more:
                raise ConfigError("--sort takes one column")

    def __call__(self, period: Period) -> Report:
        columns, by = self._columns, self._by
        period.note_unknown_names(self._only)
        query = self._query(period)
        price_list = price_list_of(period, query) if columns is USAGE else None
        if self._sort == "cost" and not price_list:
            raise ConfigError("--sort cost needs usage.rates in the config")
        sums, balance = self._sums(period, query._replace(prices=price_list))
        period.note_gaps(query)
        known = known_in(period, price_list) if columns is USAGE else Known(True, True, False)
        total: Amounts = dict.fromkeys((*MEASURES, CENTS), 0)
        others, left_out = dict(total), 0

        def rank(item: Any) -> Cell:
            cells: list[Cell] = [*item[0], *columns.of(item[1], known)]
            return cells[(*by, *columns.names).index(self._sort)]

        def rows() -> Iterator[list[Cell]]:
            nonlocal left_out
            ordered = ranked(sums, rank, self._sort not in by) if self._sort else sums
            for at, (key, amounts) in enumerate(ordered):
                add(total, amounts)
                if self._top and at >= self._top:
                    add(others, amounts)
                    left_out += 1
                else:
                    yield [*key, *columns.of(amounts, known)]

        spool, figures = Spool(rows(), period.files), columns.of(total, known)
        if self._only and not any(total.values()):
            period.note("no job in these days fits the filters; check the names")
        note_blanks(period, total)
        if price_list:
            note_free_hours(period, query, price_list)
        hidden = [
            name
            for name, cell in zip(columns.names, figures)
            if (name in (*OUTCOME_COLUMNS, "shard_hours") and not cell)
            or (name in TRES_HOURS and not any(total[measure] for measure in DETAILS))
            or (name == "cost" and not price_list)
        ]
        heading = period.heading(columns.noun, self._only) + (balance and f", with {balance}")
        rest = columns.of(others, known) if left_out else None
        return Report(by, columns.names, spool, figures, heading, hidden, rest)

    def _query(self, period: Period) -> Query:
        """Return the query for the report's rows, without their cost."""
        only = {key: names for key, names in self._only.items() if key != "account"}
        query = Query(self._by, *period.asked, only=only)
        if self._depth or "account" in self._only:
            return self._in_tree(query, tree_of(period))
        return query

    def _sums(self, period: Period, query: Query) -> tuple[Sums, str]:
        """Return the rows, and words for the opening balance if it is in them."""
        sums = amounts_of(period, query)
        opening, (first, last), key = period.opening, period.asked, self._by[0]
        if not opening or (first and first > opening.through) or self._columns is not USAGE:
            return sums, ""
        if first or last or self._by[1:] or self._only or self._depth or key not in opening.totals:
            period.note(
                "the opening balance is left out: it is only in a report of all time by one"
                " of user, account and partition, with no filter or depth"
            )
            return sums, ""
        totals = with_balance(period.book, key, {name: it for (name,), it in sums}, opening)
        balance = f"the opening balance through {opening.through}"
        period.note(f"the hours include {balance}")
        return (((name,), totals[name]) for name in sorted(totals)), balance

    def _in_tree(self, query: Query, accounts: Tree) -> Query:
        wanted = set(self._only.get("account", [tree.ROOT]))

        def place(day: str, account: str) -> str | None:
            path = tree.path(accounts, day, account)
            return None if wanted.isdisjoint(path) else path[: 1 + (self._depth or len(path))][-1]

        return query._replace(place=place, moves=tree.moves(accounts))


def amounts_of(period: Period, query: Query) -> Sums:
    names = (*query.measures, CENTS)
    return ((key, dict(zip(names, values))) for key, values in period.book.sorted_sums(query))


def add(total: Amounts, amounts: Mapping[str, float]) -> None:
    for name, amount in amounts.items():
        total[name] += amount


def tree_of(period: Period) -> Tree:
    accounts = period.book.tree()
    if not (accounts and accounts.parents):
        period.note(
            "the ledger has no account tree, so every account stands alone; `usage sync` reads"
            " it, as a user who may see the accounts"
        )
    return accounts or Tree()


def known_in(period: Period, price_list: PriceList | None) -> Known:
    gpus, shards = period.knows_gpus(), period.knows_shards()
    unknown = {"gpu_hour": not gpus, "shard_hour": not shards}
    return Known(gpus, shards, bool(price_list and not any(map(unknown.get, price_list.resources))))


def note_blanks(period: Period, total: Amounts) -> None:
    if total[UNDETAILED]:
        balance = ", or is in the opening balance" * bool(period.opening and not any(period.asked))
        period.note(
            "some of this usage was read before the ledger kept billing, memory, shards, time"
            f" limits and cost{balance}, so those are blank; `usage sync --since {period.first}`"
            " reads what Slurm still has"
        )
