"""The difference between what is owed for a month and what has been billed, with its causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Callable

from ..ledger.closed_months import Item, Line

# The causes. They are stored, and statements print them.
RECORD = "record"
PRICE = "price"
TREE = "tree"
NAME = "name"
ROUNDING = "rounding"
REOPENED = "reopened"


def adjustments(owed: Iterable[Line], billed: Iterable[Line]) -> list[Line]:
    """Return the lines that bring what was billed for one month up to what is owed.

    Hours that left one line and came to another have only changed their price, their place in the
    tree or their user's name. What is left after those is a change in Slurm's records.
    """
    rest = _differences(owed, billed)
    found: list[Line] = []
    for cause, common_part in (
        (PRICE, _all_but_price),
        (TREE, _all_but_price_and_parents),
        (NAME, _all_but_price_parents_and_user),
    ):
        groups = _grouped(rest, common_part)
        rest = []
        for group in groups:
            moved = _quantity_moved(group)
            # One user's hours may well fall while another's rise.
            if cause == NAME and sum(line.quantity for line in group) != 0:
                moved = 0
            for part, remainder in _split(group, moved):
                if part:
                    found.append(part._replace(cause=cause))
                if remainder:
                    rest.append(remainder)
    for line in rest:
        found.append(line._replace(cause=RECORD if line.quantity else ROUNDING))
    return found


def reversals(billed: Iterable[Line]) -> list[Line]:
    """Return the lines that take back what later statements have billed for a reopened month."""
    return [line._replace(cause=REOPENED) for line in _differences((), billed)]


def _differences(owed: Iterable[Line], billed: Iterable[Line]) -> list[Line]:
    """Return a line for each item whose quantity or cents differ. Each is owed only once."""
    lines = {line.item: line for line in owed}
    for item, for_month, quantity, cents, _ in billed:
        so_far = lines.pop(item, None) or Line(item, for_month, 0, 0)
        if so_far.quantity != quantity or so_far.cents != cents:
            lines[item] = Line(item, for_month, so_far.quantity - quantity, so_far.cents - cents)
    return list(lines.values())


def _all_but_price(item: Item) -> Hashable:
    return item._replace(hourly_price=None)


def _all_but_price_and_parents(item: Item) -> Hashable:
    return item.user, _all_but_price_parents_and_user(item)


def _all_but_price_parents_and_user(item: Item) -> Hashable:
    account = item.place.account
    return account, item.partition, item.qos, item.resource, item.gpu_type, item.refund


def _grouped(lines: list[Line], key: Callable[[Item], Hashable]) -> Iterable[list[Line]]:
    groups = defaultdict(list)
    for line in lines:
        groups[key(line.item)].append(line)
    return groups.values()


def _quantity_moved(group: list[Line]) -> int:
    """Return how much has both left some of these lines and come to others."""
    came = sum(line.quantity for line in group if line.quantity > 0)
    left = sum(-line.quantity for line in group if line.quantity < 0)
    return min(came, left)


def _split(group: list[Line], moved: int) -> Iterator[tuple[Line | None, Line | None]]:
    """Give each line's part of the quantity that moved, and the remainder of the line."""
    # What is still to be taken from the lines that rose, and from those that fell.
    to_take = {1: moved, -1: moved}
    for line in group:
        sign = 1 if line.quantity > 0 else -1
        taken = min(abs(line.quantity), to_take[sign])
        to_take[sign] -= taken
        if not taken:
            yield None, line
        elif taken == abs(line.quantity):
            yield line, None
        else:
            cents = round(line.cents * taken / abs(line.quantity))
            part = line._replace(quantity=sign * taken, cents=cents)
            rest = line._replace(quantity=line.quantity - part.quantity, cents=line.cents - cents)
            yield part, rest
