"""Each section's tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple

from rich.console import RenderableType

from ..model.snapshot import Snapshot
from ..model.users import canonical_user
from ..points import Point
from .tables import Cell, Row, Rows, add_row, duration, new_table, plain

NEARLY_SPENT = 0.9
GIB = 1 << 30


class View(NamedTuple):
    headings: Sequence[str]
    """The first is its title too. One that starts with `>` is of a column of numbers."""
    rows: Sequence[Sequence[Cell]]


def tables(views: Iterable[View], most: int | None, name: str = "") -> Iterator[RenderableType]:
    """With a `name`, it says so if there is nothing to show."""
    filled = [view for view in views if view.rows]
    if name and not filled:
        yield from ("", f"{name}: nothing to show")
    for (title, *headings), rows in filled:
        if most and len(rows) > most:
            title += f" ({most} of {len(rows):,})"
        table = new_table(plain(title), *headings)
        for row in rows[:most]:
            add_row(table, *row)
        yield from ("", table)


def _view(rows: Iterable[Row], columns: dict[str, str | Callable[[Row], Cell]]) -> View:
    """Each column is a tag, a field or a function."""
    cells = [[of(row) if callable(of) else row.get(of) for of in columns.values()] for row in rows]
    return View(list(columns), cells)


def _shown(field: str, form: str, unit: float = 1) -> Callable[[Row], Cell]:
    return lambda row: format(row[field] / unit, form) if field in row else None


def _lasting(field: str) -> Callable[[Row], Cell]:
    return lambda row: duration(row.get(field))


def _largest(rows: Iterable[Row], *fields: str) -> list[Row]:
    return sorted(rows, key=lambda row: [-row.get(field, 0) for field in fields])


def trouble(rows: Rows) -> Iterator[View]:
    def reason(row: Row) -> str:
        text: str = row.get("reason", "")
        return text if len(text) <= 32 else text[:29] + "..."

    problems = (row for row in rows["slurm_node_problem"] if row["active"])
    yield _view(
        sorted(problems, key=lambda row: row.get("age_seconds", 0)),
        {
            "Problem nodes": "node",
            "state": "state",
            ">for": _lasting("age_seconds"),
            "reason": reason,
        },
    )
    yield _view(
        _largest(
            rows["slurm_node_trouble"], "jobs_failed_quickly", "down_events", "completing_seconds"
        ),
        {
            "Nodes in trouble": "node",
            ">went down": "down_events",
            ">failed quickly": "jobs_failed_quickly",
            ">of jobs": "jobs_ended",
            ">completing": _lasting("completing_seconds"),
        },
    )


def queue(rows: Rows) -> Iterator[View]:
    yield _view(
        _largest((row for row in rows["slurm_pending"] if row["jobs"]), "jobs"),
        {
            "Why jobs wait": "reason",
            "cause": "cause",
            ">jobs": "jobs",
            ">CPUs": "cpus",
            ">GPUs": "gpus",
        },
    )
    factors: dict[str, list[float]] = defaultdict(list)
    for share in rows["slurm_fairshare"]:
        factors[share["user"]] += [share["fairshare"]] if "fairshare" in share else []

    def fair_share(row: Row) -> Cell:
        # A user has a factor for each association.
        own = factors[row["user"]]
        return "-".join(dict.fromkeys(f"{end(own):.2f}" for end in (min, max) if own)) or None

    yield _jobs(rows["slurm_user"], {"Users": "user"}, {">fair-share": fair_share})


def _jobs(
    rows: Iterable[Row], first: dict[str, str], more: dict[str, Callable[[Row], Cell]] | None = None
) -> View:
    active = (row for row in rows if row["jobs_running"] or row["jobs_pending"])
    held = {">CPUs": "cpus_running", ">GPUs": "gpus_running"}
    jobs = {">running": "jobs_running", ">pending": "jobs_pending"}
    return _view(
        _largest(active, "cpus_running", "jobs_pending"), {**first, **held, **jobs, **(more or {})}
    )


def owner(limit: Row) -> str:
    tags = ("account", "user", "partition", "qos")
    return ", ".join(f"{tag} {limit[tag]}" for tag in tags if limit.get(tag))


def spent(rows: Rows) -> list[Row]:
    """The allocations that are nearly used up. A limit on what runs at once is meant to be met."""
    over_time = (
        row for row in rows["slurm_limit"] if row["kind"] in ("tres_seconds", "wall_seconds")
    )
    return _largest(
        (row for row in over_time if row.get("used_ratio", 0) >= NEARLY_SPENT), "used_ratio"
    )


def _limits(rows: Rows, _: Snapshot) -> Iterator[View]:
    def amount(field: str) -> Callable[[Row], Cell]:
        def shown(row: Row) -> str:
            is_time, is_memory = row["kind"].endswith("seconds"), row["resource"] in ("mem", "vmem")
            number = row[field] / (3600 if is_time else 1) / (GIB if is_memory else 1)
            unit = " ".join(["GiB"] * is_memory + ["h"] * is_time)
            return f"{number:,.1f} {unit}" if unit else f"{number:,.0f}"

        return shown

    yield _view(
        _largest(rows["slurm_limit"], "used_ratio"),
        {
            "Limits": owner,
            "kind": "kind",
            "resource": "resource",
            ">used": amount("used"),
            ">limit": amount("limit"),
            ">share": _shown("used_ratio", ".0%"),
        },
    )


def _fairshare(rows: Rows, snapshot: Snapshot) -> Iterator[View]:
    """In the order of sshare's tree."""
    depths = {"": -1}
    cells: list[list[Cell]] = []
    for share in snapshot.shares or ():
        if share.user:
            name = canonical_user(share.user)
            if share.partition:
                name += f" ({share.partition})"
            depth = depths.get(share.account, 0) + 1
        else:
            name, depth = share.account, depths.get(share.parent, 0) + 1
            depths[name] = depth
        ratios = (share.norm_shares, share.norm_usage, share.fairshare)
        shown = (None if ratio is None else f"{ratio:.3f}" for ratio in ratios)
        cells.append([" " * depth + name, share.raw_shares, *shown])
    yield View(("Fair-share", ">shares", ">normalized", ">usage", ">factor"), cells)


