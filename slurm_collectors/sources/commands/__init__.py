"""The `cli` source: one Slurm command for each dataset, read as text while it arrives.

Text, because on a large cluster `--json` and `sinfo -N` cost many times as much. The modules that
a default collection does not need are imported by the reader that uses them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Callable, TypeVar

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.controller import Limit, Settings
from ...model.job_detail import JobDetail
from ...model.nodes import LocalNode, Node
from ...model.snapshot import SETTINGS, Dataset, Results, SectionStatus, Snapshot
from ...model.trouble import Daemon, NodeHistory
from ...state.cache import StateCache
from ..daemons import parse_daemons, ping_daemons
from ..dbd_cache import cached_query
from ..io import Chunks, LiveIO, lines_of
from ..jobs import QueueCollector
from ..readers import Bound, ProbeDeadline, bind, read_all
from ..slurm_conf import controller_count, hidden_from, local_values, says_all, settings_from
from . import controller, daemons, jobs, nodes, releases, runner, scheduler, shares

if TYPE_CHECKING:
    from ...model.limits import Holder, QosOptions

T = TypeVar("T")
Parser = Callable[[Iterable[str], SectionStatus], T]


def read(
    config: Config, io: LiveIO, cache: StateCache, datasets: Sequence[str], deadline: float
) -> Results:
    """Return a result for each dataset, from commands that run side by side."""
    probe_deadline = ProbeDeadline(
        deadline,
        Snapshot.daemons,
        Snapshot.node_history,
        Snapshot.preemptible_qos,
        Snapshot.qos_options,
    )
    source = _Readers(config, io, cache.until(deadline), deadline, probe_deadline)
    squeue = jobs.command(
        with_places=Snapshot.job_nodes in datasets,
        with_ended=Snapshot.ended_jobs in datasets,
        # No metric needs the ids, so only the commands that run once, as `show` and `record` do,
        # pay for them. Those use no cache.
        with_ids=Snapshot.queue in datasets or not io.uses_cache,
    )
    queue = QueueCollector(datasets)
    readers = (
        source.command(Snapshot.jobs, squeue, partial(jobs.parse_jobs, queue=queue.jobs)),
        source.command(Snapshot.partitions, nodes.PARTITIONS, nodes.parse_partitions),
        source.command(Snapshot.shares, shares.SHARES, shares.parse_shares),
        source.command(Snapshot.scheduler, scheduler.SCHEDULER, scheduler.parse_scheduler),
        source.command(Snapshot.licenses, controller.LICENSES, controller.parse_licenses),
        source.command(
            Snapshot.reservations, controller.RESERVATIONS, controller.parse_reservations
        ),
        bind(Snapshot.nodes, source.read_nodes),
        bind(Snapshot.local_node, source.read_local_node),
        bind(Snapshot.node_history, source.read_node_history),
        bind(Snapshot.job_details, source.read_job_details),
        bind(Snapshot.job_nodes, source.has_job_nodes),
        bind(Snapshot.ended_jobs, source.has_ended_jobs),
        bind(Snapshot.limits, source.read_limits),
        bind(Snapshot.limit_holders, source.read_limit_holders),
        bind(Snapshot.qos_options, source.read_qos_options),
        bind(Snapshot.daemons, source.read_daemons),
        bind(Snapshot.preemptible_qos, source.read_preemptible_qos),
        bind(SETTINGS, source.read_settings),
    )
    # squeue takes longest by far, so it starts first.
    in_order = [name for name in queue.datasets if name == Snapshot.jobs]
    in_order += [name for name in queue.datasets if name != Snapshot.jobs]
    results = read_all(in_order, dict(readers), deadline, probe_deadline=probe_deadline)
    queue.add_result(results)
    return results


class _Readers:
    """The reader of each dataset, for one collection."""

    def __init__(
        self,
        config: Config,
        io: LiveIO,
        cache: StateCache,
        deadline: float,
        probe_deadline: ProbeDeadline,
    ) -> None:
        self._config = config
        self._io = io
        self._cache = cache
        self._deadline = deadline
        self._probe_deadline = probe_deadline

    def command(self, dataset: Dataset[T], argv: Sequence[str], parse: Parser[T]) -> Bound:
        """Return the reader of a dataset that needs only one command and its parser."""
        return bind(dataset, partial(self._parse, dataset, argv, parse))

    def read_nodes(self, status: SectionStatus) -> list[Node]:
        all_nodes = self._parse("nodes", nodes.NODES, nodes.parse_nodes, status)
        self._mark_reserved(all_nodes, "reserved_nodes", nodes.RESERVED_NODES, status)
        return all_nodes

    def read_local_node(self, status: SectionStatus) -> LocalNode:
        from .local_node import local_node_command, parse_local_node

        name = self._io.node_name(self._config.node_name)
        parse = partial(parse_local_node, expected_name=name)
        local = self._parse("local_node", local_node_command(name), parse, status)
        argv = (*nodes.RESERVED_NODES, f"--nodes={name}")
        self._mark_reserved([local.node], "local_reserved", argv, status)
        return local

    def read_node_history(self, status: SectionStatus) -> NodeHistory:
        from . import node_history

        if not self._io.is_live:
            raise UnsupportedError("a recording has no history of the nodes")
        now = self._io.now()
        options = self._config.node_trouble
        key = f"node history {options.window} {options.quick}"
        query = partial(node_history.read, self._config, now, self._probe_deadline)
        history = cached_query(self._cache, key, NodeHistory, now, query)
        status.partial = history.partial
        if history.jobs_ended:
            status.rows = sum(history.jobs_ended.values())
        return history

    def read_job_details(self, status: SectionStatus) -> list[JobDetail]:
        from .job_details import read_job_details

        return read_job_details(self._open, status)

    def has_job_nodes(self, status: SectionStatus) -> bool:
        """Return True, since the jobs' own squeue gives their nodes when they are asked for."""
        return True

    def has_ended_jobs(self, status: SectionStatus) -> bool:
        """Return True if the jobs' own squeue was asked for ended jobs too.

        A recording shows that by an empty answer, and raises UnsupportedError if it has none.
        """
        with self._io.open("ended_jobs.txt", _empty_answer) as chunks:
            return not any(chunks)

    def read_limits(self, status: SectionStatus) -> list[Limit]:
        from .limits import LIMITS, parse_limits

        return self._parse("limits", LIMITS, parse_limits, status)

    def read_limit_holders(self, status: SectionStatus) -> list[Holder]:
        from .limit_holders import parse_holders
        from .limits import LIMITS

        return self._parse("limits", LIMITS, parse_holders, status)

    def read_qos_options(self, status: SectionStatus) -> dict[str, QosOptions]:
        from ...model.limits import QosOptions
        from .qos_options import ask, parse_qos_options

        def show_qos() -> dict[str, QosOptions]:
            ask_slurmdbd = partial(ask, self._config, self._deadline)
            with self._io.open("qos_options.txt", ask_slurmdbd) as chunks:
                return parse_qos_options(lines_of(chunks), status)

        query = partial(self._probe_deadline.answer, show_qos, "slurmdbd")
        now = self._io.now()
        return cached_query(
            self._cache, "QOS options", dict[str, QosOptions], now, query, keep_last_answer=True
        )

    def read_daemons(self, status: SectionStatus) -> list[Daemon]:
        controllers, database = daemons.checks(self._config, self._deadline)
        count = partial(controller_count, self._config)
        ping_all = partial(
            ping_daemons, controllers, database, count, self._probe_deadline, self._cache
        )
        with self._io.open("daemons.txt", ping_all) as chunks:
            pinged = parse_daemons(lines_of(chunks), status)
        # With no cache, or another source, the settings have the controller's whole version.
        if self._io.is_live and self._io.uses_cache and self._config.source == "cli":
            releases.add_release(pinged, self._config, self._cache, self._probe_deadline)
        return pinged

    def read_preemptible_qos(self, status: SectionStatus) -> dict[str, str]:
        show_qos = partial(self._parse, "qos", daemons.QOS, daemons.parse_qos, status)
        query = partial(self._probe_deadline.answer, show_qos, "slurmdbd")
        now = self._io.now()
        return cached_query(
            self._cache, "preemptible QOS", dict[str, str], now, query, keep_last_answer=True
        )

    def read_settings(self, status: SectionStatus) -> Settings:
        # `scontrol show config` costs two RPCs, so slurm.conf answers where it can. A recording
        # and `doctor` want the controller's own word.
        values = local_values(self._config) if self._io.uses_cache else {}
        if not says_all(values):
            with self._io.open("settings.txt", self._show_config) as chunks:
                values = controller.parse_config(lines_of(chunks), status)
        settings = settings_from(values)
        settings.hidden = hidden_from(str(self._io.uid), values, self._is_operator)
        return settings

    def _open(self, name: str, argv: Sequence[str]) -> contextlib.closing[Chunks]:
        """Run a command, or replay its answer. `name` is that answer's in a recording."""
        run = partial(runner.run, self._config.cli, argv, self._deadline)
        return self._io.open(f"{name}.txt", run)

    def _parse(self, name: str, argv: Sequence[str], parse: Parser[T], status: SectionStatus) -> T:
        """Return the records in a command's answer, which is `name` in a recording."""
        with self._open(name, argv) as chunks:
            return parse(lines_of(chunks), status)

    def _mark_reserved(
        self, candidates: list[Node], name: str, argv: Sequence[str], status: SectionStatus
    ) -> None:
        """Ask sinfo which nodes are reserved, if their states cannot say so, as in Slurm 20.11."""
        if not any(node.may_be_reserved for node in candidates):
            return
        try:
            with self._open(name, argv) as chunks:
                nodes.mark_reserved(candidates, lines_of(chunks))
        except UnsupportedError:
            # A recording that lacks this answer.
            pass
        except SourceError as error:
            status.partial = f"cannot tell which busy nodes are reserved: {error}"

    def _show_config(self) -> Chunks:
        """Yield only the lines of `scontrol show config` that we read: others may hold secrets."""
        chunks = runner.run(self._config.cli, controller.CONFIG, self._deadline)
        with contextlib.closing(chunks):
            for line in controller.config_lines(lines_of(chunks)):
                yield f"{line}\n".encode()

    def _is_operator(self) -> bool:
        """Return whether slurmctld lists this user as an operator or an administrator."""
        try:
            with self._open("users", controller.USERS) as chunks:
                return controller.is_operator(lines_of(chunks), self._io.uid)
        except SourceError:
            return False


def _empty_answer() -> Chunks:
    yield b""
