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
    """Looks names up in a ledger. Only a partition's name must have the right capitals."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._names_by_key: dict[str, set[str]] = {}

    def all_of(self, key: str) -> set[str]:
        """Return the names of one of KEYS, in lower case unless they are those of partitions."""
        if key not in self._names_by_key:
            self._names_by_key[key] = {_comparable(key, known) for known in self._read_names(key)}
        return self._names_by_key[key]

    def describe_unknown(self, key: str, name: str) -> str | None:
        """Return words such as `the ledger has no QOS hihg (did you mean high?)`, if that is so."""
        known_names = self.all_of(key)
        if _comparable(key, name) in known_names:
            return None
        text = f"the ledger has no {_NOUNS.get(key, key)} {name}"
        spellings = {known.lower(): known for known in known_names}
        close_matches = difflib.get_close_matches(name.lower(), spellings, 1)
        if close_matches:
            text += f" (did you mean {spellings[close_matches[0]]}?)"
        return text

    def go_together(self, scope: Mapping[str, str]) -> bool:
        """Return whether one job has had all of this partition, QOS and GPU type."""
        for kind in self._kinds_of_job:
            if all(_comparable(key, kind[key]) == name for key, name in scope.items()):
                return True
        return False

    @cached_property
    def _kinds_of_job(self) -> list[dict[str, str]]:
        """Each combination of partition, QOS and GPU type that a job has had."""
        keys = ("partition", "qos", "gpu_type")
        rows = self._ledger.sorted_sums(Query(keys, measures=("jobs_started",)))
        return [dict(zip(keys, names)) for names, _ in rows]

    def _read_names(self, key: str) -> set[str]:
        """Return the names in the rows, the opening balance, the account tree and the layouts."""
        if key in ("user", "account"):
            rows = self._ledger.sorted_sums(Query((key,), measures=("jobs_started",)))
            names = {name for (name,), _ in rows}
        else:
            names = {kind[key] for kind in self._kinds_of_job}
        balance = self._ledger.opening_balance()
        if balance:
            names.update(balance.totals.get(key, ()))
        if key == "account":
            names.add(ROOT)
            tree = self._ledger.account_tree()
            if tree:
                names.update(tree.parents)
        if key == "partition":
            for layout in self._ledger.layouts(0):
                for group in layout.groups:
                    names.update(group.partitions)
        return names


def _comparable(key: str, name: str) -> str:
    return name if key == "partition" else name.lower()
