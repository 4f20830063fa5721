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

from .. import hostlists, schemas
from ..config import Config
from ..config.entry_points import installed_plugins
from ..errors import ConfigError
from ..metrics.declare import Metric
from ..metrics.health import OUTPUT
from ..metrics.view import View
from ..model.snapshot import Snapshot
from ..points import Point
from ..sections import SECTIONS, Section
from ..sources.identity import token_user
from ..sources.io import LiveIO
from ..state.cache import StateCache
from .gathering import Gatherer
from .series import DeadlineError, check_patterns, points_of

if TYPE_CHECKING:
    from .plugins import Plugins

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
    snapshot: Snapshot
    timestamp: int
    by_schema: dict[str, list[Point]]

    def points(self, names: Iterable[str] | None = None) -> list[Point]:
        """The points of these schemas, or of all."""
        chosen = self.by_schema if names is None else dict.fromkeys(names)
        return [point for name in chosen for point in self.by_schema[name]]

    @property
    def failures(self) -> dict[str, str]:
        """The cause for each section that failed."""
        health = self.snapshot.health.items()
        return {name: each.error for name, each in health if each.error and not each.unsupported}


class Collector:
    """Collects as often as it is asked to. Raises ConfigError when made, and nothing after."""

    def __init__(
        self,
        config: Config,
        answers: LiveIO | None = None,
        more_kinds: Sequence[str] = (),
        default_sections: Sequence[str] | None = None,
        size_limit: SizeLimit | None = None,
    ) -> None:
        """`answers` is the I/O, and `more_kinds` are read whatever the config's sections.

        `default_sections` takes the place of those that the schemas need.
        """
        self.config = config
        self.answers = answers or LiveIO()
        self._size_limit = size_limit
        self._plugins: Plugins | None = None
        table = SECTIONS
        installed = installed_plugins()
        if installed or config.plugins:
            from . import plugins

            self._plugins = plugins.Plugins(config, installed, is_replay=not self.answers.is_live)
            table = {**SECTIONS, **self._plugins.sections}
        self.longest_seconds = longest_collection(config, self._plugins is not None)
        config.check_sections(table)
        if default_sections is None:
            default_sections = [
                s for name in config.schemas for s in schemas.load(name, ()).sections
            ]
        if self._plugins and "native" in config.schemas:
            default_sections = [*default_sections, *self._plugins.default_sections]
        self.sections = config.chosen_sections(default_sections)
        self._read = _with_followers([*self.sections, *more_kinds], table, config)
        if not self.is_chosen_host:
            self._read = [each for each in self._read if each.scope == "node"]
        names = [each.name for each in self._read]
        self._schemas = {name: schemas.load(name, names) for name in config.schemas}
        for name, schema in self._schemas.items():
            if name != "native" and not set(schema.sections) & set(self.sections):
                wanted = ", ".join(schema.sections)
                log.warning("the schema %s has no values without the sections %s", name, wanted)
        self.sections = [name for name in self.sections if name in names]
        if (config.include or config.exclude) and not (self._plugins and self._plugins.has_failed):
            known = [each for name in schemas.NAMES for each in schemas.load(name).metrics]
            known += self._plugins.metrics if self._plugins else []
            check_patterns(config, [OUTPUT, *(each.measurement for each in known)])
        uses_cache = self.answers.uses_cache and self.sections
        self.cache = StateCache(config.state_dir if uses_cache else None, _scope(config))
        self._state_problem = ""
        self._gatherer = Gatherer(config, self.answers, self.cache)

    @property
    def is_chosen_host(self) -> bool:
        return is_chosen_host(self.config, self.answers)

    @property
    def needs_sync(self) -> bool:
        """Whether a section reads the usage ledger."""
        return self.answers.is_live and any(each.needs_sync for each in self._read)

    @property
    def plugin_measurements(self) -> set[str]:
        """The declared names of the measurements that plugins add."""
        if self._plugins is None:
            return set()
        return {metric.measurement.name for metric in self._plugins.metrics}

    def collect(self, timestamp: int | None = None) -> Collection:
        timestamp = int(time.time()) if timestamp is None else timestamp
        deadline = time.monotonic() + self.config.timeout
        self.cache.load()
        snapshot = self._gatherer.gather(self._read, deadline)
        by_schema = self._compute(snapshot, timestamp, deadline)
        self._report(snapshot)
        self.cache.save()
        if self.cache.problem:
            # Having no state folder at all is allowed, and `doctor` reports it.
            is_news = self.cache.problem != self._state_problem
            is_wanted = os.path.lexists(self.config.state_dir)
            level = logging.WARNING if is_news and is_wanted else logging.DEBUG
            log.log(level, "collecting without the state file: %s", self.cache.problem)
        self._state_problem = self.cache.problem
        return Collection(snapshot, timestamp, by_schema)

    def _compute(
        self, snapshot: Snapshot, timestamp: int, deadline: float
    ) -> dict[str, list[Point]]:
        """If the deadline passes, the costliest section fails and the rest are computed again."""
        own_deadline = deadline + self._time_lost_to_plugins(snapshot)
        named = [(name, each) for name, schema in self._schemas.items() for each in schema.metrics]
        while True:
            # A command that hung has used the deadline up, which must not cost the other sections.
            grace = max(LEAST_TO_COMPUTE, self.config.timeout / 10)
            until = max(own_deadline, time.monotonic() + grace)
            view = View(snapshot, self.config)
            by_schema: dict[str, list[Point]] = {name: [] for name in self._schemas}
            spent: dict[str, float] = defaultdict(float)
            try:
                for name, metric in named:
                    if metric.sections:
                        by_schema[name] += self._points(metric, view, timestamp, until, spent)
                break
            except DeadlineError:
                self._withdraw(snapshot, max(spent, key=spent.__getitem__))
        if self._plugins and "native" in by_schema:
            until = max(deadline, time.monotonic() + grace)
            is_local = not self.is_chosen_host
            fit = partial(self._plugins_past_the_limit, by_schema, snapshot.cluster)
            by_schema["native"] += self._plugins.points(
                view, self.cache, timestamp, until, is_local, fit
            )
        for section, status in snapshot.health.items():
            if not status.error:
                self.cache.put(f"success {section}", snapshot.time)
            if last := self.cache.get(f"success {section}", int):
                snapshot.last_success[section] = last
        # The health point comes last, since it reports on computing the others.
        for name, metric in named:
            if not metric.sections:
                by_schema[name] += points_of(metric, view, self.cache, timestamp)
        return by_schema

    def _time_lost_to_plugins(self, snapshot: Snapshot) -> float:
        """Return the seconds by which plugins' sections took longer to read than all others."""
        built_in = [0.0]
        of_plugins = [0.0]
        for name, status in snapshot.health.items():
            if name in SECTIONS:
                built_in.append(status.duration)
            else:
                of_plugins.append(status.duration)
        return max(0.0, max(of_plugins) - max(built_in))

    def _plugins_past_the_limit(
        self, by_schema: dict[str, list[Point]], cluster: str, by_plugin: dict[str, list[Point]]
    ) -> dict[str, str]:
        """Return the cause for each plugin whose points the size limit has no room for."""
        from .plugins import too_large

        if self._size_limit is None:
            return {}
        built_in = [point for points in by_schema.values() for point in points]
        return too_large(by_plugin, built_in, cluster, self._size_limit)

    def _withdraw(self, snapshot: Snapshot, name: str) -> None:
        for section in self._read:
            if name in (section.name, section.follows) and snapshot.up(section.name):
                snapshot.fail(section.name, TOO_SLOW)
        # Other sections' metrics would go through its records again.
        needed = {d for s in self._read if snapshot.up(s.name) for d in s.datasets + s.also_reads}
        for dataset in {d for s in self._read if s.name == name for d in s.datasets} - needed:
            del snapshot.results[dataset]

    def _points(
        self, metric: Metric, view: View, timestamp: int, deadline: float, spent: dict[str, float]
    ) -> list[Point]:
        """Charges the time to whichever of the metric's sections has the most rows."""
        started, health = time.monotonic(), view.snapshot.health
        owner = max(filter(view.up, metric.sections), key=lambda s: health[s].rows, default=None)
        try:
            return points_of(metric, view, self.cache, timestamp, deadline)
        finally:
            if owner:
                spent[owner] += (seconds := time.monotonic() - started)
                health[owner].duration += seconds

    def _report(self, snapshot: Snapshot) -> None:
        """Logs each failure, and each lasting condition once."""
        for section, status in snapshot.health.items():
            notice = ""
            if status.unsupported:
                notice = f"is not supported here: {status.error}"
            elif status.error:
                log.error("%s failed: %s", section, status.error)
                continue
            elif status.partial:
                rejected = f" ({status.rejected:,} rejected)" if status.rejected else ""
                notice = f"is partial{rejected}: {status.partial}"
            # The example of a rejected row changes from one collection to the next.
            key, gist = f"notice {section}", "rejected" if status.rejected else notice
            if notice and gist != self.cache.get(key, str):
                unsupported = section if status.unsupported else None
                log.warning("%s %s", section, notice, extra={"unsupported": unsupported})
            self.cache.put(key, gist)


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


