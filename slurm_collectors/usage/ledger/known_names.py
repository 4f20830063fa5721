"""The names that a ledger has ever seen, against which filters and rates are checked."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from functools import cached_property

from ..account_tree import ROOT
from .queries import Query
from .store import Ledger

_NOUNS = {"qos": "QOS", "gpu_type": "GPU type"}


class KnownNames:
    """Users, accounts, QOS and GPU types are compared in lower case, and partitions as they are."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_key: dict[str, set[str]] = {}

    def describe_unknown(self, key: str, name: str) -> str | None:
        """Return words such as `the ledger has no QOS hihg (did you mean high?)`, if that is so."""
        if key not in self._by_key:
            self._by_key[key] = {_fold(key, each) for each in self._names(key)}
        known = self._by_key[key]
        if _fold(key, name) in known:
            return None
        text = f"the ledger has no {_NOUNS.get(key, key)} {name}"
        spellings = {each.lower(): each for each in known}
        close = difflib.get_close_matches(name.lower(), spellings, 1)
        if close:
            text += f" (did you mean {spellings[close[0]]}?)"
        return text

    def go_together(self, scope: Mapping[str, str]) -> bool:
        """Return whether one job has had all of this partition, QOS and GPU type."""
        for kind in self._kinds_of_job:
            if all(_fold(key, kind[key]) == name for key, name in scope.items()):
                return True
        return False

    @cached_property
    def _kinds_of_job(self) -> list[dict[str, str]]:
        keys = ("partition", "qos", "gpu_type")
        rows = self._ledger.sorted_sums(Query(keys, measures=("jobs_started",)))
        return [dict(zip(keys, names)) for names, _ in rows]

    def _names(self, key: str) -> set[str]:
        if key in ("user", "account"):
            rows = self._ledger.sorted_sums(Query((key,), measures=("jobs_started",)))
            names = {name for (name,), _ in rows}
        else:
            names = {kind[key] for kind in self._kinds_of_job}
        opening = self._ledger.opening()
        if opening:
            names.update(opening.totals.get(key, ()))
        if key == "account":
            tree = self._ledger.tree()
            names.add(ROOT)
            names.update(tree.parents if tree else ())
        if key == "partition":
            for layout in self._ledger.layouts(0):
                names.update(name for group in layout.groups for name in group.partitions)
        return names


def _fold(key: str, name: str) -> str:
    return name if key == "partition" else name.lower()
