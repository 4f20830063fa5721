"""One collection from end to end: which sections, their Snapshot, and its points."""

from __future__ import annotations

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Callable, NamedTuple

from msgspec import Struct

from .. import schemas
from ..config import Config
from ..config.entry_points import installed_plugins
from ..metrics.declare import Metric
from ..metrics.health import OUTPUT
from ..metrics.view import View
from ..model.snapshot import SectionStatus, Snapshot
from ..points import Point
from ..sections import SECTIONS
from ..sources.identity import token_user
from ..sources.io import LiveIO
from ..state.cache import StateCache, success_key
from .gathering import Gatherer
from .selection import (
    is_chosen_host,
    known_sections,
    load_plugins,
    sections_of_schemas,
    with_followers,
)
from .series import DeadlineError, check_patterns, points_of

if TYPE_CHECKING:
    from .plugins import Plugins

# Computing the metrics gets this many seconds even when reading has used up the deadline.
LEAST_TO_COMPUTE = 2.0
TOO_SLOW = "its metrics were not computed by the deadline; raise timeout, or exclude some"

log = logging.getLogger("slurm_collectors")


class SizeLimit(NamedTuple):
    """How much the receiver of a collection takes. Plugins give way, so that the rest arrives."""

    name: str
    """The limit in words, for a message."""
    max_bytes: int
    size_of: Callable[[Sequence[Point], str], int]
    """The bytes that these points of this cluster take. Past `max_bytes` it may stop counting."""


class Collection(Struct):
    """What one collection read, and the points computed from that."""

    snapshot: Snapshot
    timestamp: int
    by_schema: dict[str, list[Point]]

    def points(self, names: Iterable[str] | None = None) -> list[Point]:
        """Return the points of these schemas, or of all. A name that is repeated counts once."""
        points = []
        for name in dict.fromkeys(self.by_schema if names is None else names):
            points += self.by_schema[name]
        return points

    @property
    def failures(self) -> dict[str, str]:
        """The cause for each section that failed."""
        return {
            name: status.error
            for name, status in self.snapshot.health.items()
            if status.error and not status.unsupported
        }


