"""The words in which the dashboard is described. None of them belongs to one store."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from slurm_collectors import schemas
from slurm_collectors.points import Measurement

# Grafana's variables, by the tag whose value each one chooses.
VARIABLES = {
    "cluster": "cluster",
    "partition": "partition",
    "type": "gpu_type",
    "account": "account",
    "user": "user",
}
# These variables take several values, or All. Each narrows the queries that have its tag in `by`.
FILTERS = ("account", "user")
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
    unnamed: tuple[str, ...] = ()
    """Tags that follow from those in `by`, as an account's parent does. No legend names them."""
    unfiltered: tuple[str, ...] = ()
    """Tags in `by` that their variable is not to narrow."""

    def __post_init__(self) -> None:
        declared = self._declared
        used_names = {self.field, *self._tags}
        unknown = used_names - {*declared.fields, *declared.tags}
        if unknown:
            raise ValueError(f"{declared.name} has no {', '.join(sorted(unknown))}")

    @property
    def _tags(self) -> tuple[str, ...]:
        return self.by + self.chosen + self.summed + self.unnamed

    @property
    def _declared(self) -> Measurement:
        return _MEASUREMENTS[f"slurm_{self.measurement}"]

    @property
    def is_rate(self) -> bool:
        """Whether the field is a counter, which is drawn as its rate per second."""
        return self._declared.fields[self.field].is_counter

    @property
    def filtered_tags(self) -> list[str]:
        """The tags whose values must be among those chosen in their variables."""
        return [tag for tag in self.by if tag in FILTERS and tag not in self.unfiltered]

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
    text_field: str = ""
    """A text field that a table shows in a column of its own, where the store keeps text."""
    smallest_first: bool = False
    """Whether a table starts with its smallest value."""
    max_points: int | None = None
    """The most points in each series of a graph. By default Grafana goes by the panel's width."""
    line_at: float | None = None
    """The value at which a graph has a line across it."""


@dataclass(frozen=True)
class Row:
    """A titled group of panels."""

    title: str
    panels: list[Panel]


@dataclass(frozen=True)
class Variable:
    """A drop-down list, which offers the values of `tag` in the series of some fields."""

    label: str
    tag: str
    fields: dict[str, str]
    """A field of each measurement that has `tag`."""
    excluded: str = ""
    """A value whose series lack the field, and which is not to be offered."""

    @property
    def fields_led_by_tag(self) -> dict[str, str]:
        """Those of `fields` whose series have no tag before `tag`, other than `cluster`."""
        if self.tag == "cluster":
            return self.fields
        return {
            measurement: field
            for measurement, field in self.fields.items()
            if _MEASUREMENTS[f"slurm_{measurement}"].tags[0] == self.tag
        }
