"""Loads a site's plugins, and computes their metrics so that a fault costs only its own values."""

from __future__ import annotations

import importlib.util
import logging
import os
import sys
import time
import traceback
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Callable, TypeVar

from .. import schemas
from ..config import Config
from ..errors import CollectorError, SourceError
from ..metrics.declare import Metric, declared_in
from ..metrics.health import OUTPUT
from ..metrics.view import View
from ..model.snapshot import Dataset, ReadResult, SectionStatus
from ..plugin import SiteSection
from ..points import Point
from ..sections import SECTIONS, Section
from ..sources.readers import GRACE, Context, Threads
from ..state.cache import StateCache
from .plugin_checks import checked, claim_names
from .series import points_of

T = TypeVar("T")
_CORE = str(Path(__file__).parent.parent) + os.sep

log = logging.getLogger(__name__)


class _Plugin:
    def __init__(self, name: str) -> None:
        self.name, self.error = name, ""
        self.sections: list[str] = []
        self.metrics: list[Metric] = []


class Plugins:
    def __init__(self, config: Config, installed: Mapping[str, str]) -> None:
        """Waits half of `timeout` for the imports, which leaves the rest for the collection."""
        if config.plugins and "native" not in config.schemas:
            log.warning("plugins have no values without the schema native")
        self.sections: dict[str, Section] = {}
        self.metrics: list[Metric] = []
        self._threads, self._plugins = Threads(), []
        self._declared: list[object] = []
        self._taken: set[str] = set()
        built_in = (each for name in schemas.NAMES for each in schemas.load(name).metrics)
        for measurement in (OUTPUT, *(each.measurement for each in built_in)):
            claim_names(measurement, self._taken)
        targets = _targets(config, installed)
        imports = {name: partial(_import, name, target) for name, target in targets.items()}
        results = Threads().start(imports, time.monotonic() + config.timeout / 2 - GRACE / 2)()
        for name in targets:
            plugin, result = _Plugin(name), results.of(Dataset[ModuleType](name))
            try:
                if result.records is None:
                    raise SourceError(result.status.error)
                self._adopt(plugin, result.records, set(targets) - {name})
            except CollectorError as error:
                plugin.error = f"the plugin {targets[name]} could not be loaded: {error}"
            self._plugins.append(plugin)
        self.has_failed = any(plugin.error for plugin in self._plugins)
        self.default_sections = [each.name for each in self.sections.values() if each.default_for]
        # A section that a broken plugin would have declared fails, and does not stop the rest.
        for name in (config.sections or ()) if self.has_failed else ():
            if name not in SECTIONS:
                self.sections.setdefault(name, Section(name, "", reader=_undeclared))

    def _adopt(self, plugin: _Plugin, module: ModuleType, others: set[str]) -> None:
        """Leaves out what the module has merely imported from an earlier plugin."""
        found = [each for each in vars(module).values() if isinstance(each, SiteSection)]
        entries = [each.entry for each in found if each.entry not in self._declared]
        metrics = [each for each in declared_in(module) if each not in self._declared]
        if not entries and not metrics:
            raise SourceError("it declares no metric and no section")
        sections, taken = dict(self.sections), set(self._taken)
        for entry in entries:
            if entry.name in sections or entry.name in others:
                raise SourceError(f"the name of its section {entry.name} is taken")
            assert callable(entry.reader)
            sections[entry.name] = entry._replace(reader=partial(_guarded, entry.reader))
        own = [_guarded(checked, each, {**SECTIONS, **sections}, taken) for each in metrics]
        plugin.sections, plugin.metrics = [entry.name for entry in entries], own
        self.sections, self._taken = sections, taken
        self.metrics += own
        self._declared += (*entries, *metrics)

    def points(
        self, view: View, cache: StateCache, timestamp: int, deadline: float, is_local: bool
    ) -> list[Point]:
        """Gives a status to each plugin that had work to do. `is_local` is outside `run_on`."""
        health, cache = view.snapshot.health, cache.until(deadline + GRACE)

        def is_due(metric: Metric) -> bool:
            return any(name in health for name in metric.sections) or not (
                metric.sections or is_local
            )

        def compute(metrics: list[Metric], status: SectionStatus) -> list[Point]:
            each = (_guarded(points_of, m, view, cache, timestamp, deadline) for m in metrics)
            points = [point for some in each for point in some]
            status.rows = len(points)
            return points

        due = {plugin.name: list(filter(is_due, plugin.metrics)) for plugin in self._plugins}
        work = {name: partial(compute, metrics) for name, metrics in due.items() if metrics}
        results = self._threads.start(work, deadline)()
        points: list[Point] = []
        for plugin in self._plugins:
            result = results.of(Dataset[list[Point]](plugin.name))
            points += result.records or ()
            if plugin.error or due[plugin.name] or health.keys() & plugin.sections:
                health[plugin.name] = _status(plugin, result, health, is_local)
        return points


