"""Runs a site's plugins so that a fault costs only that plugin's own values."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Callable

from .. import schemas
from ..config import Config
from ..config.keys import DEFAULT_SECTIONS
from ..errors import CollectorError, SourceError
from ..metrics.declare import Metric, declared_in
from ..metrics.health import OUTPUT
from ..metrics.view import View
from ..model.snapshot import Dataset, ReadResult, SectionStatus
from ..plugin import SiteSection
from ..points import Point
from ..sections import SECTIONS, Section, function_of
from ..sources.readers import GRACE, Context, Threads
from ..state.cache import StateCache
from .plugin_checks import check_paths, check_status, checked, claim_names
from .plugin_hooks import copy_of, with_guarded_hooks
from .plugin_loading import find_plugins, guarded, import_plugin
from .series import points_of

if TYPE_CHECKING:
    from .collector import SizeLimit

# In a replay, the cluster tag of the values that a plugin did not take from the recording.
LIVE_CLUSTER = "_live"
NOT_RECORDED = (
    "a recording does not hold this plugin's section, so what was read on this host just now"
    f" has the tag cluster={LIVE_CLUSTER}"
)

log = logging.getLogger(__name__)


class _Plugin:
    """One file, module or entry point."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error = ""
        """Why it could not be loaded."""
        self.sections: list[str] = []
        self.metrics: list[Metric] = []


class Plugins:
    """All plugins of one config."""

    def __init__(self, config: Config, installed: Mapping[str, str], is_replay: bool) -> None:
        """Import every plugin, side by side, for at most half of `timeout`."""
        if config.plugins and "native" not in config.schemas:
            log.warning("plugins have no values without the schema native")
        self.sections: dict[str, Section] = {}
        self.metrics: list[Metric] = []
        self._is_replay = is_replay
        self._timeout = config.timeout
        self._threads = Threads()
        self._plugins: list[_Plugin] = []
        self._declared: list[object] = []
        self._taken = _built_in_names(config)
        self._load(find_plugins(config, installed), config.timeout / 2)
        self.has_failed = any(plugin.error for plugin in self._plugins)
        self.default_sections = [name for name, row in self.sections.items() if row.default_for]
        if self.has_failed:
            # A section that a broken plugin would have declared fails, and does not stop the rest.
            for name in config.sections or ():
                if name not in SECTIONS and name != DEFAULT_SECTIONS:
                    self.sections.setdefault(name, Section(name, "", reader=_undeclared))

    def _load(self, targets: dict[str, str], seconds: float) -> None:
        imports = {name: partial(import_plugin, name, target) for name, target in targets.items()}
        wait = Threads().start(imports, time.monotonic() + seconds - GRACE / 2)
        results = wait()
        for name, target in targets.items():
            plugin = _Plugin(name)
            result = results.of(Dataset[ModuleType](name))
            try:
                if result.records is None:
                    raise SourceError(result.status.error)
                guarded(self._adopt, plugin, result.records, set(targets) - {name})
            except CollectorError as error:
                plugin.error = f"the plugin {target} could not be loaded: {error}"
            self._plugins.append(plugin)

    def _adopt(self, plugin: _Plugin, module: ModuleType, other_plugins: set[str]) -> None:
        """Take on a module's sections and metrics, but none that it imported from another."""
        declared = [value for value in vars(module).values() if isinstance(value, SiteSection)]
        entries = [section.entry for section in declared if section.entry not in self._declared]
        metrics = [metric for metric in declared_in(module) if metric not in self._declared]
        if not entries and not metrics:
            raise SourceError("it declares no metric and no section")
        # These are copies, so that a plugin which is refused leaves nothing behind.
        sections = dict(self.sections)
        taken = set(self._taken)
        for entry in entries:
            if entry.name in sections or entry.name in other_plugins:
                raise SourceError(f"the name of its section {entry.name} is taken")
            guarded_entry = with_guarded_hooks(entry, self._timeout)
            sections[entry.name] = guarded_entry._replace(reader=partial(self._read, entry))
        plugin.metrics = [checked(metric, {**SECTIONS, **sections}, taken) for metric in metrics]
        plugin.sections = [entry.name for entry in entries]
        self.sections = sections
        self._taken = taken
        self.metrics += plugin.metrics
        self._declared += (*entries, *metrics)

    def _read(self, section: Section, context: Context) -> object:
        """Run a plugin's reader, and check the status that it leaves."""
        assert section.reader
        own_context = context._replace(snapshot=copy_of(context.snapshot))
        records = guarded(function_of(section.reader), own_context)
        guarded(check_status, context.status)
        if self._is_replay and not section.is_recorded and not context.status.error:
            context.status.partial = context.status.partial or NOT_RECORDED
        return records

    def points(
        self,
        view: View,
        cache: StateCache,
        timestamp: int,
        deadline: float,
        is_local: bool,
        fit: Callable[[dict[str, list[Point]]], dict[str, str]],
    ) -> list[Point]:
        """Compute the plugins' points, and give a status to each plugin that had work to do.

        `is_local` is a host outside `run_on`. `fit` is given each plugin's points, and returns the
        cause for each plugin whose points must be left out.
        """
        health = view.snapshot.health
        cache = cache.until(deadline + GRACE)
        work = {}
        for plugin in self._plugins:
            due = [metric for metric in plugin.metrics if _is_due(metric, health, is_local)]
            if due:
                work[plugin.name] = partial(self._compute, due, view, cache, timestamp, deadline)
        wait = self._threads.start(work, deadline)
        results = wait()
        computed = {name: results.of(Dataset[list[Point]](name)).records or [] for name in work}
        for name, cause in fit(computed).items():
            results[name] = ReadResult(SectionStatus(cause))
        points: list[Point] = []
        for plugin in self._plugins:
            result = results.of(Dataset[list[Point]](plugin.name))
            points += result.records or ()
            if plugin.error or plugin.name in work or health.keys() & plugin.sections:
                health[plugin.name] = _status(plugin, result, health, is_local)
        return points

    def _compute(
        self,
        metrics: list[Metric],
        shared: View,
        cache: StateCache,
        timestamp: int,
        deadline: float,
        status: SectionStatus,
    ) -> list[Point]:
        """Return one plugin's points. It has a view of its own, to sort or empty as it likes."""
        view = View(copy_of(shared.snapshot), shared.config)
        view.folded = shared.folded
        points: list[Point] = []
        for metric in metrics:
            computed = guarded(points_of, metric, view, cache, timestamp, deadline)
            guarded(check_paths, computed)
            if self._is_replay and computed and self._is_read_live(metric):
                status.partial = NOT_RECORDED
                for point in computed:
                    if "cluster" in point.tags:
                        point.tags["cluster"] = LIVE_CLUSTER
            points += computed
        status.rows = len(points)
        return points

    def _is_read_live(self, metric: Metric) -> bool:
        """Return whether a metric may have values that do not come from the recording."""
        if not metric.sections:
            return True
        of_plugins = [self.sections[name] for name in metric.sections if name not in SECTIONS]
        return not all(section.is_recorded for section in of_plugins)


