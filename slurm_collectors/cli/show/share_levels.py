"""The levels of an association's path from root, and which of them pulls its factor down.

Fair Tree ranks siblings by LevelFS, from the top: every user below an account that ranks higher
comes before every user below one that ranks lower. So a level costs the places of those users.

The classic algorithm and DEPTH_OBLIVIOUS halve the factor for each unit of EffectvUsage over
NormShares, which each level takes from the one above and changes. So a level costs its rise.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from functools import cached_property

from ...model.controller import Share
from ...model.shares import ROOT, ShareTree, account_above
from ...model.snapshot import Snapshot
from ...tables import counted
from .share_words import against_share, figure, full_name, percent

# Below this, the six decimals of EffectvUsage say too little about its ratio to the share.
_LEAST_SHARE_TO_WEIGH = 1e-5
# A smaller rise of effective usage over shares may be rounding alone.
_LEAST_RISE = 0.005


class Levels:
    """The paths through one snapshot's tree, and what each level does to the factor."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.tree = ShareTree(snapshot)
        self.is_fair_tree = snapshot.settings.fair_tree and not _lacks_level_fs(self.tree.shares)

    def path(self, share: Share) -> list[Share]:
        """Return the visible accounts above an association, but for root, and then itself."""
        path = [share]
        seen = {ROOT}
        name = account_above(share)
        while name in self.tree.accounts and name not in seen:
            seen.add(name)
            path.append(self.tree.accounts[name])
            name = self.tree.accounts[name].parent
        path.reverse()
        return path

    def reaches_root(self, path: list[Share]) -> bool:
        """Return whether no account above a path is hidden or missing."""
        return ROOT in self.tree.accounts and account_above(path[0]) == ROOT

    def users_ahead(self, level: Share) -> int | None:
        """Return how many user associations Fair Tree ranks higher because of this one level."""
        contest = self._contest(level)
        if contest is None or _only_groups(level):
            return None
        ahead = 0
        for sibling in self._competitors[contest]:
            if _level_fs(sibling) <= _level_fs(level):
                continue
            if sibling.user:
                ahead += 1
            else:
                ahead += self._users_below[sibling.account]
        return ahead

    def effective_over_share(self, level: Share) -> float | None:
        """Return EffectvUsage over the share, from which the classic algorithm makes the factor."""
        cluster_share = self.tree.cluster_share(level)
        if cluster_share is None or level.effective_usage is None:
            return None
        if cluster_share < _LEAST_SHARE_TO_WEIGH:
            return None
        return level.effective_usage / cluster_share

    def costliest(self, path: list[Share]) -> Share | None:
        """Return the level that lowers the factor most, of those that are over their share."""
        if path[-1].fairshare == 1 or not self.reaches_root(path):
            return None
        if self.is_fair_tree:
            return self._costliest_in_places(path)
        return self._costliest_in_usage(path)

    def _costliest_in_places(self, path: list[Share]) -> Share | None:
        costliest = None
        most_ahead = 0
        for level in path:
            is_over = bool(level.raw_usage) and _level_fs(level) < 1
            if not is_over and not _has_no_shares(level):
                continue
            ahead = self.users_ahead(level) or 0
            if ahead > most_ahead:
                costliest = level
                most_ahead = ahead
        return costliest

    def _costliest_in_usage(self, path: list[Share]) -> Share | None:
        costliest = None
        largest_rise = _LEAST_RISE
        # Root has all the shares and all the usage.
        above = 1.0
        for level in path:
            if _has_no_shares(level):
                return level
            weighed = self.effective_over_share(level)
            if weighed is None:
                continue
            if self._is_over_cluster_share(level) and weighed - above > largest_rise:
                costliest = level
                largest_rise = weighed - above
            above = weighed
        return costliest

    def _is_over_cluster_share(self, level: Share) -> bool:
        used = self.tree.share_used(level, self.tree.cluster_share(level))
        return used is not None and used > 1

    def verdict(self, path: list[Share]) -> str:
        """Return the sentences that say what decides the factor at the end of a path."""
        last = path[-1]
        if not self.reaches_root(path):
            return self._without_the_top(last)
        if self.is_fair_tree and last.fairshare == 0:
            return "Fair Tree has not ranked this association yet; it does each PriorityCalcPeriod."
        level = self.costliest(path)
        if level is None:
            verdict = self._nothing_pulls(path)
        elif self.is_fair_tree:
            verdict = self._fair_tree_cause(level)
        else:
            verdict = self._classic_cause(level)
        if last.user and last.uses_parent:
            verdict += f" {self._parent_note(last)}"
        return verdict

    def _without_the_top(self, last: Share) -> str:
        hidden = (
            "The top of the tree is hidden or missing, so the level that decides the factor is"
            " unknown."
        )
        if not self.is_fair_tree or last.uses_parent:
            return hidden
        if last.norm_shares is None or last.effective_usage is None:
            return hidden
        return (
            f"{hidden} Among its siblings, {full_name(last)} has {percent(last.norm_shares)} of"
            f" the shares and {percent(last.effective_usage)} of the usage."
        )

    def _nothing_pulls(self, path: list[Share]) -> str:
        if not self.tree.accounts[ROOT].raw_usage:
            return "The cluster has no usage yet, so no level is over its share."
        if path[-1].fairshare == 1:
            return "Nothing pulls the factor down: it is the highest that there is."
        if not self.is_fair_tree:
            return self._nothing_pulls_classic(path)
        ahead = sum(self.users_ahead(level) or 0 for level in path)
        if not ahead:
            return "Nothing pulls the factor down: no sibling ranks higher at any level."
        return (
            "No level is ranked down for being over its share. Siblings that have used even less"
            f" of theirs put {counted(ahead, 'user association')} ahead."
        )

    def _nothing_pulls_classic(self, path: list[Share]) -> str:
        for level in path:
            if not level.uses_parent and self.effective_over_share(level) is None:
                return (
                    f"The share of {full_name(level)} is too small for sshare's six decimals to"
                    " show what it does to the factor."
                )
        return "No level pulls the factor down by being over its share."

    def _fair_tree_cause(self, level: Share) -> str:
        contest = self._contest(level)
        if _has_no_shares(level):
            standing = f"it has no shares in {contest}"
        else:
            standing = (
                f"within {contest} it has {percent(level.norm_shares)} of the shares and"
                f" {percent(level.effective_usage)} of the usage"
            )
        return (
            f"The factor is pulled down most at {full_name(level)}: {standing}, which puts"
            f" {self.users_ahead(level):,} of the cluster's {self._users_below[ROOT]:,} user"
            " associations ahead."
        )

    def _classic_cause(self, level: Share) -> str:
        if _has_no_shares(level):
            return f"The factor is 0 because {full_name(level)} has no shares."
        tree = self.tree
        return (
            f"The factor is pulled down most at {full_name(level)}: it has"
            f" {percent(tree.cluster_share(level))} of the cluster's shares and"
            f" {percent(tree.cluster_use(level))} of its usage ({against_share(tree, level)}),"
            " which raises effective usage to"
            f" {figure(self.effective_over_share(level), 1)} times the share."
        )

    def _parent_note(self, user: Share) -> str:
        contest = self._contest(user)
        if self.is_fair_tree:
            return f"With `parent` shares, the user ranks first in {contest}, whatever the usage."
        return f"With `parent` shares, the user has the factor of {contest}."

    def _contest(self, level: Share) -> str | None:
        """Return the account in which an association competes, if it is visible."""
        return self.tree.contest_of.get(account_above(level))

    @cached_property
    def _competitors(self) -> dict[str | None, list[Share]]:
        """The associations that are ranked against each other, by the account they compete in."""
        competitors = defaultdict(list)
        for share in self.tree.shares:
            if not _only_groups(share):
                competitors[self._contest(share)].append(share)
        return competitors

    @cached_property
    def _users_below(self) -> Counter[str]:
        """By account, how many user associations it has at any depth."""
        users = Counter(share.account for share in self.tree.shares if share.user)
        for account in reversed(self.tree.accounts.values()):
            users[account.parent] += users[account.account]
        return users


def _only_groups(share: Share) -> bool:
    """Return whether this is a `parent` account, whose children compete in its place."""
    return share.uses_parent and not share.user


def _has_no_shares(share: Share) -> bool:
    return share.raw_shares == 0 and not share.uses_parent


def _level_fs(share: Share) -> float:
    """Return LevelFS, which is infinite with no usage and for a `parent` user."""
    if share.level_fs is None:
        return math.inf
    return share.level_fs


def _lacks_level_fs(shares: list[Share]) -> bool:
    """Return whether there is usage but no LevelFS, which shows that this is not Fair Tree.

    slurmrestd does not name the algorithm before v0.0.45.
    """
    if any(share.level_fs is not None for share in shares):
        return False
    return any(share.norm_usage and share.raw_shares and not share.uses_parent for share in shares)
