"""What was read for the view of one subject, and what is missing from it."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .... import schemas
from ....collection.gathering import Gatherer
from ....collection.selection import with_followers, without_options
from ....collection.series import points_of
from ....metrics.view import View
from ....model.snapshot import SectionStatus, Snapshot
from ....sections import SECTIONS, Section
from ....state.cache import StateCache
from ....tables import Screen, Values
from ...options import Options

if TYPE_CHECKING:
    from ....collection.job_lookup import JobLookup

# What a message calls a dataset.
_NAMES = {"queue": "single jobs", "limit_holders": "limits", "qos_options": "QOS"}
# The tables of limits say in their own place that these are missing.
_REPORTED_BY_LIMITS = ("limit_holders", "qos_options")
# By section, the word of PrivateData that hides some of it, and what that is.
_PRIVATE = {
    "jobs": ("jobs", "other users' jobs"),
    "fairshare": ("usage", "the shares and usage of other users and of accounts"),
    "reservations": ("reservations", "reservations that this user may not use"),
}


class Reading(Screen):
    """A Screen whose points are computed only for the measurements that a view asks for."""

    def __init__(self, options: Options, sections: Sequence[str | Section]) -> None:
        """Read these sections and bare datasets, whichever sections the config collects."""
        # What shapes the series for an agent has no bearing on what a person sees.
        config = replace(
            without_options(options.config()),
            prefix="slurm",
            include=(),
            exclude=(),
            max_series_per_tag=sys.maxsize,
        )
        self._config = config
        self._io = options.io(uses_cache=False)
        self.is_live = self._io.is_live
        """Whether this is the cluster, and not a recording."""
        self._deadline = time.monotonic() + config.timeout
        # It is in memory only, and keeps a second step from asking for the settings again.
        self._cache = StateCache(None, "")
        self._gatherer = Gatherer(config, self._io, self._cache)
        super().__init__(self._gather(sections), [])
        self.view = View(self.snapshot, config)
        """The groupings of nodes and jobs, such as each partition's capacity."""
        self._values: dict[str, list[Values]] = {}

    def _gather(self, sections: Sequence[str | Section]) -> Snapshot:
        chosen = []
        for section in sections:
            if isinstance(section, Section):
                chosen.append(section)
            else:
                chosen += with_followers([section], SECTIONS, self._config)
        return self._gatherer.gather(chosen, self._deadline)

    def read_more(self, sections: Sequence[str]) -> None:
        """Read further sections, for a view whose needs depend on what it has read so far."""
        unread = [name for name in sections if name not in self.snapshot.health]
        if not unread:
            return
        more = self._gather(unread)
        self.snapshot.results.update(more.results)
        self.snapshot.health.update(more.health)
        self.view = View(self.snapshot, self._config)
        self._values = {}

    @cached_property
    def job_lookup(self) -> JobLookup:
        """Asks Slurm about single jobs. Pass each answer's status to `note`."""
        from ....collection.job_lookup import JobLookup

        return JobLookup(self._config, self._io, self.snapshot)

    def note(self, name: str, status: SectionStatus) -> None:
        """Keep the status of a further question, so that the frame reports it with the others."""
        self.snapshot.health[name] = status

    def values(self, measurement: str) -> list[Values]:
        """Return the tags and fields of each point of a measurement."""
        if measurement not in self._values:
            values: list[Values] = []
            for metric in schemas.load("native", self.snapshot.health).metrics:
                if metric.measurement.name == measurement:
                    points = points_of(metric, self.view, self._cache, self.snapshot.time)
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

    def gaps(self, sections: Iterable[str] | None = None) -> list[str]:
        """Return a line for each cause for which these sections, or any, are missing or partial."""
        if sections is None:
            sections = [name for name in self.snapshot.health if name not in _REPORTED_BY_LIMITS]
        names_by_gap: dict[str, list[str]] = {}
        for section in sections:
            gap = _gap(self.snapshot.health[section])
            if gap:
                names_by_gap.setdefault(gap, []).append(_NAMES.get(section, section))
        lines = []
        for gap, names in names_by_gap.items():
            lines.append(f"{', '.join(dict.fromkeys(names))}: {gap}")
        return lines

    def hidden(self) -> list[str]:
        """Return what PrivateData keeps from this user, of the sections that were read."""
        hidden = []
        for section, (word, what) in _PRIVATE.items():
            if word in self.snapshot.settings.hidden and self.up(section):
                hidden.append(what)
        return hidden


def _gap(status: SectionStatus) -> str:
    """Return why a section is missing or incomplete, or nothing if it is whole."""
    if status.unsupported:
        return f"not available, as {status.error}"
    if status.error:
        return f"could not be read: {status.error}"
    if status.partial:
        return f"partial: {status.partial}"
    return ""
