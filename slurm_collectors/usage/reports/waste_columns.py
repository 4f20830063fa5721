"""The columns of `usage waste`. What was not measured is blank, and never counts as unused."""

from __future__ import annotations

from collections.abc import Sequence

from ...model.usage import HOUR, MIB_PER_GIB, UNDETAILED, Amounts
from ..ledger.queries import CENTS
from .columns import Columns, Figure, Known, ratio_of
from .render import Cell
from .unused_cost import COST_MEASURED, COST_UNUSED, PAYS_BY_BILLING

CPU_COLUMNS = ("cpu_hours", "cpu_hours_measured", "cpu_hours_unused", "cpu_efficiency")
LIMIT_COLUMNS = ("time_limit_hours", "run_time_hours", "time_limit_used_ratio", "jobs_timed_out")
GPU_COLUMNS = ("gpu_hours", "gpu_hours_measured", "gpu_hours_unused", "gpu_efficiency")
MEMORY_COLUMNS = ("memory_gib_hours", "memory_gib_hours_measured", "memory_gib_hours_unused")
COST_COLUMNS = ("cost", "cost_measured", "cost_unused")

_GIB_HOUR = MIB_PER_GIB * HOUR


def _hours(measure: str, per_hour: int = HOUR) -> Figure:
    return lambda amounts, known: round(amounts[measure] / per_hour, 6)


def _ratio(used: str, held: str) -> Figure:
    return lambda amounts, known: ratio_of(amounts, used, held)


def _unused_hours(used: str, measured: str, per_hour: int = HOUR) -> Figure:
    def figure(amounts: Amounts, known: Known) -> Cell:
        if ratio_of(amounts, used, measured) is None:
            return None
        return round((amounts[measured] - amounts[used]) / per_hour, 6)

    return figure


def _if_detailed(figure: Figure) -> Figure:
    """Return the figure, but blank for usage that was read in the ledger's format 1."""
    return lambda amounts, known: None if amounts.get(UNDETAILED) else figure(amounts, known)


def _gpu_hours(amounts: Amounts, known: Known) -> Cell:
    return round(amounts["gpu_seconds"] / HOUR, 6) if known.gpus else None


def _cost(amounts: Amounts, known: Known) -> Cell:
    return amounts.get(CENTS, 0) / 100 if known.cost else None


def _cost_measured(amounts: Amounts, known: Known) -> Cell:
    if not known.cost or amounts.get(PAYS_BY_BILLING):
        return None
    return _in_money(amounts.get(COST_MEASURED, 0))


def _cost_unused(amounts: Amounts, known: Known) -> Cell:
    if not known.cost or amounts.get(PAYS_BY_BILLING):
        return None
    # If nothing that has a price was measured, 0 would pass for no waste.
    if not round(amounts.get(COST_MEASURED, 0), 9):
        return None
    return _in_money(amounts[COST_UNUSED])


def _in_money(amount: float) -> float:
    # A sum of floats may be a hair below 0.
    return max(0.0, round(amount, 2))


_FIGURES: dict[str, Figure] = {
    "cpu_hours": _hours("cpu_seconds"),
    "cpu_hours_measured": _hours("cpu_measured_seconds"),
    "cpu_hours_unused": _unused_hours("cpu_used_seconds", "cpu_measured_seconds"),
    "cpu_efficiency": _ratio("cpu_used_seconds", "cpu_measured_seconds"),
    "time_limit_hours": _if_detailed(_hours("limit_seconds")),
    "run_time_hours": _if_detailed(_hours("limit_used_seconds")),
    "time_limit_used_ratio": _if_detailed(_ratio("limit_used_seconds", "limit_seconds")),
    "jobs_timed_out": lambda amounts, known: amounts["jobs_timed_out"],
    "gpu_hours": _gpu_hours,
    "gpu_hours_measured": _hours("gpu_measured_seconds"),
    "gpu_hours_unused": _unused_hours("gpu_used_seconds", "gpu_measured_seconds"),
    "gpu_efficiency": _ratio("gpu_used_seconds", "gpu_measured_seconds"),
    "memory_gib_hours": _if_detailed(_hours("memory_mib_seconds", _GIB_HOUR)),
    "memory_gib_hours_measured": _hours("memory_measured_mib_seconds", _GIB_HOUR),
    "memory_gib_hours_unused": _unused_hours(
        "memory_used_mib_seconds", "memory_measured_mib_seconds", _GIB_HOUR
    ),
    "cost": _if_detailed(_cost),
    "cost_measured": _if_detailed(_cost_measured),
    "cost_unused": _if_detailed(_cost_unused),
}


def _columns(names: Sequence[str]) -> Columns:
    def cells(amounts: Amounts, known: Known) -> list[Cell]:
        return [_FIGURES[name](amounts, known) for name in names]

    return Columns("Waste", tuple(names), cells, "cpu_hours_unused", single_figures=_FIGURES)


WASTE = _columns((*CPU_COLUMNS, *LIMIT_COLUMNS, *GPU_COLUMNS, *MEMORY_COLUMNS, *COST_COLUMNS))
JOB_WASTE = _columns((*CPU_COLUMNS, *GPU_COLUMNS, *MEMORY_COLUMNS, "cost_measured", "cost_unused"))
