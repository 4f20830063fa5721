"""The fair-share tree: each association's part of the whole cluster, and how much of it is used.

sshare's NormShares is among siblings under Fair Tree and of the cluster otherwise, and has six
decimals. The integers RawShares give the same share under every algorithm, with all its digits.
"""

from __future__ import annotations

import math
from collections import defaultdict

from .controller import Share
from .snapshot import Snapshot

ROOT = "root"
# sshare prints a ratio with six decimals.
_SSHARE_STEP = 1e-6
# Below this, six decimals may be off by more than half a percent.
_LEAST_PRINTED_SHARE = 1e-4


def account_above(share: Share) -> str:
    """Return a user's account, or an account's parent. It is empty for root, or if it is hidden."""
    if share.user:
        return share.account
    return share.parent


def inherit_shares(shares: list[Share]) -> None:
    """Give each `parent` association the RawShares of its nearest ancestor that has a number.

    Slurm lists an account before all that is below it, so one pass follows a chain.
    """
    shares_of_account: dict[str, int | None] = {}
    for share in shares:
        if share.uses_parent:
            share.raw_shares = shares_of_account.get(account_above(share))
        if not share.user:
            shares_of_account[share.account] = share.raw_shares


class ShareTree:
    """The shares and usage of a snapshot's associations, as ratios of the whole cluster.

    An account with `parent` shares only groups its children. They compete in the nearest account
    above that has shares of its own. A user with `parent` shares takes nothing from its siblings.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.shares = snapshot.shares or []
        self.accounts = {share.account: share for share in self.shares if not share.user}
        self._fair_tree = snapshot.settings.fair_tree
        status = snapshot.health.get("fairshare")
        # Under PrivateData, 22.05 hides accounts from root's coordinator if they were added later.
        self._may_lack_rows = status is not None and bool(status.rejected or status.private_data)

        self.contest_of: dict[str, str] = {}
        """By account, the account in which its children compete: itself, unless it is `parent`."""
        self._level_shares: dict[str, int] = defaultdict(int)
        self._add_up_levels()

        self._share_of_account: dict[str, float | None] = {}
        for account in self.accounts.values():
            self._share_of_account[account.account] = self.cluster_share(account)

        self._cluster_usage = 0.0
        if ROOT in self.accounts:
            self._cluster_usage = self.accounts[ROOT].raw_usage or 0.0

    def _add_up_levels(self) -> None:
        """Find where each account's children compete, and how many shares they have in all."""
        for name, account in self.accounts.items():
            if not account.uses_parent:
                self.contest_of[name] = name
            elif account.parent in self.contest_of:
                self.contest_of[name] = self.contest_of[account.parent]
        for share in self.shares:
            if share.raw_shares and not share.uses_parent:
                contest = self.contest_of.get(account_above(share), "")
                self._level_shares[contest] += share.raw_shares

    def cluster_share(self, share: Share) -> float | None:
        """Return an association's share of the cluster, or None for `parent` or if unknown."""
        if share.uses_parent:
            return None
        if share.account == ROOT and not share.user:
            return 1.0
        contest = self.contest_of.get(account_above(share), "")
        share_above = self._share_of_account.get(contest)
        if share_above is None or share.raw_shares is None:
            return self._printed_share(share)
        if share.raw_shares == 0:
            return 0.0
        among_siblings = share.raw_shares / self._level_shares[contest]
        if self._may_lack_rows:
            if not self._fair_tree:
                return self._printed_share(share)
            if not _is_printed_as(among_siblings, share.norm_shares):
                return None
        return share_above * among_siblings

    def _printed_share(self, share: Share) -> float | None:
        """Return NormShares, if it is of the whole cluster and has enough digits."""
        if share.raw_shares == 0:
            return 0.0
        if self._fair_tree or share.norm_shares is None:
            return None
        if share.norm_shares < _LEAST_PRINTED_SHARE:
            return None
        return share.norm_shares

    def cluster_use(self, share: Share) -> float | None:
        """Return NormUsage, with more digits where RawUsage has them. Root has none."""
        if share.norm_usage is None or share.raw_usage is None:
            return share.norm_usage
        # RawUsage is cut to whole seconds, which is the coarser on a cluster that is barely used.
        if self._cluster_usage * _SSHARE_STEP < 1:
            return share.norm_usage
        if share.raw_usage > self._cluster_usage:
            # As Slurm does, after a change of PriorityDecayHalfLife.
            return 1.0
        return share.raw_usage / self._cluster_usage

    def share_used(self, share: Share, cluster_share: float | None) -> float | None:
        """Return an association's use over its `cluster_share`. None if unknown or infinite."""
        use = self.cluster_use(share)
        if use is None or not cluster_share:
            return None
        ratio = use / cluster_share
        if math.isinf(ratio):
            return None
        return ratio


def _is_printed_as(ratio: float, printed: float | None) -> bool:
    """Return whether sshare's figure confirms a ratio, which it does not if a sibling is lost."""
    if printed is None or printed < _LEAST_PRINTED_SHARE:
        return False
    return abs(ratio - printed) <= _SSHARE_STEP
