"""The tables of slurmctld itself: its daemons, its scheduler, its licenses and reservations."""

from __future__ import annotations

from collections.abc import Iterator

from ...tables import Cell, Column, Screen, Table, duration, formatted, largest_first, table_of


def daemon_alerts(screen: Screen) -> Iterator[str]:
    """Yield a line for each daemon that is down, and if the primary controller is not in charge."""
    points = screen.values("slurm_daemon")
    for daemon in points:
        if not daemon["up"]:
            yield f"the {daemon['role']} {daemon['daemon']} is down"
        elif daemon.get("active") and daemon["role"] != "primary":
            yield f"the {daemon['role']} {daemon['daemon']} is in charge"
    are_active = [daemon["active"] for daemon in points if "active" in daemon]
    if are_active and not any(are_active):
        yield "no controller is in charge"


def daemons(screen: Screen) -> Iterator[Table]:
    columns = {"Daemons": "daemon", "role": "role", ">up": "up", ">active": "active"}
    yield table_of(screen.values("slurm_daemon"), columns)


def scheduler(screen: Screen) -> Iterator[Table]:
    """Yield sdiag's figures, and its RPCs by type and by user."""
    figures = screen.only_values("slurm_scheduler")
    rows = [(name, value) for name, value in figures.items() if name != "cluster"]
    yield Table(("Scheduler", ">"), rows)
    yield _rpcs(screen, "slurm_rpc", "RPCs", "type")
    yield _rpcs(screen, "slurm_rpc_user", "Callers", "user")


def _rpcs(screen: Screen, measurement: str, title: str, tag: str) -> Table:
    columns = {
        title: tag,
        ">calls": "calls_total",
        ">seconds": formatted("time_seconds_total", ",.3f"),
    }
    return table_of(largest_first(screen.values(measurement), "time_seconds_total"), columns)


def licenses(screen: Screen) -> Iterator[Table]:
    columns = {"Licenses": "license", ">in use": "used", ">free": "free", ">total": "configured"}
    yield table_of(screen.values("slurm_license"), columns)


def reservations(screen: Screen) -> Iterator[Table]:
    now = screen.snapshot.time
    columns: dict[str, Column] = {
        "Reservations": "reservation",
        ">start": lambda point: _from_now(point.get("start_timestamp_seconds"), now),
        ">end": lambda point: _from_now(point.get("end_timestamp_seconds"), now),
        ">nodes": "nodes",
        ">CPUs": "cpus",
        ">in use": "cpus_running",
    }
    yield table_of(screen.values("slurm_reservation"), columns)


def _from_now(time: int | None, now: int) -> Cell:
    if time is None:
        return None
    if time > now:
        return f"in {duration(time - now)}"
    return f"{duration(now - time)} ago"
