"""The `rest` source: one request to slurmrestd for each kind of data."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Callable
from urllib.parse import quote

import msgspec

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...memory import Memory
from ...model.controller import Settings
from ...model.nodes import LocalNode
from ...model.snapshot import Reading
from ..answers import Answers, Chunks
from ..cli.commands import find
from ..readers import read_all
from . import controller, job_details, jobs, nodes, scheduler
from .decode import Envelope, member
from .session import Session
from .settings import fetch_settings
from .tokens import Tokens

Parser = Callable[[Envelope, Reading], object]

_READS: dict[str, tuple[str, Parser]] = {
    "jobs": ("jobs", jobs.parse_jobs),
    # With the slash it keeps the default flags, and so the CPUs on each node.
    "job_details": ("jobs/", job_details.parse_job_details),
    "partitions": ("partitions", nodes.parse_partitions),
    "shares": ("shares", controller.parse_shares),
    "scheduler": ("diag", scheduler.parse_scheduler),
    "licenses": ("licenses", controller.parse_licenses),
    "reservations": ("reservations", controller.parse_reservations),
}


def _path(endpoint: str, version: int) -> str:
    if endpoint == "shares" and version < 40:
        raise UnsupportedError(f"slurmrestd's v0.0.{version} has no fair-share; it needs sshare")
    if endpoint == "partitions" and version == 39:
        # That version leaves out a partition's state.
        version = 38
    # The default adds DETAIL: the cores of every running job, one by one.
    query = "?flags=ALL" if endpoint == "jobs" and version >= 40 else ""
    return f"/slurm/v0.0.{version}/{endpoint}{query}"


class RestSource:
    def __init__(self, config: Config, answers: Answers, memory: Memory) -> None:
        self._config, self._answers, self._memory = config, answers, memory
        self._tokens = Tokens(config)

    def read(self, kinds: Sequence[str], deadline: float) -> dict[str, Reading]:
        session = Session(self._config, self._tokens, self._memory, deadline)
        tracked: set[str] = set()
        readers = {kind: partial(self._read, session, tracked, kind) for kind in kinds}
        readings = read_all(readers, deadline)
        settings, found = (readings.get(kind, Reading()).records for kind in ("settings", "nodes"))
        if settings and found and tracked and settings.tres is None:
            # What jobs show of their GPUs depends on these two, and the nodes give both away.
            settings.tres = sorted(tracked)
            settings.gres_types = ["gpu"] if any(node.gpus for node in found) else []
        return readings

    def _read(self, session: Session, tracked: set[str], kind: str, reading: Reading) -> object:
        if kind == "settings":
            return self._settings(session)
        if kind == "local_node":
            return self._local_node(session, reading)
        if kind == "nodes":
            with self._open(session, kind, "nodes") as members:
                return nodes.parse_nodes(members, reading, tracked)
        if kind not in _READS:
            raise UnsupportedError(f"slurmrestd does not give {kind}, which needs scontrol")
        endpoint, parse = _READS[kind]
        with self._open(session, kind, endpoint) as members:
            return parse(members, reading)

    @contextlib.contextmanager
    def _open(self, session: Session, name: str, endpoint: str) -> Iterator[Envelope]:
        ask = partial(session.get, partial(_path, endpoint))
        with self._answers.open(f"{name}.json", ask) as chunks, session.decoded(chunks) as members:
            yield members

    def _local_node(self, session: Session, reading: Reading) -> LocalNode:
        name = self._answers.node_name(self._config.node_name)
        try:
            with self._open(session, "local_node", f"node/{quote(name, safe='')}") as members:
                found = nodes.parse_nodes(members, reading, set())
        except SourceError as error:
            if "Invalid node name" in str(error) or str(error).endswith(f"query node {name}"):
                advice = "if Slurm knows this host by another name, set node_name"
                raise SourceError(f"{error}; {advice}") from None
            raise
        if not found:
            raise SourceError(reading.partial)
        with self._open(session, "local_partitions", "partitions") as members:
            partitions = nodes.parse_partitions(members, reading)
        reading.rows = 1
        return LocalNode(
            found[0], [each for each in partitions if each.name in found[0].partitions]
        )

    def _settings(self, session: Session) -> Settings:
        def ask() -> Chunks:
            settings = fetch_settings(session)
            if not settings.cluster and find(self._config.cli, "scontrol"):
                raise UnsupportedError("this slurmrestd does not name its cluster")
            yield msgspec.json.encode({"settings": settings})

        with self._answers.open("settings.json", ask) as chunks, session.decoded(chunks) as members:
            return member(members, "settings", Settings)
