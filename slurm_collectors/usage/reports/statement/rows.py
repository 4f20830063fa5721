"""From the lines of all accounts to the rows of each account's statement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Callable, NamedTuple

from msgspec import Struct

from ....config.rates import RESOURCES
from ....model.usage import HOUR, MIB_PER_GIB
from ...account_tree import Place
from ...ledger.closed_months import Line
from .months import BilledMonth

KINDS = ("charge", "credit", "adjustment")


class RowKey(NamedTuple):
    """What the lines in one row have in common."""

    kind: str
    for_month: str
    job_account: str
    user: str
    resource: str
    """One of RESOURCES."""
    gpu_type: str
    hourly_price: int
    refund: str
    cause: str


class Row(Struct, gc=False):
    """One user's use of one resource at one price, in any partitions and QOS."""

    month: BilledMonth
    key: RowKey
    quantity: int = 0
    cents: int = 0
    partitions: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()

    @property
    def hours(self) -> float:
        """The quantity in hours, or for memory in GiB-hours."""
        per_hour = HOUR * MIB_PER_GIB if self.key.resource == "memory_gib_hour" else HOUR
        return round(self.quantity / per_hour, 6)


class Statement(Struct):
    """One account's statement, for one month or more and one cluster or more."""

    account: str
    is_own_jobs_only: bool
    """Whether any accounts below it have statements of their own."""
    months: list[BilledMonth]
    currency: str
    title: str
    by: list[str]
    """The keys by which a page or a table gives subtotals, if any."""
    rows: list[Row]

    @property
    def cents(self) -> int:
        return sum(row.cents for row in self.rows)


def rows_by_account(
    month: BilledMonth, lines: Iterable[Line], billed_to: Callable[[Place], str | None]
) -> dict[str, list[Row]]:
    """Return each statement's rows. `billed_to` names a place's statement, or None for none."""
    rows: dict[str, dict[RowKey, Row]] = defaultdict(dict)
    for item, for_month, quantity, cents, cause in lines:
        if item.hourly_price is None:
            continue
        account = billed_to(item.place)
        if account is None:
            continue
        key = RowKey(
            _kind(cause, item.refund),
            for_month,
            item.place.account,
            item.user,
            item.resource,
            item.gpu_type,
            item.hourly_price,
            item.refund,
            cause,
        )
        row = rows[account].get(key)
        if row is None:
            row = Row(month, key)
            rows[account][key] = row
        row.quantity += quantity
        row.cents += cents
        if item.partition not in row.partitions:
            row.partitions += (item.partition,)
        if item.qos not in row.qos:
            row.qos += (item.qos,)
    # A move within the account comes to nothing on its statement.
    return {
        account: [row for row in its_rows.values() if row.quantity or row.cents]
        for account, its_rows in rows.items()
    }


def in_order(row: Row) -> tuple[object, ...]:
    """Return a sort key: charges, credits and adjustments, each by reason, account and user."""
    key = row.key
    why = (key.for_month, key.cause, key.refund)
    who = (row.month.month, row.month.cluster, key.job_account, key.user)
    what = (RESOURCES.index(key.resource), key.gpu_type, row.quantity > 0, key.hourly_price)
    return KINDS.index(key.kind), why, who, what


def _kind(cause: str, refund: str) -> str:
    if cause:
        return "adjustment"
    return "credit" if refund else "charge"
