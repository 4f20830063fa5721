"""Slurm's order of precedence among limits, as slurmctld's acct_policy.c applies it.

The partition's QOS comes first, then the job's, unless that has OverPartQOS. Then come the user's
association, and the group limits of each account above it. A QOS's limit overrides the same limit
further down the order, even a stricter one. Associations do not override each other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from .limits import Holder, QosOptions, Rule, accounts_below
from .nodes import Partition
from .users import canonical_user

# An association's limit that a QOS overrides under other names.
_OVERRIDDEN_BY = {
    "MaxJobs": ("MaxJobsPerUser", "MaxJobsPerAccount"),
    "MaxSubmitJobs": ("MaxSubmitJobsPerUser", "MaxSubmitJobsPerAccount"),
}
# LimitFactor scales these limits of associations.
_SCALED = ("GrpTRES", "MaxTRES")


class Route(NamedTuple):
    """What decides which limits a job meets. Any part but the account may be empty."""

    user: str
    account: str
    partition: str = ""
    qos: str = ""


class Applied(NamedTuple):
    """A limit as it applies on one route."""

    holder: Holder
    rule: Rule
    overridden_by: Holder | None = None
    limit_factor: float | None = None
    """The LimitFactor that `rule` has been scaled by."""


class Policy:
    """All the limits of a cluster."""

    def __init__(
        self,
        holders: Iterable[Holder],
        options: Mapping[str, QosOptions],
        partitions: Iterable[Partition],
    ) -> None:
        self.options = options
        self.qos: dict[str, Holder] = {}
        self.accounts: dict[str, Holder] = {}
        self._by_user: dict[str, list[Holder]] = defaultdict(list)
        self._children: dict[str, list[str]] = defaultdict(list)
        self._partition_qos = {partition.name: partition.qos for partition in partitions}
        for holder in holders:
            if holder.qos:
                self.qos[holder.qos] = holder
            elif holder.user:
                self._by_user[canonical_user(holder.user)].append(holder)
            else:
                self.accounts[holder.account] = holder
                self._children[holder.parent].append(holder.account)

    def associations_of(self, user: str) -> list[Holder]:
        """Return a user's associations."""
        return self._by_user.get(canonical_user(user), [])

    def association_on(self, route: Route) -> Holder | None:
        """Return the user's association for the partition, or else the one for any partition."""
        by_partition = {}
        for holder in self.associations_of(route.user):
            if holder.account == route.account:
                by_partition[holder.partition] = holder
        return by_partition.get(route.partition) or by_partition.get("")

    def uid_of(self, user: str) -> str:
        """Return a user's uid, or nothing if the user has no association."""
        associations = self.associations_of(user)
        return associations[0].uid if associations else ""

    def subtree(self, account: str) -> list[str]:
        """Return an account and all those below it."""
        return accounts_below(account, self._children)

    def associations_below(self, account: str) -> list[Holder]:
        """Return the associations of the accounts and users below an account."""
        names = self.subtree(account)
        below = [self.accounts[name] for name in names[1:]]
        inside = set(names)
        for associations in self._by_user.values():
            below += [holder for holder in associations if holder.account in inside]
        return below

    def limits_on(self, route: Route) -> list[Applied]:
        """Return the limits on a route, in the order in which Slurm looks at their holders."""
        applied: list[Applied] = []
        qos_order = self._qos_order(route)
        for holder in qos_order:
            for rule in self._rules_of_qos(holder, route):
                # Only the job's own QOS decides which jobs accrue age.
                if "Accrue" not in rule.name or holder.qos == route.qos:
                    applied.append(Applied(holder, rule, _overrider(holder, rule, applied)))

        factor = self._limit_factor(qos_order)
        for level, holder in enumerate(self._path(route)):
            for rule in holder.rules:
                # The Max limits of the accounts above have been inherited by the first.
                if level and not rule.name.startswith("Grp"):
                    continue
                overrider = _overrider(holder, rule, applied)
                if factor and rule.name in _SCALED:
                    scaled = replace(rule, limit=float(int(rule.limit * factor)))
                    applied.append(Applied(holder, scaled, overrider, factor))
                else:
                    applied.append(Applied(holder, rule, overrider))
        return applied

    def has_flag(self, qos: str, flag: str) -> bool:
        """Return whether a QOS is known to have a flag, which is given in lower case."""
        return qos in self.options and flag in self.options[qos].flags

    def has_limits(self, qos: str) -> bool:
        """Return whether any limit is set on a QOS."""
        holder = self.qos[qos]
        return bool(self._rules_of_qos(holder, Route(user="-", account="-")))

    def _qos_order(self, route: Route) -> list[Holder]:
        names = [self._partition_qos.get(route.partition, ""), route.qos]
        if self.has_flag(route.qos, "overpartqos"):
            names.reverse()
        return [self.qos[name] for name in dict.fromkeys(names) if name in self.qos]

    def _rules_of_qos(self, holder: Holder, route: Route) -> list[Rule]:
        rules = list(holder.rules)
        rules += self._member_rules(holder, holder.by_account, route.account, "PerAccount")
        if route.user:
            uid = self.uid_of(route.user)
            rules += self._member_rules(holder, holder.by_user, uid, "PerUser")
        return rules

    def _member_rules(
        self, holder: Holder, members: dict[str, list[Rule]], key: str, suffix: str
    ) -> list[Rule]:
        """Return a QOS's limits on one user or account. One that is not listed has used nothing."""
        if key in members:
            return members[key]
        if members:
            of_another = next(iter(members.values()))
            return [replace(rule, used=0.0) for rule in of_another]
        rules = []
        options = self.options.get(holder.qos, QosOptions())
        for name, amounts in options.member_limits.items():
            if name.endswith(suffix):
                rules += [Rule(name, tres, limit, 0.0) for tres, limit in amounts.items()]
        return rules

    def _limit_factor(self, qos_order: list[Holder]) -> float | None:
        for holder in qos_order:
            factor = self.options.get(holder.qos, QosOptions()).limit_factor
            if factor is not None:
                return factor if factor > 0 else None
        return None

    def _path(self, route: Route) -> Iterator[Holder]:
        """Yield the route's association, and then each account above it."""
        association = self.association_on(route)
        if association:
            yield association
        name = route.account
        seen = set()
        while name in self.accounts and name not in seen:
            seen.add(name)
            yield self.accounts[name]
            name = self.accounts[name].parent


def _overrider(holder: Holder, rule: Rule, earlier: list[Applied]) -> Holder | None:
    """Return the holder, earlier in the order, whose limit takes the place of this one."""
    names = (rule.name, *_OVERRIDDEN_BY.get(rule.name, ()))
    for other in earlier:
        if other.holder is holder:
            continue
        if "Accrue" in rule.name:
            # Here the first holder with any such limit decides, even among associations.
            if "Accrue" in other.rule.name:
                return other.holder
        elif other.holder.qos and other.rule.name in names and other.rule.tres == rule.tres:
            return other.holder
    return None