class Collector:
    """Collects as often as it is asked to. Raises ConfigError when made, and nothing after."""

    def __init__(
        self,
        config: Config,
        answers: LiveIO | None = None,
        more_kinds: Sequence[str] = (),
        default_sections: Sequence[str] | None = None,
        size_limit: SizeLimit | None = None,
        plugins: Plugins | None = None,
    ) -> None:
        """`answers` is the I/O, and `more_kinds` are read whatever the config's sections.

        `default_sections` takes the place of those that the schemas need. `plugins` are the
        config's, if the caller has loaded them already.
        """
        self.config = config
        self.answers = answers or LiveIO()
        self._size_limit = size_limit
        self._plugins = plugins or load_plugins(config, is_replay=not self.answers.is_live)
        self.longest_seconds = longest_collection(config, self._plugins is not None)
        self.known_sections = known_sections(self._plugins)
        config.check_sections(self.known_sections)

        chosen = self._chosen_sections(default_sections)
        self._read = with_followers([*chosen, *more_kinds], self.known_sections, config)
        if not self.is_chosen_host:
            self._read = [section for section in self._read if section.scope == "node"]
        names_read = [section.name for section in self._read]
        self.sections = [name for name in chosen if name in names_read]
        self._schemas = {
            name: schemas.load(name, names_read, config.breakdowns) for name in config.schemas
        }
        self._warn_of_empty_schemas(chosen)
        self._check_include_and_exclude()

        uses_cache = self.answers.uses_cache and bool(self.sections)
        self.cache = StateCache(config.state_dir if uses_cache else None, _cache_scope(config))
        self._state_problem = ""
        self._gatherer = Gatherer(config, self.answers, self.cache)

    def _chosen_sections(self, default_sections: Sequence[str] | None) -> list[str]:
        if default_sections is None:
            default_sections = sections_of_schemas(self.config.schemas)
        if self._plugins and "native" in self.config.schemas:
            default_sections = [*default_sections, *self._plugins.default_sections]
        return self.config.chosen_sections(default_sections)

    def _warn_of_empty_schemas(self, chosen: list[str]) -> None:
        for name, schema in self._schemas.items():
            if name != "native" and set(schema.sections).isdisjoint(chosen):
                needed = ", ".join(schema.sections)
                log.warning("the schema %s has no values without the sections %s", name, needed)

    def _check_include_and_exclude(self) -> None:
        if not self.config.include and not self.config.exclude:
            return
        if self._plugins and self._plugins.has_failed:
            # A pattern may be meant for the metrics of the plugin that could not be loaded.
            return
        metrics = []
        for name in schemas.NAMES:
            metrics += schemas.load(name, breakdowns=self.config.breakdowns).metrics
        if self._plugins:
            metrics += self._plugins.metrics
        check_patterns(self.config, [OUTPUT, *(metric.measurement for metric in metrics)])

    @property
    def is_chosen_host(self) -> bool:
        """Whether `run_on` lets this host collect for the whole cluster."""
        return is_chosen_host(self.config, self.answers)

    @property
    def needs_sync(self) -> bool:
        """Whether a section reads the usage ledger."""
        return self.answers.is_live and any(section.needs_sync for section in self._read)

    @property
    def metrics(self) -> list[Metric]:
        """The metrics that a collection may compute, with those of the plugins."""
        metrics = []
        for schema in self._schemas.values():
            metrics += schema.metrics
        if self._plugins:
            metrics += self._plugins.metrics
        return metrics

    @property
    def plugin_measurements(self) -> set[str]:
        """The declared names of the measurements that plugins add."""
        if self._plugins is None:
            return set()
        return {metric.measurement.name for metric in self._plugins.metrics}

    def collect(self, timestamp: int | None = None) -> Collection:
        """Read the sections once. The points get `timestamp`, or else the present time."""
        if timestamp is None:
            timestamp = int(time.time())
        deadline = time.monotonic() + self.config.timeout
        self.cache.load()
        snapshot = self._gatherer.gather(self._read, deadline)
        by_schema = self._compute(snapshot, timestamp, deadline)
        for name, status in snapshot.health.items():
            self._log_status(name, status)
        self.cache.save()
        self._log_state_problem()
        return Collection(snapshot, timestamp, by_schema)

    def _compute(
        self, snapshot: Snapshot, timestamp: int, deadline: float
    ) -> dict[str, list[Point]]:
        """Return each schema's points."""
        built_in_deadline = deadline + _time_lost_to_plugins(snapshot)
        view, by_schema = self._built_in_points(snapshot, timestamp, built_in_deadline)
        if self._plugins and "native" in by_schema:
            is_local = not self.is_chosen_host
            fit = partial(self._plugins_past_the_limit, by_schema, snapshot.cluster)
            by_schema["native"] += self._plugins.points(
                view, self.cache, timestamp, self._with_time_to_compute(deadline), is_local, fit
            )
        self._note_successes(snapshot)
        # The health point, which names no section, comes last: it reports on computing the others.
        for name, schema in self._schemas.items():
            for metric in schema.metrics:
                if not metric.sections:
                    by_schema[name] += points_of(metric, view, self.cache, timestamp)
        return by_schema

    def _with_time_to_compute(self, deadline: float) -> float:
        """Return the deadline, or a later one: a command that hung must not cost all sections."""
        least = max(LEAST_TO_COMPUTE, self.config.timeout / 10)
        return max(deadline, time.monotonic() + least)

    def _built_in_points(
        self, snapshot: Snapshot, timestamp: int, deadline: float
    ) -> tuple[View, dict[str, list[Point]]]:
        """Return the view, and each schema's points of the built-in sections.

        If the deadline passes, the costliest section fails and the rest are computed again.
        """
        while True:
            until = self._with_time_to_compute(deadline)
            view = View(snapshot, self.config)
            by_schema: dict[str, list[Point]] = {name: [] for name in self._schemas}
            spent: dict[str, float] = defaultdict(float)
            try:
                for name, schema in self._schemas.items():
                    for metric in schema.metrics:
                        if metric.sections:
                            by_schema[name] += self._timed(metric, view, timestamp, until, spent)
            except DeadlineError:
                costliest = max(spent, key=lambda section: spent[section])
                self._withdraw(snapshot, costliest)
            else:
                return view, by_schema

    def _timed(
        self, metric: Metric, view: View, timestamp: int, deadline: float, spent: dict[str, float]
    ) -> list[Point]:
        """Return a metric's points, and charge the time to its section that has the most rows."""
        started = time.monotonic()
        health = view.snapshot.health
        sections = [name for name in metric.sections if view.up(name)]
        largest = max(sections, key=lambda name: health[name].rows, default=None)
        try:
            return points_of(metric, view, self.cache, timestamp, deadline)
        finally:
            if largest:
                seconds = time.monotonic() - started
                spent[largest] += seconds
                health[largest].duration += seconds

    def _withdraw(self, snapshot: Snapshot, name: str) -> None:
        """Fail a section that is too slow to compute, with those that follow it."""
        unneeded: set[str] = set()
        for section in self._read:
            if section.name == name:
                unneeded.update(section.datasets)
            if name in (section.name, section.follows) and snapshot.up(section.name):
                snapshot.fail(section.name, TOO_SLOW)
        for section in self._read:
            if snapshot.up(section.name):
                unneeded.difference_update(section.datasets, section.also_reads)
        # Other sections' metrics would go through its records again.
        for dataset in unneeded:
            del snapshot.results[dataset]

    def _plugins_past_the_limit(
        self, by_schema: dict[str, list[Point]], cluster: str, by_plugin: dict[str, list[Point]]
    ) -> dict[str, str]:
        """Return the cause for each plugin whose points the size limit has no room for."""
        from .plugins import too_large

        if self._size_limit is None:
            return {}
        built_in = []
        for points in by_schema.values():
            built_in += points
        return too_large(by_plugin, built_in, cluster, self._size_limit)

    def _note_successes(self, snapshot: Snapshot) -> None:
        for name, status in snapshot.health.items():
            key = success_key(name)
            if not status.error:
                self.cache.put(key, snapshot.time)
            last_success = self.cache.get(key, int)
            if last_success:
                snapshot.last_success[name] = last_success

    def _log_status(self, name: str, status: SectionStatus) -> None:
        """Log a section's failure every time, and a lasting condition once."""
        if status.error and not status.unsupported:
            log.error("%s failed: %s", name, status.error)
            return
        notice = _notice(status)
        key = f"notice {name}"
        # The example of a rejected row changes from one collection to the next.
        condition = "rejected" if status.rejected else notice
        if notice and condition != self.cache.get(key, str):
            unsupported = name if status.unsupported else None
            log.warning("%s %s", name, notice, extra={"unsupported": unsupported})
        self.cache.put(key, condition)

    def _log_state_problem(self) -> None:
        problem = self.cache.problem
        if problem:
            # Having no state folder at all is allowed, and `doctor` reports it.
            is_wanted = os.path.lexists(self.config.state_dir)
            is_news = problem != self._state_problem
            level = logging.WARNING if is_news and is_wanted else logging.DEBUG
            log.log(level, "collecting without the state file: %s", problem)
        self._state_problem = problem


