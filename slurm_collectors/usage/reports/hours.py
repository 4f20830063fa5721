"""`usage report`: the ledger's sums, filtered, rolled up, priced and ranked."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import ConfigError
from ...model.usage import DETAILS, TRES_HOURS, UNDETAILED, Amounts, lacks_nodes
from ..ledger.lifetime_totals import with_balance
from ..ledger.records import OpeningBalance
from . import closed_months, clusters
from .active_users import ActiveUsers
from .columns import OUTCOME_COLUMNS, USAGE, USERS_ACTIVE
from .options import Names, check_positive, parse_filters, parse_keys
from .period import NOTHING_FITS, Period
from .ranking import Footer, Ranking, Sum, parse_sort
from .render import Report
from .selection import Selection, sums_of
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
        self._by = parse_keys(by, clusters.KEYS, "account")
        check_positive("--depth", depth)
        if depth and "account" not in self._by:
            raise ConfigError("--depth rolls accounts up, so --by must have account")
        self._depth = depth
        self._sort: str | None = None
        if sort or top:
            self._sort = parse_sort(sort, (*self._by, *USAGE.names), USAGE.default_sort)
        self._ranking = Ranking(self._by, USAGE, self._sort, top)

    def __call__(self, *periods: Period) -> Report:
        heading = clusters.heading(periods, USAGE.title, self._filters)
        selection = Selection(periods, self._by, self._filters, self._depth)
        selection.check_sort(self._sort)
        known = selection.known

        sums_by_cluster: dict[str, Iterable[Sum]] = {}
        has_balance = False
        for period, query, prices in selection.parts:
            sums: Iterable[Sum] = sums_of(period, query._replace(prices=prices))
            balance = self._opening_balance(period)
            if balance:
                has_balance = True
                sums = self._with_balance(period, sums, balance)
                words = f"the opening balance through {balance.through}"
                period.note(f"the hours include {words}")
                heading += f", with {words}"
            sums_by_cluster[period.cluster] = sums
        sums = clusters.merged(self._by, sums_by_cluster)
        # The balance does not say who used a partition or an account.
        active_users = None if has_balance else ActiveUsers(selection.parts, self._by)
        if active_users:
            sums = active_users.added_to(sums)

        footer = Footer()
        rows = Spool(self._ranking.rows(sums, known, footer), periods[0].temporary_files)
        if active_users:
            footer.total[USERS_ACTIVE] = active_users.total
        footer.others.pop(USERS_ACTIVE, None)
        self._add_notes(selection, footer.total)
        return Report(
            by=self._by,
            figures=USAGE.names,
            rows=rows,
            total=USAGE.cells(footer.total, known),
            heading=heading,
            hidden=self._hidden_columns(footer.total, selection),
            others=USAGE.cells(footer.others, known) if footer.has_others else None,
        )

    def _add_notes(self, selection: Selection, total: Amounts) -> None:
        if self._filters and not any(total.values()):
            selection.parts[0].period.note(NOTHING_FITS)
        selection.note_blanks(total)
        if lacks_nodes(total) and not total[UNDETAILED]:
            selection.note_uncounted_nodes()
        selection.note_free_hours()
        if selection.known.cost:
            for part in selection.parts:
                closed_months.note_differences(part, self._filters)

    def _opening_balance(self, period: Period) -> OpeningBalance | None:
        """Return the balance if this report can hold it. If it only ought to, say so."""
        balance = period.opening_balance
        if not balance:
            return None
        if period.asked_first and period.asked_first > balance.through:
            return None
        keys = clusters.ledger_keys(self._by)
        is_by_one_of_its_keys = len(keys) == 1 and keys[0] in balance.totals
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
        (key,) = clusters.ledger_keys(self._by)
        totals = {name: amounts for (name,), amounts in sums}
        totals = with_balance(period.ledger, key, totals, balance)
        return [((name,), totals[name]) for name in sorted(totals)]

    def _hidden_columns(self, total: Amounts, selection: Selection) -> list[str]:
        """Return the columns that a table leaves out, as having nothing to show."""
        figures = dict(zip(USAGE.names, USAGE.cells(total, selection.known)))
        optional = (*OUTCOME_COLUMNS, "shard_hours", USERS_ACTIVE)
        hidden = [name for name in optional if not figures.get(name)]
        if not any(total[measure] for measure in DETAILS):
            hidden.extend(TRES_HOURS)
        if not total["node_seconds"]:
            hidden.append("node_hours")
        if "user" in self._by:
            hidden.append(USERS_ACTIVE)
        if not selection.has_rates:
            hidden.append("cost")
        return hidden
