"""A collection on one screen, with whatever is wrong at the top. Each section gives its parts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...collection import Collection, Collector
from ...errors import CollectorError
from ...sections import SECTIONS, Hook, Section, function_of
from ...tables import BRIEF_ROWS, Cell, Screen, Table
from ..program import log
from .brief import Ranking, shortened
from .drawing import draw, printable


class Layout:
    """The sections that were `asked` for are shown in full, and the others in brief."""

    def __init__(
        self, collector: Collector, collection: Collection, asked: Sequence[str] = ()
    ) -> None:
        self._screen = Screen(collection.snapshot, collection.points(), asked)
        self._snapshot = collection.snapshot
        self._metrics = collector.metrics
        self._plugin_measurements = collector.plugin_measurements
        known = collector.known_sections
        self._read = [known[name] for name in known if self._snapshot.up(name)]
        self._asked = [known[name] for name in asked if self._snapshot.up(name)]
        self._max_rows = None if asked else BRIEF_ROWS
        self.has_failed = False
        """Whether a plugin could not give its tables."""

    def parts(self) -> Iterator[RenderableType]:
        """Yield the screen from top to bottom. This host's sections follow the cluster's."""
        yield Text(self._headline(), style="bold")
        for alert in self._alerts():
            yield Text(f"! {printable(alert)}", style="bold red")
        for section in self._read:
            yield from self._drawn(self._call(section, section.problems))
        yield from self._overviews("cluster")
        for section in self._asked:
            if section.tables:
                yield from self._asked_tables(section)
        yield from self._overviews("node")
        yield from self._points()

    def _headline(self) -> str:
        cluster = self._screen.only_values("slurm_cluster")
        figures = []
        if "nodes_configured" in cluster:
            figures.append(f"{cluster['nodes_configured']:,} nodes")
        if "jobs_running" in cluster:
            figures.append(
                f"{cluster['jobs_running']:,} jobs running, {cluster['jobs_pending']:,} pending"
                f" ({cluster['jobs_pending_eligible']:,} eligible)"
            )
        headline = f"Cluster {printable(self._snapshot.cluster)}"
        if figures:
            headline += f": {', '.join(figures)}"
        return headline

    def _alerts(self) -> Iterator[str]:
        for name, status in self._snapshot.health.items():
            if status.unsupported:
                if name in self._screen.asked:
                    yield f"{name} has no data here"
            elif status.error:
                yield f"{name} could not be read, and is missing below"
            elif status.partial:
                yield f"{name} is partial"
        for section in self._read:
            yield from self._call(section, section.alerts)

    def _overviews(self, scope: str) -> Iterator[RenderableType]:
        for section in self._read:
            if section.scope == scope:
                yield from self._drawn(self._call(section, section.overview))

    def _asked_tables(self, section: Section) -> list[RenderableType]:
        drawn = self._drawn(self._call(section, section.tables))
        return drawn or _nothing_to_show(section)

    def _points(self) -> Iterator[RenderableType]:
        """Yield the points of the sections that have no tables of their own."""
        measurements: set[str] = set()
        for section in self._read:
            if _has_tables(section):
                continue
            names = self._measurements_of(section)
            measurements |= names
            has_points = any(point.measurement in names for point in self._screen.points)
            if section in self._asked and not has_points:
                yield from _nothing_to_show(section)
        if any(name not in SECTIONS for name in self._screen.asked):
            measurements |= self._plugin_measurements_without_tables()
        yield from self._drawn(_point_tables(self._screen, measurements))

    def _measurements_of(self, section: Section) -> set[str]:
        metrics = [metric for metric in self._metrics if section.name in metric.sections]
        return {metric.measurement.name for metric in metrics}

    def _plugin_measurements_without_tables(self) -> set[str]:
        """Return what plugins measure, but for that which one of their own tables shows."""
        names = set(self._plugin_measurements)
        for section in self._read:
            if section.name not in SECTIONS and section.tables:
                names -= self._measurements_of(section)
        return names

    def _call(self, section: Section, hook: Hook | None) -> list[Any]:
        if hook is None:
            return []
        try:
            return list(function_of(hook)(self._screen))
        except CollectorError as error:
            log.error("the tables of %s failed: %s", section.name, error)
            self.has_failed = True
            return []

    def _drawn(self, parts: Iterable[Table | RenderableType]) -> list[RenderableType]:
        """Return the parts with a blank line before each table.

        A built-in section may also give what it has drawn itself, such as bars.
        """
        drawn: list[RenderableType] = []
        for part in parts:
            if not isinstance(part, Table):
                drawn.append(part)
            elif isinstance(part, Ranking) and part.rows and self._max_rows:
                drawn += ["", draw(shortened(part, self._max_rows), None)]
            elif part.rows:
                drawn += ["", draw(part, self._max_rows)]
        return drawn


def _has_tables(section: Section) -> bool:
    return bool(section.problems or section.overview or section.tables)


def _nothing_to_show(section: Section) -> list[RenderableType]:
    return ["", f"{section.name}: nothing to show"]


def _point_tables(screen: Screen, measurements: set[str]) -> list[Table]:
    """Return a table for each of these measurements, with a row for each value."""
    rows: dict[str, list[list[Cell]]] = defaultdict(list)
    for point in screen.points:
        if point.measurement not in measurements:
            continue
        tags = " ".join(value for tag, value in point.tags.items() if tag != "cluster")
        for field, value in point.fields.items():
            rows[point.measurement].append([tags, field, value])
    return [Table((name, "field", ">value"), rows[name]) for name in rows]
