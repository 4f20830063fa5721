"""The columns of `usage report`, from the ledger's sums."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable, NamedTuple

from ...model.usage import HOUR, OUTCOMES, UNDETAILED, Amounts, hours, lacks_nodes, tres_hours
from ..ledger.queries import CENTS
from .render import Cell

OUTCOME_COLUMNS = tuple(f"jobs_{outcome}" for outcome in OUTCOMES)
USERS_ACTIVE = "users_active"
"""A column, and the name of its count among a row's amounts. It is not a sum."""


class Known(NamedTuple):
    """Which figures are known for all of a period's days. The others are blank."""

    gpus: bool
    shards: bool
    cost: bool


Figure = Callable[[Amounts, Known], Cell]
"""Returns one cell of a row."""


class Columns(NamedTuple):
    """The figures of one report."""

    title: str
    names: tuple[str, ...]
    cells: Callable[[Amounts, Known], list[Cell]]
    """Returns a row's figures, in the order of `names`."""
    default_sort: str
    """What the top rows are chosen by, unless another column is named."""
    single_figures: Mapping[str, Figure] = {}
    """Ways to one figure that are faster than `cells`."""

    def figure(self, name: str) -> Figure:
        if name in self.single_figures:
            return self.single_figures[name]
        place = self.names.index(name)
        return lambda amounts, known: self.cells(amounts, known)[place]


def _usage_cells(amounts: Amounts, known: Known) -> list[Cell]:
    held = hours(amounts, known.gpus)
    jobs_started = amounts.get("jobs_started", 0)
    mean_wait = round(amounts["wait_seconds"] / jobs_started, 1) if jobs_started else None
    other_tres = {}
    cost = None
    node_hours = None
    if not amounts.get(UNDETAILED):
        if not lacks_nodes(amounts):
            node_hours = round(amounts.get("node_seconds", 0) / HOUR, 6)
        other_tres = tres_hours(amounts)
        if known.cost:
            cost = amounts.get(CENTS, 0) / 100
    return [
        held.get("cpu_hours"),
        held.get("gpu_hours"),
        held.get("gpu_weighted_hours"),
        jobs_started,
        *[amounts.get(name, 0) for name in OUTCOME_COLUMNS],
        mean_wait,
        ratio_of(amounts, "cpu_used_seconds", "cpu_measured_seconds"),
        other_tres.get("billing_hours"),
        other_tres.get("memory_gib_hours"),
        other_tres.get("shard_hours") if known.shards else None,
        cost,
        node_hours,
        amounts.get(USERS_ACTIVE),
    ]


USAGE = Columns(
    title="Usage",
    names=(
        "cpu_hours",
        "gpu_hours",
        "gpu_weighted_hours",
        "jobs_started",
        *OUTCOME_COLUMNS,
        "wait_mean_seconds",
        "cpu_efficiency",
        "billing_hours",
        "memory_gib_hours",
        "shard_hours",
        "cost",
        "node_hours",
        USERS_ACTIVE,
    ),
    cells=_usage_cells,
    default_sort="cpu_hours",
)


def ratio_of(amounts: Amounts, used_measure: str, held_measure: str) -> float | None:
    """Return one measure as a share of another, or None if there is no believable one."""
    used = amounts.get(used_measure, 0)
    held = amounts.get(held_measure)
    # A day that has only totals may hold the CPU time of a broken counter.
    if not held or used > held:
        return None
    return round(used / held, 4)
