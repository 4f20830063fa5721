"""Slurm's commands stand in for what `rest` or `pyslurm` lacks, if they serve the same cluster."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from .caveats import qualified
from .config import Config
from .memory import Memory
from .model.controller import Settings
from .model.snapshot import Reading
from .sources import open_source
from .sources.answers import Answers, Replay

SETTINGS_KEPT_FOR = 900


class CachedSettings(Struct):
    time: int
    settings: Settings
    is_assumed: bool = False
    """They are the commands', since the source does not even name its cluster."""

    def is_fresh(self, now: int) -> bool:
        return 0 <= now - self.time < SETTINGS_KEPT_FOR


class Commands:
    def __init__(self, config: Config, answers: Answers, memory: Memory) -> None:
        self._config, self._answers, self._memory = config, answers, memory
        self._source = open_source("cli", config, answers, memory)

    def exist(self) -> bool:
        from .sources.cli.commands import find

        if isinstance(self._answers, Replay):
            manifest = self._answers.manifest
            return any(name.endswith(".txt") for name in (*manifest.answers, *manifest.failures))
        return bool(find(self._config.cli, "scontrol"))

    def settings(self, now: int, deadline: float) -> Reading:
        """Those of the cluster that the commands serve, as their user sees it."""
        cached = self._memory.get("settings of the commands", CachedSettings)
        if cached and cached.is_fresh(now):
            return Reading(cached.settings)
        reading = self._source.read(["settings"], deadline)["settings"]
        if reading.records:
            self._memory.put("settings of the commands", CachedSettings(now, reading.records))
        return Reading(cached.settings) if cached and reading.error else reading

    def fill_in(
        self, missing: dict[str, Reading], cluster: str | None, now: int, deadline: float
    ) -> dict[str, Reading]:
        """`cluster` is the one that the source serves, where that is known."""
        theirs = self.settings(now, deadline)
        if theirs.unsupported:
            # A recording from a release that did not ask.
            return self._source.read(list(missing), deadline)
        if theirs.error:
            return dict.fromkeys(missing, theirs)
        name = theirs.records.cluster
        if name == (cluster or self._config.cluster or "").lower():
            readings = self._source.read(list(missing), deadline)
            return {kind: qualified(kind, each, theirs.records) for kind, each in readings.items()}
        cause = f"the commands on this host serve cluster {name}, " + (
            f"not {cluster}" if cluster else f"and {self._config.source} has not named its own"
        )
        return {
            kind: replace(each, error=f"{each.error}; {cause}", unsupported=bool(cluster))
            for kind, each in missing.items()
        }
