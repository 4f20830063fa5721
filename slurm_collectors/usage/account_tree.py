"""The account tree over time. An account is never forgotten, and a move leaves its past behind."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from typing import Callable, TypeVar

from .days import ALWAYS, value_on
from .ledger.records import AccountTree

T = TypeVar("T")

ROOT = "root"


def updated(
    known: AccountTree | None, parents: Mapping[str, str], today: date, reparent: bool
) -> AccountTree:
    """Return the tree after a sync that saw these parents.

    With `reparent`, every account has always been where it is now.
    """
    histories = dict(known.parents) if known else {}
    for account, parent in parents.items():
        history = [(since, old) for since, old in histories.get(account, ()) if since < str(today)]
        if not history:
            history = [(ALWAYS, parent)]
        elif value_on(history, str(today)) != parent:
            history.append((str(today), parent))
        histories[account] = history
    if reparent:
        for account, history in histories.items():
            _, last_parent = history[-1]
            histories[account] = [(ALWAYS, last_parent)]
    return AccountTree(histories)


class Place:
    """An account together with all those above it. An account that moves gets another place.

    Only `place_below` makes one, so two places with the same path are the same object.
    """

    def __init__(self, parent: Place | None, account: str) -> None:
        self.parent = parent
        self.account = account
        self.level: int = parent.level + 1 if parent else 0


ROOT_PLACE = Place(None, ROOT)


@cache
def place_below(parent: Place, account: str) -> Place:
    """Return the place of an account that is just below another."""
    return Place(parent, account)


class Places:
    """Says where an account was on any day, in a time that does not grow with the tree's depth."""

    def __init__(self, tree: AccountTree | None) -> None:
        self.histories = tree.parents if tree else {}
        days: set[str] = set()
        for history in self.histories.values():
            days.update(since for since, _ in history[1:])
        self.moves = sorted(days)
        """The days from which any account has had another parent."""
        self._known: dict[int, dict[str, Place]] = defaultdict(lambda: {ROOT: ROOT_PLACE})
        """The places that have been looked up, by the number of moves up to their day."""

    def of(self, day: str, account: str) -> Place:
        """Return the account's place on a day. One that the tree lacks is just below root."""
        known = self._known[bisect_right(self.moves, day)]
        # A dict keeps its order, and is quick to search.
        upwards: dict[str, None] = {}
        while account not in known and account not in upwards:
            upwards[account] = None
            account = value_on(self.histories.get(account, [(ALWAYS, ROOT)]), day)
        downwards = list(reversed(upwards))
        # Moves that were seen at different times can make a circle. Each of its accounts stands
        # below all the others, so no other account may build on its place.
        circle = set()
        if account not in known:
            circle = set(downwards[: downwards.index(account) + 1])
        place = known.get(account, ROOT_PLACE)
        for name in downwards:
            place = place_below(place, name)
            if name not in circle:
                known[name] = place
        return place


def inherited(step: Callable[[T, Place], T], above_root: T) -> Callable[[Place], T]:
    """Return a function that gives each place the value `step(its parent's value, the place)`.

    It works each place out once, so asking for all the places of a deep tree stays quick.
    """
    values: dict[Place | None, T] = {None: above_root}

    def value_at(place: Place) -> T:
        upwards = []
        current: Place | None = place
        while current and current not in values:
            upwards.append(current)
            current = current.parent
        for each in reversed(upwards):
            values[each] = step(values[each.parent], each)
        return values[place]

    return value_at


def below_any_of(accounts: Iterable[str]) -> Callable[[Place], bool]:
    """Return a function that says whether a place is that of one of the accounts, or below one."""
    names = {account.lower() for account in accounts}
    return inherited(lambda is_below, place: is_below or place.account.lower() in names, False)


def rolled_up_to(depth: int | None) -> Callable[[Place], Place]:
    """Return a function that gives the place at this level above a deeper one, and else itself."""

    def step(above: Place, place: Place) -> Place:
        return above if depth and place.level > depth else place

    return inherited(step, ROOT_PLACE)


def from_the_bottom(places: Iterable[Place]) -> list[Place]:
    """Return these places and all above them, each before its parent."""
    found: set[Place] = set()
    for place in places:
        current: Place | None = place
        while current and current not in found:
            found.add(current)
            current = current.parent
    return sorted(found, key=lambda place: place.level, reverse=True)
