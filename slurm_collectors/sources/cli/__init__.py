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
from ...model.controller import Settings
from ...model.nodes import LocalNode, Node
from ...model.snapshot import SETTINGS, Dataset, Results, SectionStatus, Snapshot
from ..io import Chunks, LiveIO, lines_of
from ..readers import Bound, bind, read_all
from ..slurm_conf import hidden_from, local_values, says_all, settings_from
from . import commands, controller, job_details, jobs, limits, nodes, scheduler, shares

T = TypeVar("T")
Parser = Callable[[Iterable[str], SectionStatus], T]


class CliSource:
    def __init__(self, config: Config, io: LiveIO) -> None:
        self._config, self._io = config, io

    def read(self, datasets: Sequence[str], deadline: float) -> Results:
        def text(dataset: Dataset[T], argv: Sequence[str], parse: Parser[T]) -> Bound:
            return bind(dataset, partial(self._parse, dataset, argv, parse, deadline))

        opener = partial(self._open, deadline=deadline)
        readers = (
            text(Snapshot.jobs, jobs.command(), jobs.parse_jobs),
            text(Snapshot.partitions, nodes.PARTITIONS, nodes.parse_partitions),
            text(Snapshot.shares, shares.SHARES, shares.parse_shares),
            text(Snapshot.scheduler, scheduler.SCHEDULER, scheduler.parse_scheduler),
            text(Snapshot.licenses, controller.LICENSES, controller.parse_licenses),
            text(Snapshot.reservations, controller.RESERVATIONS, controller.parse_reservations),
            text(Snapshot.limits, limits.LIMITS, limits.parse_limits),
            bind(Snapshot.nodes, partial(self._nodes, deadline)),
            bind(Snapshot.local_node, partial(self._local_node, deadline)),
            bind(Snapshot.job_details, partial(job_details.read_job_details, opener)),
            bind(SETTINGS, partial(self._settings, deadline)),
        )
        return read_all(datasets, dict(readers), deadline)

    def _parse(
        self,
        name: str,
        argv: Sequence[str],
        parse: Parser[T],
        deadline: float,
        status: SectionStatus,
    ) -> T:
        with self._open(name, argv, deadline) as chunks:
            return parse(lines_of(chunks), status)

    def _nodes(self, deadline: float, status: SectionStatus) -> list[Node]:
        found = self._parse("nodes", nodes.NODES, nodes.parse_nodes, deadline, status)
        self._mark_reserved(found, "reserved_nodes", nodes.RESERVED_NODES, deadline, status)
        return found

    def _local_node(self, deadline: float, status: SectionStatus) -> LocalNode:
        name = self._io.node_name(self._config.node_name)
        command = nodes.local_node_command(name)
        local = self._parse("local_node", command, nodes.parse_local_node, deadline, status)
        argv = (*nodes.RESERVED_NODES, f"--nodes={name}")
        self._mark_reserved([local.node], "local_reserved", argv, deadline, status)
        return local

    def _mark_reserved(
        self,
        found: list[Node],
        name: str,
        argv: Sequence[str],
        deadline: float,
        status: SectionStatus,
    ) -> None:
        if not any(node.may_be_reserved for node in found):
            return
        try:
            with self._open(name, argv, deadline) as chunks:
                nodes.mark_reserved(found, lines_of(chunks))
        except UnsupportedError:
            # A recording that lacks this answer.
            pass
        except SourceError as error:
            status.partial = f"cannot tell which busy nodes are reserved: {error}"

    def _open(self, name: str, argv: Sequence[str], deadline: float) -> contextlib.closing[Chunks]:
        ask = partial(commands.run, self._config.cli, argv, deadline)
        return self._io.open(f"{name}.txt", ask)

    def _settings(self, deadline: float, status: SectionStatus) -> Settings:
        # `scontrol show config` costs two RPCs, so slurm.conf answers where it can. A recording
        # and `doctor` want the controller's own word.
        values = local_values(self._config) if self._io.uses_cache else {}
        if not says_all(values):
            with self._io.open("settings.txt", partial(self._show_config, deadline)) as chunks:
                values = controller.parse_config(lines_of(chunks), status)
        settings, uid = settings_from(values), self._io.uid
        settings.hidden = hidden_from(str(uid), values, partial(self._is_operator, deadline))
        return settings

    def _is_operator(self, deadline: float) -> bool:
        with (
            contextlib.suppress(SourceError),
            self._open("users", controller.USERS, deadline) as rows,
        ):
            return controller.is_operator(lines_of(rows), self._io.uid)
        return False

    def _show_config(self, deadline: float) -> Chunks:
        with contextlib.closing(commands.run(self._config.cli, controller.CONFIG, deadline)) as run:
            yield from (f"{line}\n".encode() for line in controller.config_lines(lines_of(run)))
