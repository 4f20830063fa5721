"""The review's account tree, in which each account's figures include all those below it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ....model.usage import Amounts
from ...account_tree import ROOT_PLACE, Place, from_the_bottom, inherited, place_below, rolled_up_to
from ...days import first_day_of
from ...ledger.queries import CENTS, OWN_ACCOUNT, PERIOD
from ..columns import USAGE
from ..ranking import add_amounts, no_amounts
from ..render import Cell
from ..selection import Selection, note_missing_tree, sums_of


class AccountRow(NamedTuple):
    name: str
    level: int
    """1 for the accounts at the top of the table."""
    figures: dict[str, Cell]
    """By the names of the columns of `usage report`."""


def account_rows(selection: Selection, tops: Sequence[str], depth: int) -> dict[Place, AccountRow]:
    """Return so many levels of rows, each below its parent, and the dearest sibling first.

    With `tops`, the tree begins at those accounts. An account that moved in the period is under
    each of its parents, for its time there.
    """
    sums = _own_sums(selection, tops, depth)
    children = defaultdict(list)
    for place in from_the_bottom(sums):
        if place.parent:
            add_amounts(sums[place.parent], sums[place])
            children[place.parent].append(place)

    def rank(place: Place) -> tuple[float, float, str]:
        return -sums[place][CENTS], -sums[place]["cpu_seconds"], place.account

    rows = {}
    to_show = sorted(children[ROOT_PLACE], key=rank, reverse=True)
    while to_show:
        place = to_show.pop()
        figures = dict(zip(USAGE.names, USAGE.cells(sums[place], selection.known)))
        rows[place] = AccountRow(place.account, place.level, figures)
        to_show.extend(sorted(children[place], key=rank, reverse=True))
    return rows


def _own_sums(selection: Selection, tops: Sequence[str], depth: int) -> dict[Place, Amounts]:
    """Return the usage at each place of the page's tree, without that of the places below it."""

    def on_page(parent_on_page: Place | None, place: Place) -> Place | None:
        if parent_on_page:
            return place_below(parent_on_page, place.account)
        if tops and place.account.lower() not in tops:
            return None
        return place if place is ROOT_PLACE else place_below(ROOT_PLACE, place.account)

    place_on_page = inherited(on_page, above_root=None)
    rolled_up = rolled_up_to(depth)
    sums: dict[Place, Amounts] = defaultdict(no_amounts)
    for period, query, prices in selection.parts:
        note_missing_tree(period)
        query = query._replace(by=(PERIOD, OWN_ACCOUNT), cuts=period.places.moves, prices=prices)
        for (day_or_month, account), amounts in sums_of(period, query):
            place = place_on_page(period.places.of(first_day_of(day_or_month), account))
            # The query leaves out the accounts that are not on the page.
            assert place
            if place is ROOT_PLACE:
                # The jobs of root itself get a row of their own.
                place = place_below(ROOT_PLACE, account)
            add_amounts(sums[rolled_up(place)], amounts)
    return sums
