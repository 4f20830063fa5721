"""The limits that bind a user or an account, and the one that blocks a job.

Each function yields tables and sentences, among them what could not be read or is hidden. They
draw on the datasets `limit_holders`, `qos_options` and `partitions`, and on `jobs` if it was read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...metrics.allocations import Forecast
from ...model.blocking_limits import Check, checks_of, named_limit
from ...model.jobs import JobGroup
from ...model.limit_order import Applied, Policy, Route
from ...model.limits import JobRequest, Rule, counts_minutes
from ...model.snapshot import Snapshot
from ...model.users import canonical_user
from ...sources.commands.qos_options import amounts_by_tres
from ...tables import Cell, Table
from .limit_figures import (
    NOT_ENFORCED,
    committed_figure,
    figure,
    holder_of,
    is_unenforced,
    name_of,
    spent_in,
    without_empty_columns,
)

MAX_ROWS_BELOW = 10
MAX_OTHER_QOS = 8
_HEADINGS = ("name", ">limit", ">used", ">committed", ">spent in")


def user_limits(snapshot: Snapshot, user: str) -> Iterator[Table | str]:
    """Yield the limits on a user's associations, the accounts above, and the QOS of their jobs."""
    policy = _policy(snapshot)
    if policy is None:
        yield from _why_unread(snapshot)
        return
    jobs = [job for job in snapshot.jobs or () if canonical_user(job.user) == canonical_user(user)]
    routes = _routes_of(jobs, user)
    for holder in policy.associations_of(user):
        is_met = any(policy.association_on(route) is holder for route in routes)
        if not is_met:
            routes.append(Route(user, holder.account, holder.partition))
    table = _table("Limits", policy, routes, Forecast(snapshot))
    yield from _with_remarks(snapshot, table, f"No limit is set on {user} or the accounts above.")
    yield from _overrides(policy, routes)
    yield from _other_qos(policy, routes)


def account_limits(snapshot: Snapshot, account: str) -> Iterator[Table | str]:
    """Yield the limits on an account, those above it and its jobs' QOS, and the fullest below."""
    policy = _policy(snapshot)
    if policy is None:
        yield from _why_unread(snapshot)
        return
    forecast = Forecast(snapshot)
    # A QOS's PerAccount limits count only an account's own jobs, not those of accounts below.
    jobs = [job for job in snapshot.jobs or () if job.account == account]
    routes = _routes_of(jobs, user="")
    is_parent = len(policy.subtree(account)) > 1
    if is_parent or not routes:
        routes.append(Route("", account))
    table = _table("Limits", policy, routes, forecast)
    yield from _with_remarks(snapshot, table, f"No limit is set on {account} or above it.")
    yield from _overrides(policy, routes)
    yield _table_below(policy, account, forecast)


def blocking_limit(snapshot: Snapshot, job: JobRequest) -> Iterator[Table | str]:
    """Yield the limit that a job's Reason names, with figures. Other Reasons yield nothing."""
    named = named_limit(job.reason)
    if named is None:
        return
    policy = _policy(snapshot)
    if policy is None:
        yield from _why_unread(snapshot)
        return
    # Unless it is known to be off, since the Reason may have no other explanation.
    enforce = snapshot.settings.enforce
    is_safe = enforce is None or "safe" in enforce
    checks = checks_of(policy, job, named, _amounts(job), is_safe)
    blocking = [check for check in checks if check.blocks]
    forecast = Forecast(snapshot)
    if blocking:
        yield _table_of_checks("Blocking limit", blocking, forecast)
        yield _outlook(blocking[0])
    elif checks:
        yield _table_of_checks("Limit of that Reason", checks, forecast)
        yield _why_it_seems_to_fit(checks)
    else:
        yield ""
        yield (
            f"No {named.name} that applies to this job was found. If it was just lifted, the"
            " Reason changes when Slurm next tries the job."
        )
    yield from _gaps(snapshot)


def _policy(snapshot: Snapshot) -> Policy | None:
    if snapshot.limit_holders is None or snapshot.settings.accounting is False:
        return None
    return Policy(snapshot.limit_holders, snapshot.qos_options or {}, snapshot.partitions or ())


