"""The gauge of FASRC's sshare exporter, and the paths of their Diamond collector."""

from __future__ import annotations

from collections.abc import Iterator

from ..metrics.declare import Row, metric
from ..metrics.view import View
from ..points import Point, float_field

SECTIONS = ("fairshare",)
_HELP = "A figure from sshare, for each user association."


def _graphite_path(point: Point, _field: str) -> str:
    """Return the Diamond collector's path, which ends in the tag `field`."""
    account, user, partition, field = point.tags.values()
    owner = f"{user}@{partition}" if partition else user
    return f"servers.{{host}}.sshare.{account}.{owner}.{field}"


@metric(
    "sshare",
    f"{_HELP} `field` is `rawshares`, `normshares`, `rawusage`, `normusage` or `fairshare`.",
    tags=("account", "user", "partition", "field"),
    sections=SECTIONS,
    fields=(float_field("value", _HELP),),
    fold=("user", "value"),
    native=False,
    graphite_path=_graphite_path,
)
def sshare(view: View) -> Iterator[Row]:
    for share in view.snapshot.shares or ():
        if not share.user:
            continue
        figures = {
            "rawshares": share.raw_shares,
            "normshares": share.norm_shares or 0,
            "rawusage": share.raw_usage,
            "normusage": share.norm_usage,
            "fairshare": share.fairshare,
        }
        for field, value in figures.items():
            if value is not None:
                yield (share.account, share.user, share.partition, field), {"value": float(value)}


METRICS = [sshare]