def _scheduler(rows: Rows, _: Snapshot) -> Iterator[View]:
    (figures,) = rows["slurm_scheduler"] or [{}]
    shown = [[name, _number(value)] for name, value in figures.items() if name != "cluster"]
    yield View(("Scheduler", ">"), shown)
    times: dict[str, str | Callable[[Row], Cell]] = {
        ">calls": "calls_total",
        ">seconds": _shown("time_seconds_total", ",.3f"),
    }
    for title, measurement, tag in (
        ("RPCs", "slurm_rpc", "type"),
        ("Callers", "slurm_rpc_user", "user"),
    ):
        yield _view(_largest(rows[measurement], "time_seconds_total"), {title: tag, **times})


def _reservations(rows: Rows, snapshot: Snapshot) -> Iterator[View]:
    def when(field: str) -> Callable[[Row], Cell]:
        def shown(row: Row) -> Cell:
            ahead = row[field] - snapshot.time if field in row else None
            return ahead and (f"in {duration(ahead)}" if ahead > 0 else f"{duration(-ahead)} ago")

        return shown

    yield _view(
        rows["slurm_reservation"],
        {
            "Reservations": "reservation",
            ">start": when("start_timestamp_seconds"),
            ">end": when("end_timestamp_seconds"),
            ">nodes": "nodes",
            ">CPUs": "cpus",
            ">in use": "cpus_running",
        },
    )


def _nodes(rows: Rows, _: Snapshot) -> Iterator[View]:
    def held(resource: str, end: str = "", unit: int = 1) -> Callable[[Row], Cell]:
        parts = (f"{resource}_allocated{end}", f"{resource}_configured{end}")
        return lambda row: " of ".join(f"{row[part] / unit:,.0f}" for part in parts)

    yield _view(
        rows["slurm_node"],
        {
            "Nodes": "node",
            ">CPUs": held("cpus"),
            ">free": "cpus_free",
            ">GPUs": held("gpus"),
            ">GiB": held("memory", "_bytes", GIB),
            ">load": _shown("load", ".1f"),
        },
    )


def _usage(rows: Rows, _: Snapshot) -> Iterator[View]:
    yield _view(
        rows["slurm_usage_ledger"],
        {"Ledger synced": lambda row: f"{duration(row['age_seconds'])} ago"},
    )
    for tag in ("partition", "account", "user"):
        hours = {
            f">{name}-hours{when}": _shown(f"{name.lower()}_hours_{field}", ",.0f")
            for when, field in (("", "total"), (" yesterday", "yesterday"))
            for name in ("CPU", "GPU")
        }
        ranked = _largest(rows[f"slurm_{tag}_usage"], "cpu_hours_total")
        yield _view(ranked, {f"Usage by {tag}": tag, **hours})


def _job_details(_: Rows, snapshot: Snapshot) -> Iterator[View]:
    jobs = snapshot.job_details or ()
    cells: list[list[Cell]] = [
        [str(job.id), canonical_user(job.user), job.partition, job.state, job.cpus, job.name]
        for job in jobs
    ]
    yield View(("Jobs", "user", "partition", "state", ">CPUs", "name"), cells)


def _plain(measurement: str, columns: dict[str, str]) -> Callable[[Rows, Snapshot], list[View]]:
    return lambda rows, _: [_view(rows[measurement], {**columns})]


def _states(rows: Rows, _: Snapshot) -> Iterator[View]:
    some = (row for row in rows["slurm_node_state"] if row["nodes"])
    yield _view(_largest(some, "nodes"), {"Node states": "state", ">nodes": "nodes"})


def of_plugins(points: Iterable[Point]) -> Iterator[View]:
    found: dict[str, list[list[Cell]]] = defaultdict(list)
    for point in points:
        tags = " ".join(value for tag, value in point.tags.items() if tag != "cluster")
        for field, value in point.fields.items():
            found[point.measurement].append([tags, field, _number(value)])
    return (View((name, "field", ">value"), cells) for name, cells in found.items())


def _number(value: object) -> Cell:
    return (
        f"{value:,.4f}"
        if isinstance(value, float)
        else value
        if isinstance(value, int)
        else str(value)
    )


OF_SECTION: dict[str, Callable[[Rows, Snapshot], Iterable[View]]] = {
    "nodes": _states,
    "jobs": lambda rows, _: [_jobs(rows["slurm_account"], {"Accounts": "account"})],
    "fairshare": _fairshare,
    "scheduler": _scheduler,
    "licenses": _plain(
        "slurm_license",
        {"Licenses": "license", ">in use": "used", ">free": "free", ">total": "configured"},
    ),
    "reservations": _reservations,
    "daemons": _plain(
        "slurm_daemon", {"Daemons": "daemon", "role": "role", ">up": "up", ">active": "active"}
    ),
    "node_detail": _nodes,
    "local_node": _nodes,
    "limits": _limits,
    "usage": _usage,
    "job_details": _job_details,
    "ended_jobs": lambda _, snapshot: [
        View(("Ended jobs", ">jobs"), [*snapshot.health["ended_jobs"].ended_by_state.items()])
    ],
    "groups": lambda rows, _: [_jobs(rows["slurm_group"], {"Groups": "group"})],
    "ldap": lambda rows, _: [_jobs(rows["slurm_ldap"], {"LDAP": "value"})],
}
