"""Reads each dataset once, and puts the results together as a Snapshot."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import Callable

from msgspec.structs import replace

from ..config import Config
from ..model.controller import Settings
from ..model.snapshot import SETTINGS, ReadResult, Results, SectionStatus, Snapshot
from ..sections import Section
from ..sources import Source, open_source
from ..sources.io import LiveIO, ReplayIO
from ..sources.readers import GRACE, Context, Threads, read_all
from ..sources.slurm_conf import local_settings
from ..state.cache import StateCache
from .cycle_mean import correct_cycle_mean
from .fallback import CachedSettings, Commands
from .visibility import apply_private_data, flag_hidden_nodes, flag_own_view, flag_stale

# A section's own reader gets this long even when Slurm has used up the deadline.
LEAST_TO_READ = 1.5
UNKNOWN_CLUSTER = "unknown"
UNNAMED = (
    "slurmrestd does not name its cluster, so it is taken for {0}, which the commands on this"
    " host serve; if that is right, set `cluster: {0}`"
)


class Gatherer:
    def __init__(self, config: Config, io: LiveIO, cache: StateCache) -> None:
        self._config, self._io, self._cache, self._threads = config, io, cache, Threads()
        self._source_name = io.manifest.source if isinstance(io, ReplayIO) else config.source
        self._node_cluster: str | None = None

    def gather(self, sections: Sequence[Section], deadline: float) -> Snapshot:
        now = self._io.now()
        identity = self._identify_host(sections, deadline)
        host = self._io.node_name(self._config.node_name)
        snapshot = Snapshot(now, "", host)
        with_readers = [each for each in sections if each.reader]
        before_slurm = Snapshot(now, "", host)
        before_slurm.results = identity
        early = self._start([s for s in with_readers if not s.follows], before_slurm, deadline)
        # What Slurm's commands would ask may be another cluster than the one that slurmd serves.
        is_only_node = all(each.scope == "node" and not each.datasets for each in sections)
        if is_only_node and (self._node_cluster or not sections):
            local = Settings(cluster=self._node_cluster)
        else:
            local = self._local_settings(deadline)
        self._read_slurm(sections, snapshot, local, deadline)
        served = None if is_only_node and local.cluster else snapshot.settings.cluster
        health = snapshot.health
        snapshot.cluster = self._name(local.cluster, served)
        followers = [s for s in with_readers if s.follows and not health[s.follows].error]
        late = self._start(followers, snapshot, deadline)
        results = {**early(), **late()}
        for section in with_readers:
            result = results.get(section.name) or ReadResult(replace(health[section.follows]))
            status = result.status
            if status.cluster and served and status.cluster != served:
                cause = f"its records are those of cluster {status.cluster}, not {served}"
                fix = "state_dir" if section.needs_sync else "config"
                result = ReadResult(SectionStatus(f"{cause}; give each cluster its own {fix}"))
            elif section in followers:
                if not status.partial and not status.error:
                    status.partial = health[section.follows].partial
                status.rejected += health[section.follows].rejected
            snapshot.results[section.name] = result
            health[section.name] = result.status
        snapshot.health = {
            each.name: replace(health[each.name], is_local=each.scope == "node")
            for each in sections
        }
        snapshot.cluster = self._name(local.cluster, served, *(s.cluster for s in health.values()))
        return snapshot

    def _identify_host(self, sections: Sequence[Section], deadline: float) -> Results:
        """Find out which node this host is, if a section that reports on it needs to know."""
        of_node = [each for each in sections if each.scope == "node"]
        if self._config.node_name:
            of_node = [each for each in of_node if each.reader]
        if not of_node or not self._io.is_live:
            return Results()
        from ..sources.node.identity import HOST_IDENTITY, identify_host

        # A section that asks Slurm for this node needs its name even where jobs have no cgroups.
        is_known_node = any(each.datasets for each in of_node)

        def identify(_: SectionStatus) -> object:
            return identify_host(self._config, self._io.host, is_known_node)

        # Under the deadline, since slurm.conf is often on NFS.
        results = self._threads.start({HOST_IDENTITY: identify}, deadline)()
        if identity := results.of(HOST_IDENTITY).records:
            self._io.found_node_name = identity.name
            self._node_cluster = identity.cluster
        return results

    def _start(
        self, sections: Sequence[Section], snapshot: Snapshot, deadline: float
    ) -> Callable[[], Results]:
        deadline = max(deadline, time.monotonic() + LEAST_TO_READ)
        cache = self._cache.until(deadline + GRACE)

        def read(section: Section, status: SectionStatus) -> object:
            reader = section.reader
            if not callable(reader):
                reader = import_module(f"..{reader}", __package__).read
            return reader(Context(self._config, self._io, cache, deadline, snapshot, status))

        return self._threads.start({each.name: partial(read, each) for each in sections}, deadline)

    def _read_slurm(
        self, sections: Sequence[Section], snapshot: Snapshot, local: Settings, deadline: float
    ) -> None:
        now, cached = snapshot.time, self._cache.get("settings", CachedSettings)
        datasets = [*dict.fromkeys(d for s in sections for d in (*s.datasets, *s.also_reads))]
        # A host that reports only on itself asks for nothing else, unless it needs the name.
        is_unnamed = datasets and not (self._config.cluster or local.cluster or cached)
        # A reader of its own may serve another cluster than slurmrestd.
        is_rest = self._source_name == "rest"
        is_needed = any(s.scope == "cluster" and (s.datasets or is_rest) for s in sections)
        if is_unnamed or (is_needed and not (cached and cached.is_fresh(now))):
            datasets.append(SETTINGS)
        # Jobs' nodes are asked for only on a cluster that preempts, or of which nothing is known.
        preempt_type = (cached.settings if cached else local).preempt_type
        may_preempt = preempt_type or (preempt_type is None and not cached)
        has_capacity = Snapshot.nodes in datasets and Snapshot.jobs in datasets
        if has_capacity and may_preempt and Snapshot.job_nodes not in datasets:
            datasets.append(Snapshot.job_nodes)
        if has_capacity and preempt_type == "qos":
            datasets.append(Snapshot.preemptible_qos)
        results = snapshot.results = self._source(datasets, deadline) if datasets else Results()
        asked = results.of(SETTINGS)
        results.pop(SETTINGS, None)
        is_assumed = asked.status.unsupported and self._has_fallback()
        if is_assumed:
            asked = self._commands.settings(now, deadline)
        if asked.records:
            cached = CachedSettings(now, asked.records, is_assumed)
            self._cache.put("settings", cached)
        settings = theirs = snapshot.settings = cached.settings if cached else local
        is_in_doubt = not cached and self._io.uid and not asked.status.unsupported
        if settings.viewer:
            flag_own_view(results, settings.viewer)
        if has_capacity and settings.preempt_type == "qos" != preempt_type:
            results.update(self._source([Snapshot.preemptible_qos], deadline))
        missing = [name for name, result in results.items() if result.status.unsupported]
        if Snapshot.jobs in missing:
            missing += [
                name for name in (Snapshot.job_nodes, Snapshot.ended_jobs) if name in results
            ]
        if is_filled := missing and self._has_fallback():
            theirs = self._commands.fill_in(results, missing, settings.cluster, now, deadline)
        flag_stale(results)
        correct_cycle_mean(snapshot, self._cache)
        flag_hidden_nodes(results, settings, self._source_name)
        is_confirmed = (self._config.cluster or local.cluster or "").lower() == settings.cluster
        for section in (each for each in sections if each.datasets):
            is_theirs = is_filled and not set(missing).isdisjoint(section.datasets)
            seen, doubt = (theirs, "") if is_theirs else (settings, asked.status.error)
            status = _together([results[dataset].status for dataset in section.datasets])
            status = apply_private_data(section, status, seen, doubt if is_in_doubt else "")
            if section.unsupported and (why := section.unsupported(seen)):
                status = SectionStatus(why, unsupported=True)
                results[section.datasets[0]] = ReadResult(status)
            if cached and cached.is_assumed and not (is_confirmed or status.error):
                status.partial = status.partial or UNNAMED.format(settings.cluster)
            snapshot.health[section.name] = status

    def _has_fallback(self) -> bool:
        return self._source_name != "cli" and self._commands.exist()

    @cached_property
    def _source(self) -> Source:
        return open_source(self._source_name, self._config, self._io, self._cache)

    @cached_property
    def _commands(self) -> Commands:
        return Commands(self._config, self._io, self._cache)

    def _local_settings(self, deadline: float) -> Settings:
        if isinstance(self._io, ReplayIO):
            return Settings(cluster=self._io.manifest.cluster)
        if self._source_name == "rest":
            # This host's slurm.conf may be another cluster's.
            return Settings()
        # Under the deadline, since slurm.conf is often on NFS.
        results = read_all([SETTINGS], {SETTINGS: lambda _: local_settings(self._config)}, deadline)
        return results.of(SETTINGS).records or Settings()

    def _name(self, *names: str | None) -> str:
        """The config's name, else the first of these, else that of the last run."""
        known = (self._config.cluster, *names, self._cache.get("cluster", str))
        cluster = next(filter(None, known), UNKNOWN_CLUSTER)
        self._cache.put("cluster", cluster)
        return cluster


def _together(statuses: list[SectionStatus]) -> SectionStatus:
    """A section's status, from those of its datasets, the first of which gives the rows."""
    failed = next((status for status in statuses if status.error), None)
    return replace(
        failed or statuses[0],
        partial="" if failed else next((each.partial for each in statuses if each.partial), ""),
        rejected=sum(status.rejected for status in statuses),
        duration=max(status.duration for status in statuses),
    )