def _notice(status: SectionStatus) -> str:
    if status.unsupported:
        return f"is not supported here: {status.error}"
    if status.partial and status.rejected:
        return f"is partial ({status.rejected:,} rejected): {status.partial}"
    if status.partial:
        return f"is partial: {status.partial}"
    return ""


def _time_lost_to_plugins(snapshot: Snapshot) -> float:
    """Return the seconds by which plugins' sections took longer to read than all others."""
    built_in = [0.0]
    of_plugins = [0.0]
    for name, status in snapshot.health.items():
        if name in SECTIONS:
            built_in.append(status.duration)
        else:
            of_plugins.append(status.duration)
    return max(0.0, max(of_plugins) - max(built_in))


def has_plugins(config: Config) -> bool:
    return bool(config.plugins or installed_plugins())


def longest_collection(config: Config, with_plugins: bool) -> float:
    """Return the seconds that whoever waits for a collection must allow, apart from a short grace.

    The time that plugins waste is not taken from the others. At worst that is half of `timeout` for
    an import that hangs, all of it for a section, and a tenth for a metric.
    """
    if with_plugins:
        return 3 * config.timeout
    return config.timeout


def _cache_scope(config: Config) -> str:
    """Return the text that tells apart the clusters and users that may share a state file."""
    rest = config.rest
    commands = (config.cli.bin_dir, config.cli.slurm_conf or os.environ.get("SLURM_CONF"))
    server = rest.url if config.source == "rest" else commands
    scope = ascii((config.source, server, os.geteuid()))
    credentials = [os.environ.get("SLURM_CONF_SERVER"), token_user()]
    if config.source == "rest":
        credentials += [rest.user, rest.token_file, rest.token_command, *commands]
    if not any(credentials):
        return scope
    import hashlib

    # A token command's arguments may be secret.
    digest = hashlib.sha256(ascii(credentials).encode()).hexdigest()
    return f"{scope} {digest[:32]}"
