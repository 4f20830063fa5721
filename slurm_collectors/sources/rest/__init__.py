"""The `rest` source: one request to slurmrestd for each dataset."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Callable, TypeVar
from urllib.parse import quote

import msgspec

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.controller import Settings
from ...model.nodes import LocalNode
from ...model.snapshot import SETTINGS, Dataset, Results, SectionStatus, Snapshot
from ...model.trouble import Daemon
from ...state.cache import StateCache
from ..commands.commands import find
from ..daemons import parse_daemons, survey
from ..io import Chunks, LiveIO, lines_of
from ..readers import Bound, Patience, bind, read_all
from ..remembered import remembered
from . import controller, daemons, job_details, jobs, membership, nodes, scheduler
from .decode import Envelope, member
from .session import Session
from .settings import fetch_settings
from .tokens import Tokens

T = TypeVar("T")
Parser = Callable[[Envelope, SectionStatus], T]


def _path(endpoint: str, version: int) -> str:
    if endpoint == "shares" and version < 40:
        raise UnsupportedError(f"slurmrestd's v0.0.{version} has no fair-share; it needs sshare")
    if endpoint == "partitions" and version == 39:
        # That version leaves out a partition's state.
        version = 38
    # The default adds DETAIL: the cores of every running job, one by one.
    query = "?flags=ALL" if endpoint == "jobs" and version >= 40 else ""
    return f"/{'slurmdb' if endpoint == 'qos' else 'slurm'}/v0.0.{version}/{endpoint}{query}"


class RestSource:
    def __init__(self, config: Config, io: LiveIO, cache: StateCache) -> None:
        self._config, self._io, self._cache = config, io, cache
        self._tokens = Tokens(config)

    def read(self, datasets: Sequence[str], deadline: float) -> Results:
        cache = self._cache.until(deadline)
        session = Session(self._config, self._tokens, cache, deadline)
        patience = Patience(deadline, Snapshot.daemons, Snapshot.preemptible_qos)
        tracked: set[str] = set()

        def get(dataset: Dataset[T], endpoint: str, parse: Parser[T]) -> Bound:
            def read(status: SectionStatus) -> T:
                with self._open(session, dataset, endpoint) as members:
                    return parse(members, status)

            return bind(dataset, read)

        def pings(status: SectionStatus) -> list[Daemon]:
            ask = partial(survey, *daemons.questions(session), lambda: None, patience, cache)
            with self._io.open("daemons.jsonl", ask) as chunks:
                return parse_daemons(lines_of(chunks), status)

        def preemptible_qos(status: SectionStatus) -> dict[str, str]:
            def read() -> dict[str, str]:
                with self._open(session, "qos", "qos") as members:
                    return daemons.parse_qos(members, status)

            ask = partial(patience.answer, read, "slurmdbd")
            return remembered(cache, "preemptible QOS", dict[str, str], self._io.now(), ask, True)

        with_places = Snapshot.job_nodes in datasets
        readers = (
            bind(Snapshot.daemons, pings),
            bind(Snapshot.preemptible_qos, preemptible_qos),
            bind(Snapshot.job_nodes, lambda _: True),
            bind(Snapshot.ended_jobs, lambda _: True),
            get(Snapshot.nodes, "nodes", partial(nodes.parse_nodes, tracked=tracked)),
            get(Snapshot.partitions, "partitions", nodes.parse_partitions),
            get(Snapshot.jobs, "jobs", partial(jobs.parse_jobs, with_places=with_places)),
            # With the slash it keeps the default flags, and so the CPUs on each node.
            get(Snapshot.job_details, "jobs/", job_details.parse_job_details),
            get(Snapshot.shares, "shares", controller.parse_shares),
            get(Snapshot.scheduler, "diag", scheduler.parse_scheduler),
            get(Snapshot.licenses, "licenses", controller.parse_licenses),
            get(Snapshot.reservations, "reservations", controller.parse_reservations),
            bind(Snapshot.local_node, partial(self._local_node, session)),
            bind(SETTINGS, lambda _: self._settings(session)),
        )
        results = read_all(datasets, dict(readers), deadline, "slurmrestd", patience)
        settings, found = results.of(SETTINGS).records, results.of(Snapshot.nodes).records
        if settings and found and tracked and settings.tres is None:
            # What jobs show of their GPUs depends on these two, and the nodes give both away.
            settings.tres = sorted(tracked)
            settings.gres_types = ["gpu"] if any(node.gpus for node in found) else []
        return results

    @contextlib.contextmanager
    def _open(self, session: Session, name: str, endpoint: str) -> Iterator[Envelope]:
        ask = partial(session.get, partial(_path, endpoint))
        with self._io.open(f"{name}.json", ask) as chunks, session.decoded(chunks) as members:
            yield members

    def _local_node(self, session: Session, status: SectionStatus) -> LocalNode:
        name = self._io.node_name(self._config.node_name)
        advice = "if Slurm knows this host by another name, set node_name"
        try:
            with self._open(session, "local_node", f"node/{quote(name, safe='')}") as members:
                found = nodes.parse_nodes(members, status, set())
        except SourceError as error:
            if "Invalid node name" in str(error) or str(error).endswith(f"query node {name}"):
                raise SourceError(f"{error}; {advice}") from None
            raise
        if not found:
            raise SourceError(status.partial or f"slurmrestd does not list {name}; {advice}")
        with self._open(session, "local_partitions", "partitions") as members:
            partitions = nodes.parse_partitions(members, status)
            node = membership.with_true_partitions(found[0], members)
        status.rows = 1
        return LocalNode(node, [each for each in partitions if each.name in node.partitions])

    def _settings(self, session: Session) -> Settings:
        def ask() -> Chunks:
            settings = fetch_settings(session)
            if not settings.cluster and find(self._config.cli, "scontrol"):
                raise UnsupportedError("this slurmrestd does not name its cluster")
            yield msgspec.json.encode({"settings": settings})

        with self._io.open("settings.json", ask) as chunks, session.decoded(chunks) as members:
            return member(members, "settings", Settings)
