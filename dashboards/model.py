"""The words in which the dashboard is described. None of them belongs to one store."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from slurm_collectors import schemas
from slurm_collectors.points import Measurement

# Grafana's variables, by the tag whose value each one chooses.
VARIABLES = {"cluster": "cluster", "partition": "partition", "type": "gpu_type"}
# The interval of every sample config. With a finer step, most steps would be gaps.
INTERVAL = "1m"
_DECLARED = {each.measurement.name: each.measurement for each in schemas.load("native").metrics}


@dataclass(frozen=True)
class Query:
    """One field of one measurement, as a series for each value of the tags in `by`."""

    measurement: str
    """Without the prefix."""
    field: str
    legend: str = ""
    """The name of the one series, or what follows the values of `by`."""
    by: tuple[str, ...] = ()
    chosen: tuple[str, ...] = ()
    """Tags that a variable fixes, as one always does for `cluster`."""
    factor: int = 1
    summed: tuple[str, ...] = ()
    """Tags over which the series are added up."""

    def __post_init__(self) -> None:
        declared = self._declared
        if unknown := {self.field, *self._tags} - {*declared.fields, *declared.tags}:
            raise ValueError(f"{declared.name} has no {', '.join(sorted(unknown))}")

    @property
    def _tags(self) -> tuple[str, ...]:
        return self.by + self.chosen + self.summed

    @property
    def _declared(self) -> Measurement:
        return _DECLARED[f"slurm_{self.measurement}"]

    @property
    def is_rate(self) -> bool:
        """A counter is drawn as its rise per second, times `factor`."""
        return self._declared.fields[self.field].is_counter

    @property
    def path_tags(self) -> list[str]:
        """The tags that its series have, in the order of a Graphite path."""
        return [tag for tag in self._declared.tags if tag in self._tags]

    @property
    def absent_tags(self) -> list[str]:
        """Series that have one of these are left out."""
        return [tag for tag in self._declared.tags if tag not in self._tags]


@dataclass(frozen=True)
class Panel:
    """A `number` is one value, and a `table` has the newest value of each series."""

    kind: Literal["lines", "stacked", "number", "table"]
    title: str
    help: str
    queries: list[Query]
    unit: str = "none"
    width: int = 8
    """Of 24."""
    window: str | None = None
    """How far back it looks, if not over the dashboard's range."""


@dataclass(frozen=True)
class Row:
    title: str
    panels: list[Panel]


@dataclass(frozen=True)
class Variable:
    """Offers the values of `tag` in the series of a field."""

    label: str
    tag: str
    measurement: str
    field: str
    but: str = ""
    """A value whose series lack `field`, and which is not to be offered."""
