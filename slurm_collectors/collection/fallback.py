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

SETTINGS_KEPT_FOR = 900


class CachedSettings(Struct):
    time: int
    settings: Settings
    is_assumed: bool = False
    """They are the commands', since the source does not even name its cluster."""

    def is_fresh(self, now: int) -> bool:
        return 0 <= now - self.time < SETTINGS_KEPT_FOR


class Commands:
    def __init__(self, config: Config, io: LiveIO, cache: StateCache) -> None:
        self._config, self._io, self._cache = config, io, cache
        self._source = open_source("cli", config, io, cache)

    def exist(self) -> bool:
        from ..sources.commands.commands import find

        if isinstance(self._io, ReplayIO):
            manifest = self._io.manifest
            return any(name.endswith(".txt") for name in (*manifest.answers, *manifest.failures))
        return bool(find(self._config.cli, "scontrol"))

    def settings(self, now: int, deadline: float) -> ReadResult[Settings]:
        """Those of the cluster that the commands serve, as their user sees it."""
        cached = self._cache.get("settings of the commands", CachedSettings)
        if cached and cached.is_fresh(now):
            return ReadResult(SectionStatus(), cached.settings)
        result = self._source([SETTINGS], deadline).of(SETTINGS)
        if result.records:
            self._cache.put("settings of the commands", CachedSettings(now, result.records))
        elif cached:
            return ReadResult(SectionStatus(), cached.settings)
        return result

    def fill_in(
        self, results: Results, missing: list[str], cluster: str | None, now: int, deadline: float
    ) -> Settings:
        """Returns the settings that hold for `missing`. `cluster` is the source's, if known."""
        theirs = self.settings(now, deadline)
        name = theirs.records and theirs.records.cluster
        # A recording from a release that did not ask has no such settings.
        if theirs.status.unsupported or name == (cluster or self._config.cluster or "").lower():
            results.update(self._source(missing, deadline))
            return theirs.records or Settings()
        cause = f"the commands on this host serve cluster {name}, " + (
            f"not {cluster}" if cluster else f"and {self._config.source} has not named its own"
        )
        for dataset in missing:
            was = results[dataset].status
            refused = replace(was, error=f"{was.error}; {cause}", unsupported=bool(cluster))
            results[dataset] = ReadResult(theirs.status if theirs.status.error else refused)
        return Settings()