def _status(
    plugin: _Plugin,
    result: ReadResult[list[Point]],
    health: dict[str, SectionStatus],
    is_local: bool,
) -> SectionStatus:
    """A plugin shares its health point with a section of the same name."""
    own = {name: health[name] for name in plugin.sections if name in health}
    status = own.get(plugin.name) or SectionStatus(rows=result.status.rows, is_local=is_local)
    status.duration += result.status.duration
    if error := plugin.error or result.status.error:
        return SectionStatus(error, duration=status.duration, is_local=status.is_local)
    for name, each in own.items():
        if each.error and not (each.unsupported or status.error):
            status.error = f"its section {name} failed"
            status.partial = "its other values arrive" if result.records else ""
    return status


def _targets(config: Config, installed: Mapping[str, str]) -> dict[str, str]:
    """Each plugin's module or file, by the name of its health point."""
    names: dict[str, str] = {}
    for target in config.plugins:
        if target.endswith(".py") or os.sep in target:
            beside = os.path.dirname(config.path or "")
            path = os.path.abspath(os.path.join(beside, os.path.expanduser(target)))
            names.setdefault(path, Path(path).stem)
        else:
            names.setdefault(target, target)
    targets: dict[str, str] = {}
    for target, name in {**names, **{module: name for name, module in installed.items()}}.items():
        while name in SECTIONS or name in targets:
            name += "_plugin"
        targets[name] = target
    return targets


def _import(name: str, target: str, _: SectionStatus) -> ModuleType:
    if not os.path.isabs(target):
        return _guarded(import_module, target)
    spec = importlib.util.spec_from_file_location(f"_slurm_collectors_site_{name}", target)
    if spec is None:
        raise SourceError("give a file that ends in .py, or the name of a module")
    try:
        source = Path(target).read_bytes()
    except OSError as error:
        raise SourceError(error.strerror) from None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through the loader, which would write __pycache__ into /etc.
    _guarded(
        exec, _guarded(partial(compile, dont_inherit=True), source, target, "exec"), vars(module)
    )
    return module


def _guarded(function: Callable[..., T], *arguments: object) -> T:
    """Says where a site's code failed, but not the exception's words, which may quote a secret."""
    try:
        return function(*arguments)
    except CollectorError:
        raise
    except BaseException as error:  # sys.exit() too.
        log.debug("a plugin failed", exc_info=True)
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [each for each in frames if not each.filename.startswith((_CORE, "<"))]
        where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        if isinstance(error, SyntaxError):
            where = f" at {error.filename}:{error.lineno}"
        elif isinstance(error, ModuleNotFoundError):
            where = f": {sys.executable} has no module {error.name}"
        raise SourceError(f"{type(error).__name__}{where}; --debug shows more") from None


def _undeclared(context: Context) -> None:
    raise SourceError("no plugin that could be loaded declares it")
