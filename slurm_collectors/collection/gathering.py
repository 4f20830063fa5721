"""Reads each dataset once, and puts the results together as a Snapshot."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Callable

from msgspec.structs import replace

from ..config import Config
from ..model.controller import Settings
from ..model.snapshot import SETTINGS, Results, SectionStatus, Snapshot
from ..sections import Section, function_of
from ..sources import Source, open_source
from ..sources.io import LiveIO, ReplayIO
from ..sources.readers import GRACE, Context, Threads, read_all
from ..state.cache import StateCache
from .cycle_mean import correct_cycle_mean
from .fallback import CachedSettings, Commands
from .section_status import KnownSettings, add_reader_result, judge_datasets, reader_result
from .visibility import flag_hidden_nodes, flag_own_view, flag_stale

# A section's own reader gets this long even when Slurm has used up the deadline.
LEAST_TO_READ = 1.5
UNKNOWN_CLUSTER = "unknown"


class Gatherer:
    """Reads the sections of one config, as often as it is asked to."""

    def __init__(self, config: Config, io: LiveIO, cache: StateCache) -> None:
        self._config = config
        self._io = io
        self._cache = cache
        self._threads = Threads()
        self._source_name = io.manifest.source if isinstance(io, ReplayIO) else config.source
        self._node_cluster: str | None = None

    def gather(self, sections: Sequence[Section], deadline: float) -> Snapshot:
        """Read Slurm and the sections' own readers side by side, and then those that follow."""
        now = self._io.now()
        identity = self._identify_host(sections, deadline)
        host = self._io.node_name(self._config.node_name)
        before_slurm = Snapshot(now, "", host)
        before_slurm.results = identity
        with_readers = [section for section in sections if section.reader]
        independent = [section for section in with_readers if not section.follows]
        wait_for_independent = self._start(independent, before_slurm, deadline)

        snapshot = Snapshot(now, "", host)
        local = self._local_settings(sections, deadline)
        known = self._read_slurm(sections, snapshot, local, deadline)
        served_cluster = snapshot.settings.cluster
        if _is_only_this_node(sections) and local.cluster:
            served_cluster = None
        snapshot.cluster = self._cluster_name(local.cluster, served_cluster)

        wait_for_followers = self._start(_due_followers(sections, snapshot), snapshot, deadline)
        results = wait_for_independent()
        results.update(wait_for_followers())
        for section in with_readers:
            result = reader_result(section, results, snapshot, served_cluster)
            add_reader_result(snapshot, section, result, known)

        health = snapshot.health
        snapshot.health = {
            section.name: replace(health[section.name], is_local=section.scope == "node")
            for section in sections
        }
        of_records = [status.cluster for status in health.values()]
        snapshot.cluster = self._cluster_name(local.cluster, served_cluster, *of_records)
        return snapshot

    def _identify_host(self, sections: Sequence[Section], deadline: float) -> Results:
        """Find out which node this host is, if a section that reports on it needs to know."""
        of_node = [section for section in sections if section.scope == "node"]
        if self._config.node_name:
            of_node = [section for section in of_node if section.reader]
        if not of_node or not self._io.is_live:
            return Results()
        from ..sources.node.identity import HOST_IDENTITY, identify_host

        # A section that asks Slurm for this node needs its name even where jobs have no cgroups.
        is_known_node = any(section.datasets for section in of_node)

        def identify(_: SectionStatus) -> object:
            return identify_host(self._config, self._io.host, is_known_node)

        # Under the deadline, since slurm.conf is often on NFS.
        wait = self._threads.start({HOST_IDENTITY: identify}, deadline)
        results = wait()
        identity = results.of(HOST_IDENTITY).records
        if identity:
            self._io.found_node_name = identity.name
            self._node_cluster = identity.cluster
        return results

    def _start(
        self, sections: Sequence[Section], snapshot: Snapshot, deadline: float
    ) -> Callable[[], Results]:
        """Start these sections' own readers, and return the function that waits for them."""
        deadline = max(deadline, time.monotonic() + LEAST_TO_READ)
        cache = self._cache.until(deadline + GRACE)

        def read(section: Section, status: SectionStatus) -> object:
            assert section.reader
            context = Context(self._config, self._io, cache, deadline, snapshot, status, section)
            return function_of(section.reader)(context)

        readers = {section.name: partial(read, section) for section in sections}
        return self._threads.start(readers, deadline)

    def _local_settings(self, sections: Sequence[Section], deadline: float) -> Settings:
        """Return what is known of the cluster without asking slurmctld."""
        # What Slurm's commands would ask may be another cluster than the one that slurmd serves.
        if _is_only_this_node(sections) and (self._node_cluster or not sections):
            return Settings(cluster=self._node_cluster)
        if isinstance(self._io, ReplayIO):
            return Settings(cluster=self._io.manifest.cluster)
        if self._source_name == "rest":
            # This host's slurm.conf may be another cluster's.
            return Settings()
        from ..sources.slurm_conf import local_settings

        # Under the deadline, since slurm.conf is often on NFS.
        results = read_all([SETTINGS], {SETTINGS: lambda _: local_settings(self._config)}, deadline)
        return results.of(SETTINGS).records or Settings()

    def _read_slurm(
        self, sections: Sequence[Section], snapshot: Snapshot, local: Settings, deadline: float
    ) -> KnownSettings:
        """Fill the snapshot with Slurm's records, its settings, and their sections' statuses."""
        cached = self._cache.get("settings", CachedSettings)
        datasets = _datasets_of(sections)
        if self._needs_settings(sections, local, cached, snapshot.time):
            datasets.append(SETTINGS)
        datasets += _preemption_datasets(datasets, local, cached)
        if datasets:
            snapshot.results = self._source(datasets, deadline)
        results = snapshot.results

        known = self._take_settings(snapshot, local, cached, deadline)
        settings = known.settings
        snapshot.settings = settings
        if settings.viewer:
            flag_own_view(results, settings.viewer)
        preempts_by_qos = _has_capacity(datasets) and settings.preempt_type == "qos"
        if preempts_by_qos and Snapshot.preemptible_qos not in datasets:
            # That was not known until the settings came.
            results.update(self._source([Snapshot.preemptible_qos], deadline))
        settings_of_filled = self._fill_in_from_commands(snapshot, deadline)

        flag_stale(results)
        correct_cycle_mean(snapshot, self._cache)
        flag_hidden_nodes(results, settings, self._source_name)
        for section in sections:
            if section.datasets:
                judge_datasets(section, snapshot, known, settings_of_filled)
        return known

    def _needs_settings(
        self, sections: Sequence[Section], local: Settings, cached: CachedSettings | None, now: int
    ) -> bool:
        """Return whether this collection must ask for the cluster's settings."""
        # A host that reports only on itself asks for nothing else, unless it needs the name.
        has_name = self._config.cluster or local.cluster or cached
        if not has_name and any(section.datasets for section in sections):
            return True
        if cached and cached.is_fresh(now):
            return False
        of_cluster = [section for section in sections if section.scope == "cluster"]
        if self._source_name == "rest":
            # A section's own reader may serve another cluster than slurmrestd.
            return bool(of_cluster)
        return any(
            section.datasets or section.private_data or section.unsupported
            for section in of_cluster
        )

    def _take_settings(
        self, snapshot: Snapshot, local: Settings, cached: CachedSettings | None, deadline: float
    ) -> KnownSettings:
        """Return the settings that were just read, else the cached ones, else the local ones."""
        answer = snapshot.results.of(SETTINGS)
        snapshot.results.pop(SETTINGS, None)
        is_of_commands = answer.status.unsupported and self._has_fallback()
        if is_of_commands:
            answer = self._commands.settings(snapshot.time, deadline)
        if answer.records:
            cached = CachedSettings(snapshot.time, answer.records, is_of_commands)
            self._cache.put("settings", cached)
        if cached:
            expected = (self._config.cluster or local.cluster or "").lower()
            is_assumed = cached.is_assumed and cached.settings.cluster != expected
            return KnownSettings(cached.settings, is_assumed=is_assumed)
        is_root = self._io.uid == 0
        if is_root or answer.status.unsupported:
            return KnownSettings(local)
        return KnownSettings(local, doubt=answer.status.error)

    def _fill_in_from_commands(self, snapshot: Snapshot, deadline: float) -> dict[str, Settings]:
        """Ask the commands for what the source lacks. Return the settings that hold for each."""
        results = snapshot.results
        missing = [name for name, result in results.items() if result.status.unsupported]
        if Snapshot.jobs in missing:
            # These two only change how the jobs are asked for.
            for name in (Snapshot.job_nodes, Snapshot.ended_jobs):
                if name in results:
                    missing.append(name)
        if not missing or not self._has_fallback():
            return {}
        cluster = snapshot.settings.cluster
        settings = self._commands.fill_in(results, missing, cluster, snapshot.time, deadline)
        return dict.fromkeys(missing, settings)

    def _has_fallback(self) -> bool:
        return self._source_name != "cli" and self._commands.exist()

    @cached_property
    def _source(self) -> Source:
        return open_source(self._source_name, self._config, self._io, self._cache)

    @cached_property
    def _commands(self) -> Commands:
        return Commands(self._config, self._io, self._cache)

    def _cluster_name(self, *names: str | None) -> str:
        """Return the config's name, else the first of these, else that of the last collection."""
        cluster = UNKNOWN_CLUSTER
        for name in (self._config.cluster, *names, self._cache.get("cluster", str)):
            if name:
                cluster = name
                break
        self._cache.put("cluster", cluster)
        return cluster


