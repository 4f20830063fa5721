"""The `cli` source: one Slurm command for each dataset, read as text while it arrives.

Text, because on a large cluster `--json` and `sinfo -N` cost many times as much.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Callable, TypeVar

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.controller import Limit, Settings
from ...model.job_detail import JobDetail
from ...model.nodes import LocalNode, Node
from ...model.snapshot import SETTINGS, Dataset, Results, SectionStatus, Snapshot
from ...model.trouble import Daemon, NodeHistory
from ...state.cache import StateCache
from ..daemons import parse_daemons, survey
from ..io import Chunks, LiveIO, lines_of
from ..readers import Bound, Patience, bind, read_all
from ..remembered import remembered
from ..slurm_conf import controller_count, hidden_from, local_values, says_all, settings_from
from . import commands, controller, daemons, jobs, nodes, scheduler, shares

T = TypeVar("T")
Parser = Callable[[Iterable[str], SectionStatus], T]


def read(
    config: Config, io: LiveIO, cache: StateCache, datasets: Sequence[str], deadline: float
) -> Results:
    cache = cache.until(deadline)
    patience = Patience(deadline, Snapshot.daemons, Snapshot.node_history, Snapshot.preemptible_qos)

    def answer(name: str, argv: Sequence[str]) -> contextlib.closing[Chunks]:
        return io.open(f"{name}.txt", partial(commands.run, config.cli, argv, deadline))

    def parsed(name: str, argv: Sequence[str], parse: Parser[T], status: SectionStatus) -> T:
        with answer(name, argv) as chunks:
            return parse(lines_of(chunks), status)

    def text(dataset: Dataset[T], argv: Sequence[str], parse: Parser[T]) -> Bound:
        return bind(dataset, partial(parsed, dataset, argv, parse))

    def mark_reserved(
        found: list[Node], name: str, argv: Sequence[str], status: SectionStatus
    ) -> None:
        try:
            if any(node.may_be_reserved for node in found):
                with answer(name, argv) as chunks:
                    nodes.mark_reserved(found, lines_of(chunks))
        except UnsupportedError:
            # A recording that lacks this answer.
            pass
        except SourceError as error:
            status.partial = f"cannot tell which busy nodes are reserved: {error}"

    def all_nodes(status: SectionStatus) -> list[Node]:
        found = parsed("nodes", nodes.NODES, nodes.parse_nodes, status)
        mark_reserved(found, "reserved_nodes", nodes.RESERVED_NODES, status)
        return found

    def local_node(status: SectionStatus) -> LocalNode:
        name = io.node_name(config.node_name)
        parse = partial(nodes.parse_local_node, asked=name)
        local = parsed("local_node", nodes.local_node_command(name), parse, status)
        argv = (*nodes.RESERVED_NODES, f"--nodes={name}")
        mark_reserved([local.node], "local_reserved", argv, status)
        return local

    def show_config() -> Chunks:
        with contextlib.closing(commands.run(config.cli, controller.CONFIG, deadline)) as run:
            yield from (f"{line}\n".encode() for line in controller.config_lines(lines_of(run)))

    def is_operator() -> bool:
        with contextlib.suppress(SourceError), answer("users", controller.USERS) as rows:
            return controller.is_operator(lines_of(rows), io.uid)
        return False

    def settings(status: SectionStatus) -> Settings:
        # `scontrol show config` costs two RPCs, so slurm.conf answers where it can. A recording
        # and `doctor` want the controller's own word.
        values = local_values(config) if io.uses_cache else {}
        if not says_all(values):
            with io.open("settings.txt", show_config) as chunks:
                values = controller.parse_config(lines_of(chunks), status)
        found = settings_from(values)
        found.hidden = hidden_from(str(io.uid), values, is_operator)
        return found

    def pings(status: SectionStatus) -> list[Daemon]:
        def count() -> int | None:
            return controller_count(config)

        ask = partial(survey, *daemons.questions(config, deadline), count, patience, cache)
        with io.open("daemons.txt", ask) as chunks:
            return parse_daemons(lines_of(chunks), status)

    def preemptible_qos(status: SectionStatus) -> dict[str, str]:
        ask = partial(parsed, "qos", daemons.QOS, daemons.parse_qos, status)
        patiently = partial(patience.answer, ask, "slurmdbd")
        return remembered(cache, "preemptible QOS", dict[str, str], io.now(), patiently, lasts=True)

    def history(status: SectionStatus) -> NodeHistory:
        from . import node_history

        if not io.is_live:
            raise UnsupportedError("a recording has no history of the nodes")
        ask = partial(node_history.read, config, io.now(), patience)
        key = f"node history {config.node_trouble.window} {config.node_trouble.quick}"
        found = remembered(cache, key, NodeHistory, io.now(), ask)
        status.partial, status.rows = found.partial, sum((found.jobs_ended or {}).values())
        return found

    def group_limits(status: SectionStatus) -> list[Limit]:
        from .limits import LIMITS, parse_limits

        return parsed("limits", LIMITS, parse_limits, status)

    def details(status: SectionStatus) -> list[JobDetail]:
        from .job_details import read_job_details

        return read_job_details(answer, status)

    def has_ended_jobs(status: SectionStatus) -> bool:
        # An empty answer, by which a recording shows that squeue was asked for them.
        with io.open("ended_jobs.txt", lambda: (chunk for chunk in [b""])) as chunks:
            return not any(chunks)

    squeue = jobs.command(Snapshot.job_nodes in datasets, Snapshot.ended_jobs in datasets)
    readers = (
        text(Snapshot.jobs, squeue, jobs.parse_jobs),
        bind(Snapshot.ended_jobs, has_ended_jobs),
        bind(Snapshot.job_nodes, lambda _: True),
        bind(Snapshot.daemons, pings),
        bind(Snapshot.preemptible_qos, preemptible_qos),
        bind(Snapshot.node_history, history),
        text(Snapshot.partitions, nodes.PARTITIONS, nodes.parse_partitions),
        text(Snapshot.shares, shares.SHARES, shares.parse_shares),
        text(Snapshot.scheduler, scheduler.SCHEDULER, scheduler.parse_scheduler),
        text(Snapshot.licenses, controller.LICENSES, controller.parse_licenses),
        text(Snapshot.reservations, controller.RESERVATIONS, controller.parse_reservations),
        bind(Snapshot.limits, group_limits),
        bind(Snapshot.nodes, all_nodes),
        bind(Snapshot.local_node, local_node),
        bind(Snapshot.job_details, details),
        bind(SETTINGS, settings),
    )
    # squeue takes longest by far, so it starts first.
    datasets = sorted(datasets, key=lambda name: name != Snapshot.jobs)
    return read_all(datasets, dict(readers), deadline, patience=patience)
