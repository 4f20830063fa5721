"""The account tree over time. An account is never forgotten, and a move leaves its past behind."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

from .ledger.records import Tree

ROOT = "root"


def updated(known: Tree | None, parents: Mapping[str, str], today: date, anew: bool) -> Tree:
    """With `anew`, every account has always been where it is now."""
    histories = {**known.parents} if known else {}
    for account, parent in parents.items():
        history = [each for each in histories.get(account, ()) if each[0] < str(today)]
        if not history or history[-1][1] != parent:
            history.append((str(today) if history else "", parent))
        histories[account] = history
    if anew:
        histories = {account: [("", history[-1][1])] for account, history in histories.items()}
    return Tree(histories)


def moves(tree: Tree) -> set[str]:
    return {since for history in tree.parents.values() for since, _ in history[1:]}


def path(tree: Tree, day: str, account: str) -> list[str]:
    """From ROOT down to the account. One that the tree lacks is right below ROOT."""
    found: list[str] = []
    while account != ROOT and account not in found:
        found.append(account)
        history = tree.parents.get(account, [("", ROOT)])
        account = [parent for since, parent in history if since <= day][-1]
    return [ROOT, *reversed(found)]
