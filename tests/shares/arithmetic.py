"""Shares of the cluster, worked out with fractions from a tree such as sacctmgr lists."""

from fractions import Fraction
from typing import NamedTuple


class Association(NamedTuple):
    account: str
    user: str
    partition: str
    above: str
    shares: str
    """A number, or `parent`."""

    @property
    def key(self):
        return (self.account, self.user, self.partition)


def competitors(tree, account):
    """The children of an account, with those of a `parent` account in its place."""
    found = []
    for child in tree:
        if child.above != account:
            continue
        if child.shares != "parent":
            found.append(child)
        elif not child.user:
            found += competitors(tree, child.account)
    return found


def cluster_shares(tree, account="root", share=Fraction(1)):
    """Divides an account's share from the top down. `parent` associations get no entry."""
    shares = {(account, "", ""): share}
    children = competitors(tree, account)
    total = sum(int(child.shares) for child in children)
    for child in children:
        shares[child.key] = share * Fraction(int(child.shares), total or 1)
        if not child.user:
            shares.update(cluster_shares(tree, child.account, shares[child.key]))
    return shares


def summed_usage(tree, usage_of_users):
    """The usage of each association, with an account's as the sum of all below it."""
    above = {row.account: row.above for row in tree if not row.user}
    usage = {row.key: 0 for row in tree}
    for key, seconds in usage_of_users.items():
        usage[key] = seconds
        account = key[0]
        while account:
            usage[account, "", ""] += seconds
            account = above[account]
    return usage


def reported(points, field):
    """One field of both measurements, by account, user and partition."""
    values = {}
    for point in points:
        if point.measurement.endswith("_fairshare") and field in point.fields:
            tags = point.tags
            key = (tags["account"], tags.get("user", ""), tags.get("partition", ""))
            values[key] = point.fields[field]
    return values