def _why_unread(snapshot: Snapshot) -> Iterator[str]:
    yield ""
    if snapshot.settings.accounting is False:
        yield "This cluster has no slurmdbd, and so no limits of associations or QOS."
    else:
        cause = snapshot.results.of(Snapshot.limit_holders).status.error
        yield f"The limits are missing: {cause or 'they were not read'}"


def _with_remarks(snapshot: Snapshot, table: Table, if_empty: str) -> Iterator[Table | str]:
    gaps = list(_gaps(snapshot))
    if table.rows:
        yield table
        if is_unenforced(snapshot.settings):
            yield f"{NOT_ENFORCED}."
    else:
        yield ""
        yield "No limit was found." if gaps else if_empty
    yield from gaps


def _gaps(snapshot: Snapshot) -> Iterator[str]:
    """Yield a sentence for each thing that may leave the limits incomplete."""
    hidden = [word for word in ("usage", "users") if word in snapshot.settings.hidden]
    if hidden:
        yield f"PrivateData={','.join(hidden)} may hide accounts' and other users' limits from you."
    partial = snapshot.results.of(Snapshot.limit_holders).status.partial
    if partial:
        yield f"The limits are partial: {partial}"
    if snapshot.qos_options is None:
        cause = snapshot.results.of(Snapshot.qos_options).status.error or "they were not read"
        yield f"The flags and factors of QOS, such as OverPartQOS, are left out: {cause}"


def _routes_of(jobs: Iterable[JobGroup], user: str) -> list[Route]:
    routes: set[Route] = set()
    for job in jobs:
        for partition in job.partitions:
            routes.update(Route(user, job.account, partition, qos) for qos in job.qos.split(","))
    return sorted(routes)


def _overrides(policy: Policy, routes: list[Route]) -> Iterator[str]:
    """Yield a sentence for each holder whose limits take the place of others in the table."""
    names_by_overrider: dict[str, set[str]] = defaultdict(set)
    for route in routes:
        for applied in policy.limits_on(route):
            if applied.overridden_by:
                names_by_overrider[holder_of(applied.overridden_by)].add(name_of(applied.rule))
    for overrider, names in names_by_overrider.items():
        yield f"For its jobs, {overrider} overrides {', '.join(sorted(names))}."


def _other_qos(policy: Policy, routes: list[Route]) -> Iterator[str]:
    """Yield a sentence that names the QOS which have limits, and are not in the table."""
    shown = {applied.holder.qos for route in routes for applied in policy.limits_on(route)}
    others = sorted(qos for qos in policy.qos if qos not in shown and policy.has_limits(qos))
    if not others:
        return
    names = ", ".join(others[:MAX_OTHER_QOS])
    if len(others) > MAX_OTHER_QOS:
        names += f" and {len(others) - MAX_OTHER_QOS:,} more"
    yield f"Other QOS have limits too, for jobs that use them: {names}."


def _table(title: str, policy: Policy, routes: list[Route], forecast: Forecast) -> Table:
    """Return a row for each limit on these routes. One that several routes meet comes once."""
    meetings: dict[tuple[str, str, float], list[Applied]] = {}
    for route in routes:
        for applied in policy.limits_on(route):
            key = (_set_on(applied, route), name_of(applied.rule), applied.rule.limit)
            meetings.setdefault(key, []).append(applied)
    rows = []
    for (set_on, _, _), applications in meetings.items():
        rows.append([*_cells(set_on, applications[0].rule, forecast), _note(applications)])
    return without_empty_columns(Table((title, *_HEADINGS, ""), rows))


def _cells(set_on: str, rule: Rule, forecast: Forecast) -> list[Cell]:
    lasts = forecast.exhausted_in(rule.group_limit) if rule.group_limit else None
    return [
        set_on,
        name_of(rule),
        figure(rule, rule.limit),
        figure(rule, rule.used),
        committed_figure(rule, forecast),
        spent_in(lasts),
    ]


def _set_on(applied: Applied, route: Route) -> str:
    if applied.rule.name.endswith("PerAccount"):
        return f"{holder_of(applied.holder)}, for {route.account}"
    return holder_of(applied.holder)


