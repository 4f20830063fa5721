"""The `cli` source: one Slurm command for each kind of data, read as text while it arrives.

Text, because on a large cluster `--json` and `sinfo -N` cost many times as much.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Callable, cast

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.controller import Settings
from ...model.nodes import LocalNode, Node
from ...model.snapshot import Reading
from ..answers import Answers, Chunks
from ..lines import lines_of
from ..readers import read_all
from ..slurm_conf import local_values, says_all, settings_from
from . import commands, controller, job_details, jobs, limits, nodes, scheduler, shares

Parser = Callable[[Iterable[str], Reading], object]

READS: dict[str, tuple[Sequence[str], Parser]] = {
    "jobs": (jobs.JOBS, jobs.parse_jobs),
    "nodes": (nodes.NODES, nodes.parse_nodes),
    "partitions": (nodes.PARTITIONS, nodes.parse_partitions),
    "shares": (shares.SHARES, shares.parse_shares),
    "scheduler": (scheduler.SCHEDULER, scheduler.parse_scheduler),
    "licenses": (controller.LICENSES, controller.parse_licenses),
    "reservations": (controller.RESERVATIONS, controller.parse_reservations),
    "limits": (limits.LIMITS, limits.parse_limits),
}


class CliSource:
    def __init__(self, config: Config, answers: Answers) -> None:
        self._config, self._answers = config, answers

    def read(self, kinds: Sequence[str], deadline: float) -> dict[str, Reading]:
        return read_all({kind: partial(self._read, kind, deadline) for kind in kinds}, deadline)

    def _read(self, kind: str, deadline: float, reading: Reading) -> object:
        if kind == "settings":
            return self._settings(deadline, reading)
        if kind == "job_details":
            return job_details.read_job_details(partial(self._open, deadline=deadline), reading)
        if kind == "local_node":
            return self._local_node(deadline, reading)
        argv, parse = (jobs.command(), jobs.parse_jobs) if kind == "jobs" else READS[kind]
        with self._open(kind, argv, deadline) as chunks:
            records = parse(lines_of(chunks), reading)
        if kind == "nodes":
            found = cast(list[Node], records)
            self._mark_reserved(found, "reserved_nodes", nodes.RESERVED_NODES, deadline, reading)
        return records

    def _local_node(self, deadline: float, reading: Reading) -> LocalNode:
        name = self._answers.node_name(self._config.node_name)
        with self._open("local_node", nodes.local_node_command(name), deadline) as chunks:
            local = nodes.parse_local_node(lines_of(chunks), reading)
        argv = (*nodes.RESERVED_NODES, f"--nodes={name}")
        self._mark_reserved([local.node], "local_reserved", argv, deadline, reading)
        return local

    def _mark_reserved(
        self, found: list[Node], name: str, argv: Sequence[str], deadline: float, reading: Reading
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
            reading.partial = f"cannot tell which busy nodes are reserved: {error}"

    def _open(self, name: str, argv: Sequence[str], deadline: float) -> contextlib.closing[Chunks]:
        ask = partial(commands.run, self._config.cli, argv, deadline)
        return self._answers.open(f"{name}.txt", ask)

    def _settings(self, deadline: float, reading: Reading) -> Settings:
        # `scontrol show config` costs two RPCs, so slurm.conf answers where it can. A recording
        # and `doctor` want the controller's own word.
        values = local_values(self._config) if self._answers.remembers else {}
        if not says_all(values):
            with self._answers.open("settings.txt", partial(self._show_config, deadline)) as chunks:
                values = controller.parse_config(lines_of(chunks), reading)
        settings, uid = settings_from(values), self._answers.uid
        settings.hidden = controller.hidden_from(uid, values)
        if settings.hidden:
            users = self._open("users", controller.USERS, deadline)
            with contextlib.suppress(SourceError), users as chunks:
                if controller.is_operator(lines_of(chunks), uid):
                    settings.hidden = []
        return settings

    def _show_config(self, deadline: float) -> Chunks:
        with contextlib.closing(commands.run(self._config.cli, controller.CONFIG, deadline)) as run:
            yield from (f"{line}\n".encode() for line in controller.config_lines(lines_of(run)))
