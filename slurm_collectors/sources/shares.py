"""The rule for `RawShares=parent`, which every source needs."""

from __future__ import annotations

from ..model.controller import Share


def inherit_shares(shares: list[Share], inheriting: list[Share]) -> None:
    """Gives each of `inheriting` the shares of its nearest ancestor that has a number."""
    accounts = {share.account: share for share in shares if not share.user}
    for share in inheriting:
        above = accounts.get(share.account if share.user else share.parent)
        for _ in accounts:
            if above is None or above.raw_shares is not None:
                break
            above = accounts.get(above.parent)
        share.raw_shares = above.raw_shares if above else None