def is_chosen_host(config: Config, io: LiveIO) -> bool:
    """Whether `run_on` lets this host collect for the whole cluster."""
    if config.run_on is None or not io.is_live:
        return True
    chosen = {name.lower() for name in hostlists.expand(",".join(config.run_on))}
    # Either side may be the short name of the other.
    host, short_names = io.host.lower(), {name.partition(".")[0] for name in chosen}
    return host in chosen | short_names or host.partition(".")[0] in chosen


def _with_followers(names: list[str], table: dict[str, Section], config: Config) -> list[Section]:
    """With the sections that these follow, and those that the config turns on beside them."""
    chosen = {name: table.get(name) or Section(name, "", datasets=(name,)) for name in names}
    for each in list(chosen.values()):
        if each.option and not getattr(config, each.option):
            raise ConfigError(f"sections: {each.name} needs the key `{each.option}`; add it")
        if each.follows:
            chosen.setdefault(each.follows, table[each.follows])
    for each in table.values():
        if each.option and each.follows in chosen and getattr(config, each.option):
            chosen.setdefault(each.name, each)
    return list(chosen.values())


def _scope(config: Config) -> str:
    """Tells apart the clusters and users that may share a state file."""
    cli, rest = config.cli, config.rest
    commands = (cli.bin_dir, cli.slurm_conf or os.environ.get("SLURM_CONF"))
    scope = ascii((config.source, rest.url if config.source == "rest" else commands, os.geteuid()))
    more = [os.environ.get("SLURM_CONF_SERVER"), token_user()]
    if config.source == "rest":
        more += [rest.user, rest.token_file, rest.token_command, *commands]
    if not any(more):
        return scope
    import hashlib

    # A token command's arguments may be secret.
    return f"{scope} {hashlib.sha256(ascii(more).encode()).hexdigest()[:32]}"
