"""The columns of `usage report` and `usage waste`, from the ledger's sums."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ...model.usage import HOUR, HOURS, OUTCOMES, TRES_HOURS, UNDETAILED, Amounts, hours, tres_hours
from ..ledger.queries import CENTS
from .render import Cell

OUTCOME_COLUMNS = tuple(f"jobs_{outcome}" for outcome in OUTCOMES)


class Known(NamedTuple):
    gpus: bool
    shards: bool
    cost: bool


class Columns(NamedTuple):
    noun: str
    names: tuple[str, ...]
    of: Callable[[Amounts, Known], list[Cell]]
    rank: str
    """What the top rows are chosen by, unless another column is named."""


def _usage(amounts: Amounts, known: Known) -> list[Cell]:
    held, get = hours(amounts, known.gpus), amounts.get
    started, is_detailed = get("jobs_started"), not get(UNDETAILED)
    others = tres_hours(amounts) if is_detailed else {}
    if not known.shards:
        others.pop("shard_hours", None)
    return [
        *map(held.get, HOURS),
        *(get(name, 0) for name in ("jobs_started", *OUTCOME_COLUMNS)),
        round(amounts["wait_seconds"] / started, 1) if started else None,
        _ratio(amounts, "cpu_used_seconds", "cpu_measured_seconds"),
        *map(others.get, TRES_HOURS),
        get(CENTS, 0) / 100 if is_detailed and known.cost else None,
    ]


def _waste(amounts: Amounts, known: Known) -> list[Cell]:
    held = {name: round(seconds / HOUR, 6) for name, seconds in amounts.items()}
    efficiency = _ratio(amounts, "cpu_used_seconds", "cpu_measured_seconds")
    unused = amounts["cpu_measured_seconds"] - amounts["cpu_used_seconds"]
    limits: list[Cell] = [
        held["limit_seconds"],
        held["limit_used_seconds"],
        _ratio(amounts, "limit_used_seconds", "limit_seconds"),
    ]
    return [
        held["cpu_seconds"],
        held["cpu_measured_seconds"],
        None if efficiency is None else round(unused / HOUR, 6),
        efficiency,
        *(None if amounts[UNDETAILED] else cell for cell in limits),
        amounts["jobs_timed_out"],
    ]


def _ratio(amounts: Amounts, part: str, whole: str) -> float | None:
    used, held = amounts.get(part, 0), amounts.get(whole)
    # A day that has only totals may hold the CPU time of a broken counter.
    return round(used / held, 4) if held and used <= held else None


USAGE = Columns(
    "Usage",
    (
        *(*HOURS, "jobs_started", *OUTCOME_COLUMNS, "wait_mean_seconds", "cpu_efficiency"),
        *(*TRES_HOURS, "cost"),
    ),
    _usage,
    "cpu_hours",
)
WASTE = Columns(
    "Waste",
    (
        *("cpu_hours", "cpu_hours_measured", "cpu_hours_unused", "cpu_efficiency"),
        *("time_limit_hours", "run_time_hours", "time_limit_used_ratio", "jobs_timed_out"),
    ),
    _waste,
    "cpu_hours_unused",
)