def _note(applications: list[Applied]) -> str:
    """Return what else there is to say of one limit, from each route that meets it."""
    first = applications[0]
    overridden = [applied for applied in applications if applied.overridden_by]
    if len(overridden) == len(applications):
        return "overridden"
    notes = []
    if _is_inherited_only(first):
        notes.append("for each user")
    elif _is_reached(first.rule):
        notes.append("reached")
    if first.limit_factor:
        notes.append(f"with LimitFactor {first.limit_factor:g}")
    if overridden:
        notes.append("partly overridden")
    return "; ".join(notes)


def _is_inherited_only(applied: Applied) -> bool:
    """Return whether it is an account's Max limit, which binds nobody but as its users' default."""
    holder = applied.holder
    return not holder.qos and not holder.user and not applied.rule.name.startswith("Grp")


def _is_reached(rule: Rule) -> bool:
    return rule.used is not None and rule.used >= rule.limit


def _table_below(policy: Policy, account: str, forecast: Forecast) -> Table:
    """Return the fullest group limits below an account, and the Max limits that users reach."""
    below = []
    for holder in policy.associations_below(account):
        for rule in holder.rules:
            if rule.group_limit or (holder.user and _is_reached(rule)):
                below.append(Applied(holder, rule))

    def fullness(applied: Applied) -> float:
        if not applied.rule.group_limit:
            return 1.0
        return forecast.fullness(applied.rule.group_limit)

    below.sort(key=fullness, reverse=True)
    title = "Limits below"
    if len(below) > MAX_ROWS_BELOW:
        title += f" ({MAX_ROWS_BELOW} of {len(below):,})"
    rows = []
    for applied in below[:MAX_ROWS_BELOW]:
        rows.append([*_cells(holder_of(applied.holder), applied.rule, forecast), _note([applied])])
    return without_empty_columns(Table((title, *_HEADINGS, ""), rows))


def _amounts(job: JobRequest) -> dict[str, int]:
    """Return what the job asks for by TRES, or nothing if that is unknown."""
    try:
        return amounts_by_tres(job.tres)
    except ValueError:
        return {}


def _table_of_checks(title: str, checks: list[Check], forecast: Forecast) -> Table:
    rows = []
    for check in checks:
        rule = check.applied.rule
        note = ""
        if check.applied.limit_factor:
            note = f"with LimitFactor {check.applied.limit_factor:g}"
        rows.append(
            [
                holder_of(check.applied.holder),
                name_of(rule),
                figure(rule, rule.limit),
                figure(rule, rule.used),
                committed_figure(rule, forecast),
                figure(rule, check.asks),
                note,
            ]
        )
    headings = (title, "name", ">limit", ">used", ">committed", ">job asks", "")
    return without_empty_columns(Table(headings, rows))


def _outlook(check: Check) -> str:
    """Return a sentence on what would let the job start."""
    rule = check.applied.rule
    if rule.name == "MinTRES":
        return "The job is under this minimum. It waits until its request or the limit changes."
    if not rule.limit or (check.asks or 0) > rule.limit:
        return "The job alone is over this limit. It waits until its request or the limit changes."
    if rule.name not in ("GrpTRESMins", "GrpWall"):
        return "The job fits once enough of the running jobs under this limit have ended."
    if _is_reached(rule):
        return "This allocation is spent. The job waits for a higher limit, or for usage to fall."
    left = rule.limit - (rule.used or 0)
    if rule.group_limit:
        left -= rule.group_limit.committed or 0
    return (
        "Under AccountingStorageEnforce=safe, a job starts only if its whole time limit fits in"
        " the minutes that are neither used nor committed, which come to"
        f" {figure(rule, max(0, left))}."
    )


def _why_it_seems_to_fit(checks: list[Check]) -> str:
    if any(check.asks is None and counts_minutes(check.applied.rule.name) for check in checks):
        return "The job has no time limit, or it could not be read. Without one it is over any."
    return (
        "These figures leave room for the job. Slurm counts what it would really get, such as whole"
        " cores or nodes and a type of GPU, and changes the Reason only when it next tries the job."
    )
