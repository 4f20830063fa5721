"""One collection from end to end: which sections, their Snapshot, and its points."""

from __future__ import annotations

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from . import hostlists, schemas
from .config import Config
from .gather import Gatherer
from .memory import Memory
from .metrics.declare import Metric
from .metrics.outputs import OUTPUT
from .metrics.view import View
from .model.snapshot import Snapshot
from .points import Point
from .series import DeadlineError, points_of
from .series.selection import Selection
from .sources.answers import Answers
from .sources.identity import token_user

LEAST_TO_COMPUTE = 2.0
TOO_SLOW = "its metrics were not computed by the deadline; raise timeout, or exclude some"

log = logging.getLogger(__package__)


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
        self, config: Config, answers: Answers | None = None, more_kinds: Sequence[str] = ()
    ) -> None:
        """`more_kinds` are kinds of data that no section reads, such as `job_details`."""
        self.config, self.answers = config, answers or Answers()
        self._schemas = {name: schemas.load(name) for name in config.schemas}
        self._selection = Selection(config)
        if config.include or config.exclude:
            known = (schemas.load(name) for name in schemas.NAMES)
            self._selection.check([OUTPUT, *(m.measurement for s in known for m in s.metrics)])
        needed = (section for schema in self._schemas.values() for section in schema.sections)
        self.sections = list(dict.fromkeys(config.sections or needed))
        for name, schema in self._schemas.items():
            if name != "native" and not set(schema.sections) & set(self.sections):
                wanted = ", ".join(schema.sections)
                log.warning("the schema %s has no values without the sections %s", name, wanted)
        self._more_kinds = more_kinds
        if not self.is_chosen_host:
            self.sections = [section for section in self.sections if section == "local_node"]
            self._more_kinds = ()
        remembers = self.answers.remembers and self.sections
        self.memory = Memory(config.state_dir if remembers else None, _scope(config))
        self._state_problem = ""
        self._gatherer = Gatherer(config, self.answers, self.memory)

    @property
    def is_chosen_host(self) -> bool:
        """Whether `run_on` lets this host collect for the whole cluster."""
        if self.config.run_on is None or not self.answers.is_live:
            return True
        chosen = {name.lower() for name in hostlists.expand(",".join(self.config.run_on))}
        host = self.answers.host.lower()
        # Either side may be the short name of the other.
        short_names = {name.partition(".")[0] for name in chosen}
        return host in chosen | short_names or host.partition(".")[0] in chosen

    def collect(self, timestamp: int | None = None) -> Collection:
        timestamp = int(time.time()) if timestamp is None else timestamp
        deadline = time.monotonic() + self.config.timeout
        self.memory.load()
        snapshot = self._gatherer.gather(self.sections, self._more_kinds, deadline)
        by_schema = self._compute(snapshot, timestamp, deadline)
        self._report(snapshot)
        self.memory.save()
        if self.memory.problem:
            # Having no state folder at all is allowed, and `doctor` reports it.
            is_news = self.memory.problem != self._state_problem
            is_wanted = os.path.lexists(self.config.state_dir)
            level = logging.WARNING if is_news and is_wanted else logging.DEBUG
            log.log(level, "collecting without the state file: %s", self.memory.problem)
        self._state_problem = self.memory.problem
        return Collection(snapshot, timestamp, by_schema)

    def _compute(
        self, snapshot: Snapshot, timestamp: int, deadline: float
    ) -> dict[str, list[Point]]:
        """If the deadline passes, the costliest section fails and the rest are computed again."""
        named = [(name, each) for name, schema in self._schemas.items() for each in schema.metrics]
        while True:
            # A command that hung has used the deadline up, which must not cost the other sections.
            grace = max(LEAST_TO_COMPUTE, self.config.timeout / 10)
            until, view = max(deadline, time.monotonic() + grace), View(snapshot, self.config)
            by_schema: dict[str, list[Point]] = {name: [] for name in self._schemas}
            spent: dict[str, float] = defaultdict(float)
            try:
                for name, metric in named:
                    if metric.sections:
                        by_schema[name] += self._points(metric, view, timestamp, until, spent)
                break
            except DeadlineError:
                snapshot.fail(max(spent, key=spent.__getitem__), TOO_SLOW)
        self._gatherer.note_successes(snapshot)
        # The health point comes last, since it reports on computing the others.
        for name, metric in named:
            if not metric.sections:
                by_schema[name] += points_of(metric, view, self._selection, self.memory, timestamp)
        return by_schema

    def _points(
        self, metric: Metric, view: View, timestamp: int, deadline: float, spent: dict[str, float]
    ) -> list[Point]:
        """Charges the time to whichever of the metric's sections has the most rows."""
        started, health = time.monotonic(), view.snapshot.health
        owner = max(filter(view.up, metric.sections), key=lambda s: health[s].rows, default=None)
        try:
            return list(points_of(metric, view, self._selection, self.memory, timestamp, deadline))
        finally:
            if owner:
                spent[owner] += (seconds := time.monotonic() - started)
                health[owner].duration += seconds

    def _report(self, snapshot: Snapshot) -> None:
        """Logs each failure, and each lasting condition once."""
        for section, reading in snapshot.health.items():
            notice = ""
            if reading.unsupported:
                notice = f"is not supported here: {reading.error}"
            elif reading.error:
                log.error("%s failed: %s", section, reading.error)
                continue
            elif reading.partial:
                rejected = f" ({reading.rejected:,} rejected)" if reading.rejected else ""
                notice = f"is partial{rejected}: {reading.partial}"
            # The example of a rejected row changes from one collection to the next.
            key, gist = f"notice {section}", "rejected" if reading.rejected else notice
            if notice and gist != self.memory.get(key, str):
                log.warning("%s %s", section, notice)
            self.memory.put(key, gist)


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
