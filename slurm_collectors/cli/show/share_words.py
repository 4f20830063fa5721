"""How `show` writes shares, usage and factors, so that a small one does not read as 0."""

from __future__ import annotations

import math

from ...model.controller import Share
from ...model.shares import ShareTree
from ...model.users import canonical_user

# Use within this many times of the share would be written as 1.0x.
ON_SHARE = 1.05
_SMALLEST_WITH_DECIMALS = 1e-6
_LARGEST_IN_FULL = 1e7


def figure(number: float | None, decimals: int) -> str | None:
    """Return a number with these decimals, or with more if it needs them to show two digits."""
    if number is None:
        return None
    if number <= 0:
        return "0"
    if not _SMALLEST_WITH_DECIMALS <= number < _LARGEST_IN_FULL:
        return f"{number:.1e}"
    needed = 1 - math.floor(math.log10(number))
    return f"{number:,.{max(decimals, needed)}f}"


def percent(ratio: float | None) -> str | None:
    """Return a ratio as `12.5%` or `0.0031%`."""
    if ratio is None:
        return None
    return f"{figure(100 * ratio, 1)}%"


def against_share(tree: ShareTree, share: Share) -> str | None:
    """Return `5.0x over` for five times the share, and `5.0x under` for a fifth of it."""
    cluster_share = tree.cluster_share(share)
    if cluster_share == 0:
        return "no share"
    used = tree.share_used(share, cluster_share)
    if used is None:
        return None
    if used == 0:
        if share.raw_usage:
            # NormUsage is below its last decimal, or Slurm has yet to work it out.
            return None
        return "unused"
    if used >= ON_SHARE:
        return f"{_times(used)} over"
    if 1 / used >= ON_SHARE:
        return f"{_times(1 / used)} under"
    return "on share"


def _times(ratio: float) -> str:
    if ratio >= 100:
        return f"{figure(ratio, 0)}x"
    return f"{ratio:.1f}x"


def short_name(share: Share) -> str:
    """Return an association's name within its account, such as `physics` or `ann (gpu)`."""
    if not share.user:
        return share.account
    if share.partition:
        return f"{canonical_user(share.user)} ({share.partition})"
    return canonical_user(share.user)


def full_name(share: Share) -> str:
    """Return `account physics` or `user ann (gpu)`."""
    if share.user:
        return f"user {short_name(share)}"
    return f"account {share.account}"
