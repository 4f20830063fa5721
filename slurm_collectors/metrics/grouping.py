"""Grouping records by a key, and the tags that tell associations apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Callable, TypeVar

from ..model.controller import Limit, Share
from ..model.users import canonical_user

Association = tuple[str, str, str]
"""An account, a user and a partition."""
K = TypeVar("K")
T = TypeVar("T")


def grouped(records: Iterable[T], key_of: Callable[[T], K]) -> dict[K, list[T]]:
    """Return the records by their key, with the keys in order of first appearance.

    Looking up a key that no record has gives an empty list.
    """
    groups: dict[K, list[T]] = defaultdict(list)
    for record in records:
        groups[key_of(record)].append(record)
    return groups


def association_tags(records: Iterable[Share | Limit]) -> dict[Association, Association]:
    """Return the tags of each association, in which the user's name is in lower case.

    slurmdbd refuses two associations that differ only in case. Should an answer have them even so,
    they keep their spellings: their figures cannot be added, and no store takes a series twice.
    """
    tags = {}
    for record in records:
        association = (record.account, record.user, record.partition)
        tags[association] = (record.account, canonical_user(record.user), record.partition)
    uses = Counter(tags.values())
    for association, lower_case in tags.items():
        if uses[lower_case] > 1:
            tags[association] = association
    return tags
