"""The `rest` source: one request to slurmrestd for each dataset.

The samples above the parsers are of v0.0.42 unless they say otherwise. They are cut down to some of
the members that are read, and `{"number": 5}` is short for a number in an object (see values.py).
"""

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
from ...model.nodes import LocalNode, Node
from ...model.snapshot import SETTINGS, Dataset, Results, SectionStatus, Snapshot
from ...model.trouble import Daemon
from ...state.cache import StateCache
from ..commands.runner import find
from ..daemons import parse_daemons, ping_daemons
from ..dbd_cache import cached_query
from ..io import Chunks, LiveIO, lines_of
from ..jobs import QueueCollector
from ..readers import Bound, ProbeDeadline, bind, read_all
from .controller import parse_licenses, parse_reservations, parse_shares
from .daemons import controller_checks, database_checks, parse_qos
from .decode import Envelope, read_member
from .job_details import parse_job_details
from .jobs import parse_jobs
from .nodes import parse_nodes
from .partitions import parse_partitions, with_true_partitions
from .scheduler import parse_scheduler
from .session import Session
from .settings import fetch_settings
from .tokens import Tokens

T = TypeVar("T")
Parser = Callable[[Envelope, SectionStatus], T]

_FIRST_WITH_SHARES = 40
_FIRST_WITH_JOB_FLAGS = 40
_FIRST_WITH_QOS_MODES = 39
_WITHOUT_PARTITION_STATE = 39
_NODE_NAME_ADVICE = "if Slurm knows this host by another name, set node_name"


class RestSource:
    """Reads datasets from slurmrestd, and keeps the token from one collection to the next."""

    def __init__(self, config: Config, io: LiveIO, cache: StateCache) -> None:
        self._config = config
        self._io = io
        self._cache = cache
        self._tokens = Tokens(config)

    def read(self, datasets: Sequence[str], deadline: float) -> Results:
        """Return the records and the status of each dataset, which are read side by side."""
        cache = self._cache.until(deadline)
        session = Session(self._config, self._tokens, cache, deadline)
        probe_deadline = ProbeDeadline(deadline, Snapshot.daemons, Snapshot.preemptible_qos)
        readers = _Readers(self._config, self._io, cache, session, probe_deadline)

        tracked_tres: set[str] = set()
        with_places = Snapshot.job_nodes in datasets
        queue = QueueCollector(datasets)
        read_jobs = partial(parse_jobs, with_places=with_places, queue=queue.jobs)
        table = (
            readers.endpoint(Snapshot.nodes, "nodes", partial(parse_nodes, tracked=tracked_tres)),
            readers.endpoint(Snapshot.partitions, "partitions", parse_partitions),
            readers.endpoint(Snapshot.jobs, "jobs", read_jobs),
            # With the slash it keeps the default flags, and so the CPUs on each node.
            readers.endpoint(Snapshot.job_details, "jobs/", parse_job_details),
            readers.endpoint(Snapshot.shares, "shares", parse_shares),
            readers.endpoint(Snapshot.scheduler, "diag", parse_scheduler),
            readers.endpoint(Snapshot.licenses, "licenses", parse_licenses),
            readers.endpoint(Snapshot.reservations, "reservations", parse_reservations),
            bind(Snapshot.daemons, readers.daemons),
            bind(Snapshot.preemptible_qos, readers.preemptible_qos),
            bind(Snapshot.local_node, readers.local_node),
            bind(SETTINGS, readers.settings),
            # These two are in the answer for jobs, and need no request of their own.
            bind(Snapshot.job_nodes, lambda _: True),
            bind(Snapshot.ended_jobs, lambda _: True),
        )
        results = read_all(queue.datasets, dict(table), deadline, "slurmrestd", probe_deadline)
        queue.add_result(results)
        _complete_settings_from_nodes(results, tracked_tres)
        return results


