"""What was read for the view of one subject, and what is missing from it."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from .... import schemas
from ....collection.gathering import Gatherer
from ....collection.selection import with_followers, without_options
from ....collection.series import points_of
from ....metrics.view import View
from ....sections import SECTIONS
from ....state.cache import StateCache
from ....tables import Screen, Values
from ...options import Options


class Reading(Screen):
    """A Screen whose points are computed only for the measurements that a view asks for."""

    def __init__(self, options: Options, sections: Sequence[str]) -> None:
        """Read these sections and bare datasets, whichever sections the config collects."""
        # What shapes the series for an agent has no bearing on what a person sees.
        config = replace(
            without_options(options.config()),
            prefix="slurm",
            include=(),
            exclude=(),
            max_series_per_tag=sys.maxsize,
        )
        self.io = options.io(uses_cache=False)
        self.deadline = time.monotonic() + config.timeout
        self._no_cache = StateCache(None, "")
        self.gatherer = Gatherer(config, self.io, self._no_cache)
        snapshot = self.gatherer.gather(with_followers(sections, SECTIONS, config), self.deadline)
        super().__init__(snapshot, [])
        self.view = View(snapshot, config)
        """The groupings of nodes and jobs, such as each partition's capacity."""
        self._values: dict[str, list[Values]] = {}

    def values(self, measurement: str) -> list[Values]:
        """Return the tags and fields of each point of a measurement."""
        if measurement not in self._values:
            values: list[Values] = []
            for metric in schemas.load("native", self.snapshot.health).metrics:
                if metric.measurement.name == measurement:
                    points = points_of(metric, self.view, self._no_cache, self.snapshot.time)
                    values += [{**point.tags, **point.fields} for point in points]
            self._values[measurement] = values
        return self._values[measurement]

    def up(self, section: str) -> bool:
        """Return whether the section was read, if only in part."""
        return self.snapshot.up(section)

    def is_whole(self, section: str) -> bool:
        """Return whether all of the section was read, so that what it lacks does not exist."""
        return self.up(section) and not self.snapshot.health[section].partial

    @property
    def has_failed(self) -> bool:
        """Whether something that this source has could not be read."""
        statuses = self.snapshot.health.values()
        return any(status.error and not status.unsupported for status in statuses)

    def gaps(self) -> Iterator[str]:
        """Yield a line for each section that is missing or incomplete, with the cause."""
        for name in self.snapshot.health:
            gap = self.gap(name)
            if gap:
                yield gap

    def gap(self, section: str) -> str:
        """Return why a section is missing or incomplete, or nothing if it is whole."""
        status = self.snapshot.health[section]
        if status.unsupported:
            return f"{section} has no data here: {status.error}"
        if status.error:
            return f"{section} could not be read: {status.error}"
        if status.partial:
            return f"{section} is partial: {status.partial}"
        return ""
