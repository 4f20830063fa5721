"""The tables of accounting: the fair-share tree, group limits, and the usage ledger."""

from __future__ import annotations

from collections.abc import Iterator

from ...tables import (
    BRIEF_ROWS,
    GIB,
    Column,
    Screen,
    Table,
    Values,
    duration,
    formatted,
    largest_first,
    table_of,
)

NEARLY_SPENT = 0.9
# These are used up over time. A limit on what runs at once is meant to be met.
_LIMITS_ON_TIME = ("tres_seconds", "wall_seconds")


def share_tree(screen: Screen) -> Iterator[object]:
    from . import shares

    return shares.share_tree(screen)


def nearly_spent(screen: Screen) -> Iterator[str]:
    """Yield a line for each allocation that is nearly used up, unless the table shows them all."""
    if "limits" in screen.asked:
        return
    spent = [
        limit
        for limit in screen.values("slurm_limit")
        if limit["kind"] in _LIMITS_ON_TIME and limit.get("used_ratio", 0) >= NEARLY_SPENT
    ]
    for limit in largest_first(spent, "used_ratio")[:BRIEF_ROWS]:
        resource = "wall" if limit["kind"] == "wall_seconds" else limit["resource"]
        yield f"{_owner(limit)} has spent {limit['used_ratio']:.0%} of its {resource} time"


def limits(screen: Screen) -> Iterator[Table]:
    columns: dict[str, Column] = {
        "Limits": _owner,
        "kind": "kind",
        "resource": "resource",
        ">used": lambda limit: _amount(limit, "used"),
        ">limit": lambda limit: _amount(limit, "limit"),
        ">share": formatted("used_ratio", ".0%"),
    }
    yield table_of(largest_first(screen.values("slurm_limit"), "used_ratio"), columns)


def _owner(limit: Values) -> str:
    """Return whose limit this is, such as `account physics, user ann`."""
    tags = ("account", "user", "partition", "qos")
    return ", ".join(f"{tag} {limit[tag]}" for tag in tags if limit.get(tag))


def _amount(limit: Values, field: str) -> str:
    """Return a limit's figure, with memory in GiB and time in hours."""
    number = limit[field]
    units = []
    if limit["resource"] in ("mem", "vmem"):
        number /= GIB
        units.append("GiB")
    if limit["kind"].endswith("seconds"):
        number /= 3600
        units.append("h")
    if units:
        return f"{number:,.1f} {' '.join(units)}"
    return f"{number:,.0f}"


def usage(screen: Screen) -> Iterator[Table]:
    """Yield the ledger's age, and its hours by partition, account and user."""
    ledgers = screen.values("slurm_usage_ledger")
    ages = [[f"{duration(ledger['age_seconds'])} ago"] for ledger in ledgers]
    yield Table(["Ledger synced"], ages)
    for tag in ("partition", "account", "user"):
        columns = {
            f"Usage by {tag}": tag,
            ">CPU-hours": formatted("cpu_hours_total", ",.0f"),
            ">GPU-hours": formatted("gpu_hours_total", ",.0f"),
            ">CPU-hours yesterday": formatted("cpu_hours_yesterday", ",.0f"),
            ">GPU-hours yesterday": formatted("gpu_hours_yesterday", ",.0f"),
        }
        points = screen.values(f"slurm_{tag}_usage")
        yield table_of(largest_first(points, "cpu_hours_total"), columns)