class _Readers:
    """The readers of one collection. Every answer goes through `io`, which records or replays."""

    def __init__(
        self,
        config: Config,
        io: LiveIO,
        cache: StateCache,
        session: Session,
        probe_deadline: ProbeDeadline,
    ) -> None:
        self._config = config
        self._io = io
        self._cache = cache
        self._session = session
        self._probe_deadline = probe_deadline

    def endpoint(self, dataset: Dataset[T], endpoint: str, parse: Parser[T]) -> Bound:
        """Return the reader of a dataset that is one request and one parser."""

        def read(status: SectionStatus) -> T:
            with self._answer(dataset, endpoint) as answer:
                return parse(answer, status)

        return bind(dataset, read)

    def daemons(self, status: SectionStatus) -> list[Daemon]:
        """Return which of the controllers and slurmdbd are up."""

        def ping_all() -> Chunks:
            controllers = controller_checks(self._session)
            database = database_checks(self._session)
            # Only a ping that is answered tells how many controllers there are.
            return ping_daemons(
                controllers, database, lambda: None, self._probe_deadline, self._cache
            )

        with self._io.open("daemons.jsonl", ping_all) as chunks:
            return parse_daemons(lines_of(chunks), status)

    def preemptible_qos(self, status: SectionStatus) -> dict[str, str]:
        """Return what preemption does to the jobs of each QOS, which slurmdbd is seldom asked."""

        def read_qos() -> dict[str, str]:
            with self._answer("qos", "qos") as answer:
                return parse_qos(answer)

        ask = partial(self._probe_deadline.answer, read_qos, "slurmdbd")
        now = self._io.now()
        return cached_query(
            self._cache, "preemptible QOS", dict[str, str], now, ask, keep_last_answer=True
        )

    def local_node(self, status: SectionStatus) -> LocalNode:
        """Return this host's node and the partitions that it is in."""
        node = self._node_named(self._io.node_name(self._config.node_name), status)
        with self._answer("local_partitions", "partitions") as answer:
            all_partitions = parse_partitions(answer, status)
            node = with_true_partitions(node, answer)
        status.rows = 1
        partitions = [
            partition for partition in all_partitions if partition.name in node.partitions
        ]
        return LocalNode(node, partitions)

    def settings(self, status: SectionStatus) -> Settings:
        """Return the cluster's settings. A recording keeps only these: `/conf` may hold secrets."""

        def fetch() -> Chunks:
            settings = fetch_settings(self._session)
            if not settings.cluster and find(self._config.cli, "scontrol"):
                # This makes the collection ask scontrol instead.
                raise UnsupportedError("this slurmrestd does not name its cluster")
            yield msgspec.json.encode({"settings": settings})

        with self._recorded("settings.json", fetch) as answer:
            return read_member(answer, "settings", Settings)

    def _node_named(self, name: str, status: SectionStatus) -> Node:
        try:
            with self._answer("local_node", f"node/{quote(name, safe='')}") as answer:
                nodes = parse_nodes(answer, status, tracked=set())
        except SourceError as error:
            if _means_unknown_node(str(error), name):
                raise SourceError(f"{error}; {_NODE_NAME_ADVICE}") from None
            raise
        if not nodes:
            not_listed = f"slurmrestd does not list {name}; {_NODE_NAME_ADVICE}"
            raise SourceError(status.partial or not_listed)
        return nodes[0]

    def _answer(self, name: str, endpoint: str) -> contextlib.AbstractContextManager[Envelope]:
        """Return the answer of an endpoint, which a recording keeps as NAME.json."""
        path_of = partial(_path, endpoint)
        return self._recorded(f"{name}.json", lambda: self._session.get(path_of))

    @contextlib.contextmanager
    def _recorded(self, file_name: str, ask: Callable[[], Chunks]) -> Iterator[Envelope]:
        """Yield the JSON that `ask` gets, or in a replay that of the recording's file."""
        with self._io.open(file_name, ask) as chunks, self._session.decoded(chunks) as answer:
            yield answer


def _path(endpoint: str, version: int) -> str:
    """Return the path to ask for in an API version, such as `/slurm/v0.0.42/nodes`."""
    if endpoint == "shares" and version < _FIRST_WITH_SHARES:
        raise UnsupportedError(f"slurmrestd's v0.0.{version} has no fair-share; it needs sshare")
    if endpoint == "qos" and version < _FIRST_WITH_QOS_MODES:
        # It gives an empty PreemptMode both for the cluster's mode and for WITHIN alone.
        raise UnsupportedError(
            f"slurmrestd's v0.0.{version} lacks part of a QOS's PreemptMode; it needs sacctmgr"
        )
    if endpoint == "partitions" and version == _WITHOUT_PARTITION_STATE:
        version -= 1
    if endpoint == "jobs" and version >= _FIRST_WITH_JOB_FLAGS:
        # The default adds DETAIL: the cores of every running job, one by one.
        endpoint = "jobs?flags=ALL"
    api = "slurmdb" if endpoint == "qos" else "slurm"
    return f"/{api}/v0.0.{version}/{endpoint}"


def _means_unknown_node(failure: str, name: str) -> bool:
    """Return whether a failure quotes slurmrestd's words for a node that Slurm does not have.

    22.05 says "Invalid node name specified", and 24.11 only "Failure to query node NAME".
    """
    return "Invalid node name" in failure or failure.endswith(f"query node {name}")


def _complete_settings_from_nodes(results: Results, tracked_tres: set[str]) -> None:
    """Fill in AccountingStorageTRES and GresTypes where there is no `/conf` to give them.

    What jobs show of their GPUs depends on these two, and the nodes give both away.
    """
    settings = results.of(SETTINGS).records
    nodes = results.of(Snapshot.nodes).records
    if settings is None or settings.tres is not None:
        return
    if nodes and tracked_tres:
        settings.tres = sorted(tracked_tres)
        has_gpus = any(node.gpus for node in nodes)
        settings.gres_types = ["gpu"] if has_gpus else []
