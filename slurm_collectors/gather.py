"""Reads each kind of data once, and puts the answers together as a Snapshot."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property, partial

from msgspec.structs import replace

from .caveats import flag_own_view, qualified
from .config import Config
from .errors import SourceError
from .fallback import CachedSettings, Commands
from .memory import Memory
from .model.controller import Settings
from .model.snapshot import Reading, Snapshot
from .sections import NEEDS
from .sources import Source, open_source
from .sources.answers import Answers, Replay
from .sources.readers import Reader, read_all
from .sources.slurm_conf import local_settings

# The ledger and the look-ups get this long even when Slurm has used up the deadline.
AFTER_SLURM = 1.5
UNKNOWN_CLUSTER = "unknown"
UNNAMED = (
    "slurmrestd does not name its cluster, so it is taken for {0}, which the commands on this"
    " host serve; if that is right, set `cluster: {0}`"
)


class Gatherer:
    def __init__(self, config: Config, answers: Answers, memory: Memory) -> None:
        self._config, self._answers, self._memory = config, answers, memory
        self._source_name = (
            answers.manifest.source if isinstance(answers, Replay) else config.source
        )
        self._source: Source = open_source(self._source_name, config, answers, memory)

    def gather(
        self, sections: Sequence[str], more_kinds: Sequence[str], deadline: float
    ) -> Snapshot:
        """`more_kinds` are read too, and have a health point under their own name."""
        now = self._answers.now()
        needs = {section: NEEDS[section] for section in sections}
        needs.update((kind, (kind,)) for kind in more_kinds)
        kinds = dict.fromkeys(kind for each in needs.values() for kind in each if kind != "usage")
        if "jobs" in kinds:
            # So that a partition with no jobs reads 0.
            kinds["partitions"] = None
        cached = self._memory.get("settings", CachedSettings)
        local = self._local_settings(deadline) if needs else Settings()
        # A host that reports only on itself asks for nothing else, unless it needs the name.
        is_unnamed = bool(kinds) and not (self._config.cluster or local.cluster or cached)
        # The ledger comes from the commands, which may serve another cluster than slurmrestd.
        checks_ledger = "usage" in needs and self._source_name == "rest"
        is_due = not (cached and cached.is_fresh(now))
        if is_unnamed or (is_due and (checks_ledger or set(kinds) - {"local_node"})):
            kinds["settings"] = None
        readings = self._source.read(list(kinds), deadline) if kinds else {}
        asked = readings.pop("settings", Reading())
        is_assumed = asked.unsupported and self._has_fallback()
        if is_assumed:
            asked = self._commands.settings(now, deadline)
        if asked.records:
            cached = CachedSettings(now, asked.records, is_assumed)
            self._memory.put("settings", cached)
        known = cached.settings if cached else None
        settings = known or local
        is_in_doubt = known is None and self._answers.uid and not asked.unsupported
        doubt = asked.error if is_in_doubt else ""
        missing = {kind: reading for kind, reading in readings.items() if reading.unsupported}
        readings = {kind: qualified(kind, each, settings, doubt) for kind, each in readings.items()}
        if settings.viewer:
            flag_own_view(readings, settings.viewer)
        if missing and self._has_fallback():
            filled = self._commands.fill_in(missing, settings.cluster, now, deadline)
            readings.update(filled)
        is_confirmed = (self._config.cluster or local.cluster or "").lower() == settings.cluster
        if cached and cached.is_assumed and not is_confirmed:
            for reading in readings.values():
                if not reading.error and not reading.partial:
                    reading.partial = UNNAMED.format(settings.cluster)
        deadline = max(deadline, time.monotonic() + AFTER_SLURM)
        if "usage" in needs:
            readings.update(read_all({"usage": partial(self._usage, now, settings)}, deadline))
        usage = readings.get("usage", Reading()).records
        cluster = self._name(local.cluster, settings.cluster, usage and usage.cluster)
        snapshot = Snapshot(now, cluster, self._answers.node_name(self._config.node_name), settings)
        for kind, reading in readings.items():
            setattr(snapshot, kind, reading.records)
        for section, own in needs.items():
            snapshot.health[section] = _together([readings[kind] for kind in own])
        self._look_up(snapshot, deadline)
        return snapshot

    def _has_fallback(self) -> bool:
        return self._source_name != "cli" and self._commands.exist()

    @cached_property
    def _commands(self) -> Commands:
        return Commands(self._config, self._answers, self._memory)

    def _local_settings(self, deadline: float) -> Settings:
        if isinstance(self._answers, Replay):
            return Settings(cluster=self._answers.manifest.cluster)
        if self._source_name == "rest":
            # This host's slurm.conf may be another cluster's.
            return Settings()
        # Under the deadline, since slurm.conf is often on NFS.
        (reading,) = read_all({"": lambda _: local_settings(self._config)}, deadline).values()
        return reading.records or Settings()

    def _name(self, *names: str | None) -> str:
        """The config's name, else the first of these, else that of the last run."""
        known = (self._config.cluster, *names, self._memory.get("cluster", str))
        cluster = next(filter(None, known), UNKNOWN_CLUSTER)
        self._memory.put("cluster", cluster)
        return cluster

    def _usage(self, now: int, settings: Settings, reading: Reading) -> object:
        from .usage.section import read_usage

        usage = read_usage(self._config, self._answers, now, reading)
        name = usage.cluster
        if name and settings.cluster and name != settings.cluster:
            raise SourceError(
                f"the ledger is that of cluster {name}, not {settings.cluster};"
                " give each cluster a state_dir of its own"
            )
        return usage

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

    def note_successes(self, snapshot: Snapshot) -> None:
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
