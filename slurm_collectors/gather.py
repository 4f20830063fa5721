"""Reads each kind of data once, and puts the answers together as a Snapshot."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from .caveats import qualified
from .config import Config
from .memory import Memory
from .model.controller import Settings
from .model.snapshot import Reading, Snapshot
from .sections import NEEDS
from .sources import Source, open_source
from .sources.answers import Answers, Replay
from .sources.readers import Reader, read_all
from .sources.slurm_conf import local_settings

SETTINGS_KEPT_FOR = 900
# The ledger and the look-ups get this long even when Slurm has used up the deadline.
AFTER_SLURM = 1.5
UNKNOWN_CLUSTER = "unknown"


class _CachedSettings(Struct):
    time: int
    settings: Settings


class Gatherer:
    def __init__(self, config: Config, answers: Answers, memory: Memory) -> None:
        self._config, self._answers, self._memory = config, answers, memory
        self._source_name = (
            answers.manifest.source if isinstance(answers, Replay) else config.source
        )
        self._source: Source = open_source(self._source_name, config, answers, memory)

    def gather(self, sections: Sequence[str], more_kinds: Sequence[str] = ()) -> Snapshot:
        """`more_kinds` are read too, and have a health point under their own name."""
        deadline, now = time.monotonic() + self._config.timeout, self._answers.now()
        needs = {section: NEEDS[section] for section in sections}
        needs.update((kind, (kind,)) for kind in more_kinds)
        kinds = dict.fromkeys(kind for each in needs.values() for kind in each if kind != "usage")
        if "jobs" in kinds:
            # So that a partition with no jobs reads 0.
            kinds["partitions"] = None
        cached = self._memory.get("settings", _CachedSettings)
        is_fresh = cached and 0 <= now - cached.time < SETTINGS_KEPT_FOR
        local = self._local_settings(deadline) if needs else Settings()
        # A host that reports only on itself asks for nothing else, unless it needs the name.
        is_unnamed = bool(kinds) and not (self._config.cluster or local.cluster or cached)
        if is_unnamed or (set(kinds) - {"local_node"} and not is_fresh):
            kinds["settings"] = None
        readings = self._read(list(kinds), deadline)
        asked = readings.pop("settings", Reading())
        if asked.records:
            self._memory.put("settings", _CachedSettings(now, asked.records))
        settings = asked.records or (cached.settings if cached else None)
        snapshot = self._identify(now, local, settings or local)
        deadline = max(deadline, time.monotonic() + AFTER_SLURM)
        if "usage" in needs:
            readings.update(read_all({"usage": partial(self._usage, snapshot)}, deadline))
        is_in_doubt = settings is None and self._answers.uid and not asked.unsupported
        for kind, reading in readings.items():
            doubt = asked.error if is_in_doubt else ""
            readings[kind] = qualified(kind, reading, snapshot.settings, doubt)
            setattr(snapshot, kind, readings[kind].records)
        for section, own in needs.items():
            snapshot.health[section] = _together([readings[kind] for kind in own])
        self._look_up(snapshot, deadline)
        self._note_successes(snapshot)
        return snapshot

    def _read(self, kinds: list[str], deadline: float) -> dict[str, Reading]:
        readings = self._source.read(kinds, deadline) if kinds else {}
        missing = [kind for kind, reading in readings.items() if reading.unsupported]
        if missing and self._source_name != "cli" and self._has_commands():
            commands = open_source("cli", self._config, self._answers, self._memory)
            readings.update(commands.read(missing, deadline))
        return readings

    def _has_commands(self) -> bool:
        from .sources.cli.commands import find

        if isinstance(self._answers, Replay):
            manifest = self._answers.manifest
            return any(name.endswith(".txt") for name in (*manifest.answers, *manifest.failures))
        return bool(find(self._config.cli, "scontrol"))

    def _local_settings(self, deadline: float) -> Settings:
        if isinstance(self._answers, Replay):
            return Settings(cluster=self._answers.manifest.cluster)
        # Under the deadline, since slurm.conf is often on NFS.
        (reading,) = read_all({"": lambda _: local_settings(self._config)}, deadline).values()
        return reading.records or Settings()

    def _identify(self, now: int, local: Settings, settings: Settings) -> Snapshot:
        """The name comes from the config, else slurm.conf, else Slurm, else the last run."""
        config, answers = self._config, self._answers
        cluster = config.cluster or local.cluster or settings.cluster
        cluster = cluster or self._memory.get("cluster", str) or UNKNOWN_CLUSTER
        self._memory.put("cluster", cluster)
        return Snapshot(now, cluster, answers.node_name(config.node_name), settings)

    def _usage(self, snapshot: Snapshot, reading: Reading) -> object:
        from .usage.section import read_usage

        return read_usage(self._config, self._answers, snapshot.time, reading)

    def _look_up(self, snapshot: Snapshot, deadline: float) -> None:
        """Maps the users who have jobs to Unix groups and to the directory's attribute."""
        config, jobs = self._config, snapshot.health.get("jobs")
        if jobs is None or not (config.groups or config.ldap):
            return
        from .directory import ldap_values, unix_groups

        users = sorted({group.user for group in snapshot.jobs or ()})
        readers: dict[str, Reader] = {}
        if config.groups:
            readers["groups"] = partial(
                unix_groups.members, config.groups, users, self._memory, snapshot.time
            )
        if config.ldap:
            look_up = ldap_values.values_of
            readers["ldap"] = partial(
                look_up, config.ldap, users, self._memory, snapshot.time, deadline
            )
        readings = dict.fromkeys(readers, jobs) if jobs.error else read_all(readers, deadline)
        for name, reading in readings.items():
            setattr(snapshot, name, reading.records)
            snapshot.health[name] = replace(
                reading,
                records=None,
                partial=reading.partial or ("" if reading.error else jobs.partial),
                rejected=reading.rejected + jobs.rejected,
            )

    def _note_successes(self, snapshot: Snapshot) -> None:
        for section, reading in snapshot.health.items():
            if not reading.error:
                self._memory.put(f"success {section}", snapshot.time)
            last = self._memory.get(f"success {section}", int)
            if last:
                snapshot.last_success[section] = last


def _together(readings: list[Reading]) -> Reading:
    """A section's health, from that of its kinds, the first of which gives the rows."""
    duration = max(reading.duration for reading in readings)
    rejected = sum(reading.rejected for reading in readings)
    for reading in readings:
        if reading.error:
            return replace(reading, partial="", rejected=rejected, duration=duration)
    partial = next((reading.partial for reading in readings if reading.partial), "")
    return replace(readings[0], records=None, partial=partial, rejected=rejected, duration=duration)