def _is_only_this_node(sections: Sequence[Section]) -> bool:
    """Return whether the sections report on this host alone, without the source."""
    return all(section.scope == "node" and not section.datasets for section in sections)


def _datasets_of(sections: Sequence[Section]) -> list[str]:
    datasets: list[str] = []
    for section in sections:
        datasets += [name for name in section.datasets + section.also_reads if name not in datasets]
    return datasets


def _has_capacity(datasets: list[str]) -> bool:
    return Snapshot.nodes in datasets and Snapshot.jobs in datasets


def _preemption_datasets(
    datasets: list[str], local: Settings, cached: CachedSettings | None
) -> list[str]:
    """Return what else the preemptible capacity needs, by what is known before Slurm is asked."""
    if not _has_capacity(datasets):
        return []
    preempt_type = cached.settings.preempt_type if cached else local.preempt_type
    is_unknown = preempt_type is None and not cached
    needed: list[str] = []
    if (preempt_type or is_unknown) and Snapshot.job_nodes not in datasets:
        needed.append(Snapshot.job_nodes)
    if preempt_type == "qos":
        needed.append(Snapshot.preemptible_qos)
    return needed


def _due_followers(sections: Sequence[Section], snapshot: Snapshot) -> list[Section]:
    """Return the sections that follow one which was read."""
    followers = [section for section in sections if section.reader and section.follows]
    return [section for section in followers if not snapshot.health[section.follows].error]
