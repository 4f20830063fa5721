"""The tables of accounting: the fair-share tree and the usage ledger."""

from __future__ import annotations

from collections.abc import Iterator

from ...tables import (
    Screen,
    Table,
    duration,
    formatted,
    largest_first,
    table_of,
)


def share_tree(screen: Screen) -> Iterator[object]:
    from . import shares

    return shares.share_tree(screen)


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
