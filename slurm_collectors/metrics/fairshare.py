"""Fair-share, as sshare gives it."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from ..model.controller import Share
from ..points import Fields, float_field, int_field
from .declare import Row, metric
from .grouping import association_tags
from .view import View

_FIELDS = (
    int_field("raw_shares", "The association's shares. For `parent`, the nearest ancestor's."),
    float_field("norm_shares", "The association's shares, normalized.", "ratio"),
    float_field("raw_usage", "Decayed usage, in billing units times seconds.", "seconds"),
    float_field(
        "norm_usage", "The association's usage, as a ratio of the whole cluster's.", "ratio"
    ),
    float_field("effective_usage", "Usage as the fair-share algorithm weighs it.", "ratio"),
    float_field(
        "fairshare",
        "The fair-share factor. Accounts have none, but from a classic sshare before 25.11.",
        "ratio",
    ),
    float_field("level_fs", "Fair Tree's shares over usage among siblings. Absent when infinite."),
)
_NAMES = [field.name for field in _FIELDS]
_VALUES = attrgetter(*_NAMES)


@metric(
    "slurm_fairshare",
    "Each user association. Most have no `partition`.",
    tags=("account", "user", "partition"),
    sections=("fairshare",),
    fields=_FIELDS,
    fold=("user", "raw_usage"),
)
def fairshare(view: View) -> Iterator[Row]:
    shares = [share for share in view.snapshot.shares or () if share.user]
    owners = association_tags(shares)
    for share in shares:
        yield owners[share.account, share.user, share.partition], _fields(view, share)


@metric(
    "slurm_account_fairshare",
    "Each account, at every depth. `root` has no `parent`.",
    tags=("account", "parent"),
    sections=("fairshare",),
    fields=_FIELDS,
    fold=("account", "raw_usage"),
)
def account_fairshare(view: View) -> Iterator[Row]:
    for share in view.snapshot.shares or ():
        if not share.user:
            yield (share.account, share.parent), _fields(view, share)


def _fields(view: View, share: Share) -> Fields:
    # The classic algorithm has no LevelFS, which sshare then prints as 0.
    names = _NAMES if view.snapshot.settings.fair_tree else _NAMES[:-1]
    return {name: value for name, value in zip(names, _VALUES(share)) if value is not None}
