"""The difference between what is owed for a month and what has been billed, with its causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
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
    unexplained = _differences(owed, billed)
    found: list[Line] = []
    for cause, common_part in (
        (PRICE, _all_but_price),
        (TREE, _all_but_price_and_parents),
        (NAME, _all_but_price_parents_and_user),
    ):
        remainders = []
        for group in _grouped(unexplained, common_part):
            risen = [line for line in group if line.quantity > 0]
            fallen = [line for line in group if line.quantity <= 0]
            came = sum(line.quantity for line in risen)
            left = sum(-line.quantity for line in fallen)
            moved = min(came, left)
            # One user's hours may well fall while another's rise.
            if cause == NAME and came != left:
                moved = 0
            for side in (risen, fallen):
                taken, rest = _take(moved, side)
                found.extend(line._replace(cause=cause) for line in taken)
                remainders.extend(rest)
        unexplained = remainders
    for line in unexplained:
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


def _take(quantity: int, lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """Return lines that make up so much of these, which all have one sign, and then the rest."""
    taken = []
    rest = []
    for line in lines:
        size = abs(line.quantity)
        if not size or not quantity:
            rest.append(line)
        elif size <= quantity:
            taken.append(line)
            quantity -= size
        else:
            part_quantity = quantity if line.quantity > 0 else -quantity
            part_cents = round(line.cents * quantity / size)
            taken.append(line._replace(quantity=part_quantity, cents=part_cents))
            rest.append(
                line._replace(quantity=line.quantity - part_quantity, cents=line.cents - part_cents)
            )
            quantity = 0
    return taken, rest
