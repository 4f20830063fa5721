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
_MEASUREMENTS = {
    metric.measurement.name: metric.measurement for metric in schemas.load("native").metrics
}


@dataclass(frozen=True)
class Query:
    """One field of one measurement, as a series for each value of the tags in `by`."""

    measurement: str
    """Without the prefix."""
    field: str
    legend: str = ""
    """The name of the one series, or what follows the values of `by`."""
    by: tuple[str, ...] = ()
    """Tags with a series for each of their values."""
    chosen: tuple[str, ...] = ()
    """Tags that a variable fixes, as one always does for `cluster`."""
    factor: int = 1
    """What the values are multiplied by, such as 60 for a rate per minute."""
    summed: tuple[str, ...] = ()
    """Tags over which the series are added up."""

    def __post_init__(self) -> None:
        declared = self._declared
        used_names = {self.field, *self._tags}
        unknown = used_names - {*declared.fields, *declared.tags}
        if unknown:
            raise ValueError(f"{declared.name} has no {', '.join(sorted(unknown))}")

    @property
    def _tags(self) -> tuple[str, ...]:
        return self.by + self.chosen + self.summed

    @property
    def _declared(self) -> Measurement:
        return _MEASUREMENTS[f"slurm_{self.measurement}"]

    @property
    def is_rate(self) -> bool:
        """Whether the field is a counter, which is drawn as its rate per second."""
        return self._declared.fields[self.field].is_counter

    @property
    def path_tags(self) -> list[str]:
        """The tags that its series have, in the order of a Graphite path."""
        return [tag for tag in self._declared.tags if tag in self._tags]

    @property
    def absent_tags(self) -> list[str]:
        """The measurement's other tags. Series that have one of them are left out."""
        return [tag for tag in self._declared.tags if tag not in self._tags]


@dataclass(frozen=True)
class Panel:
    """One panel. A `number` is one value, and a `table` has the newest value of each series."""

    kind: Literal["lines", "stacked", "number", "table"]
    title: str
    help: str
    queries: list[Query]
    unit: str = "none"
    width: int = 8
    """In columns, of which the dashboard has 24."""
    window: str | None = None
    """How far back it looks, if not over the dashboard's range."""


@dataclass(frozen=True)
class Row:
    """A titled group of panels."""

    title: str
    panels: list[Panel]


@dataclass(frozen=True)
class Variable:
    """A drop-down list, which offers the values of `tag` in the series of a field."""

    label: str
    tag: str
    measurement: str
    field: str
    excluded: str = ""
    """A value whose series lack `field`, and which is not to be offered."""
