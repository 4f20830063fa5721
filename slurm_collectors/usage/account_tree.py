"""The account tree over time. An account is never forgotten, and a move leaves its past behind."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

from .days import ALWAYS, value_on
from .ledger.records import AccountTree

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


def days_of_moves(tree: AccountTree) -> set[str]:
    """Return the days from which any account has had another parent."""
    days: set[str] = set()
    for history in tree.parents.values():
        days.update(since for since, _ in history[1:])
    return days


def path_to(tree: AccountTree, day: str, account: str) -> list[str]:
    """Return the accounts from ROOT down to this one. One that the tree lacks is just below."""
    upwards: list[str] = []
    # Moves that were seen at different times can make a circle.
    while account != ROOT and account not in upwards:
        upwards.append(account)
        account = value_on(tree.parents.get(account, [(ALWAYS, ROOT)]), day)
    return [ROOT, *reversed(upwards)]