def _built_in_names(config: Config) -> set[str]:
    """Return the names of all schemas' metrics, which no plugin may take."""
    taken: set[str] = set()
    claim_names(OUTPUT, taken)
    for name in schemas.NAMES:
        for metric in schemas.load(name, breakdowns=config.breakdowns).metrics:
            claim_names(metric.measurement, taken)
    return taken


def too_large(
    by_plugin: dict[str, list[Point]], built_in: list[Point], cluster: str, limit: SizeLimit
) -> dict[str, str]:
    """Return the cause for each plugin that must go, largest first, so that the rest fit."""
    kept = {name: points for name, points in by_plugin.items() if points}
    causes = {}
    while kept:
        together = list(built_in)
        for points in kept.values():
            together += points
        if limit.size_of(together, cluster) <= limit.max_bytes:
            break
        largest = max(kept, key=lambda name: _rough_size(kept[name]))
        values = sum(len(point.fields) for point in kept.pop(largest))
        causes[largest] = (
            f"its {values:,} values do not fit into {limit.name};"
            " give fewer rows, or leave fields out with exclude"
        )
    return causes


def _rough_size(points: list[Point]) -> int:
    """Return about how many characters the points take, where each value has a line of its own."""
    size = 0
    for point in points:
        name = len(point.measurement) + sum(map(len, point.tags.values()))
        size += name * len(point.fields) + sum(map(len, point.fields))
    return size


def _is_due(metric: Metric, health: dict[str, SectionStatus], is_local: bool) -> bool:
    """Return whether this host computes the metric. One with no section is the cluster's."""
    if metric.sections:
        return any(name in health for name in metric.sections)
    return not is_local


def _status(
    plugin: _Plugin,
    result: ReadResult[list[Point]],
    health: dict[str, SectionStatus],
    is_local: bool,
) -> SectionStatus:
    """Return a plugin's status. It shares its health point with a section of the same name."""
    sections = {name: health[name] for name in plugin.sections if name in health}
    status = sections.get(plugin.name) or SectionStatus(rows=result.status.rows, is_local=is_local)
    status.duration += result.status.duration
    error = plugin.error or result.status.error
    if error:
        return SectionStatus(error, duration=status.duration, is_local=status.is_local)
    if status.error:
        return status
    status.partial = status.partial or result.status.partial
    for name, of_section in sections.items():
        if of_section.error and not of_section.unsupported:
            status.error = f"its section {name} failed"
            status.partial = "its other values arrive" if result.records else ""
            break
    return status


def _undeclared(context: Context) -> None:
    raise SourceError("no plugin that could be loaded declares it")
