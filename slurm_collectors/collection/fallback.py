"""Slurm's commands stand in for what `rest` or `pyslurm` lacks, if they serve the same cluster."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from ..config import Config
from ..model.controller import Settings
from ..model.snapshot import SETTINGS, ReadResult, Results, SectionStatus
from ..sources import open_source
from ..sources.io import LiveIO, ReplayIO
from ..state.cache import StateCache

# In seconds.
SETTINGS_KEPT_FOR = 900
_CACHE_KEY = "settings of the commands"


class CachedSettings(Struct):
    """A cluster's settings, and when they were read."""

    time: int
    settings: Settings
    is_assumed: bool = False
    """They are the commands', since the source does not even name its cluster."""

    def is_fresh(self, now: int) -> bool:
        return 0 <= now - self.time < SETTINGS_KEPT_FOR


class Commands:
    """Slurm's commands on this host, as a second source."""

    def __init__(self, config: Config, io: LiveIO, cache: StateCache) -> None:
        self._config = config
        self._io = io
        self._cache = cache
        self._source = open_source("cli", config, io, cache)

    def exist(self) -> bool:
        """Return whether the commands are installed, or a recording has answers of theirs."""
        from ..sources.commands.runner import find

        if isinstance(self._io, ReplayIO):
            manifest = self._io.manifest
            return any(name.endswith(".txt") for name in (*manifest.answers, *manifest.failures))
        return bool(find(self._config.cli, "scontrol"))

    def settings(self, now: int, deadline: float) -> ReadResult[Settings]:
        """Return the settings of the cluster that the commands serve, as their user sees it."""
        cached = self._cache.get(_CACHE_KEY, CachedSettings)
        if cached and cached.is_fresh(now):
            return ReadResult(SectionStatus(), cached.settings)
        result = self._source([SETTINGS], deadline).of(SETTINGS)
        if result.records:
            self._cache.put(_CACHE_KEY, CachedSettings(now, result.records))
        elif cached:
            return ReadResult(SectionStatus(), cached.settings)
        return result

    def fill_in(
        self, results: Results, missing: list[str], cluster: str | None, now: int, deadline: float
    ) -> Settings:
        """Read the `missing` datasets into `results`, and return the settings that hold for them.

        `cluster` is the source's name for its cluster, if it gave one.
        """
        answer = self.settings(now, deadline)
        settings = answer.records or Settings()
        expected = (cluster or self._config.cluster or "").lower()
        # A recording from a release that did not ask has no such settings.
        if answer.status.unsupported or settings.cluster == expected:
            results.update(self._source(missing, deadline))
            return settings
        cause = f"the commands on this host serve cluster {settings.cluster}"
        if cluster:
            cause += f", not {cluster}"
        else:
            cause += f", and {self._config.source} has not named its own"
        for dataset in missing:
            status = answer.status
            if not status.error:
                status = results[dataset].status
                error = f"{status.error}; {cause}"
                status = replace(status, error=error, unsupported=bool(cluster))
            results[dataset] = ReadResult(status)
        return Settings()
