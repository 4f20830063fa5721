"""The `pyslurm` source: one child process for each dataset, which runs dump.py."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Callable, TypeVar

import msgspec
from msgspec import Raw

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.controller import Settings
from ...model.nodes import LocalNode
from ...model.snapshot import SETTINGS, Dataset, Results, SectionStatus, Snapshot
from ..commands.commands import environment
from ..io import Chunks, LiveIO, lines_of
from ..process import CommandError, stream
from ..readers import Bound, bind, read_all
from ..slurm_conf import local_settings
from . import records
from .dump import INSTALL

T = TypeVar("T")
Parser = Callable[[Iterable[Raw], SectionStatus], T]

DUMP = str(Path(__file__).with_name("dump.py"))
# These may be how this Python finds pyslurm.
_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_LINE = msgspec.json.Decoder(tuple[str, Raw])


def read(config: Config, io: LiveIO, datasets: Sequence[str], deadline: float) -> Results:
    def parsed(name: str, arguments: list[str], parse: Parser[T], status: SectionStatus) -> T:
        with io.open(f"{name}.jsonl", partial(_run, config, arguments, deadline)) as chunks:
            return parse(_rows(chunks), status)

    def dump(dataset: Dataset[T], parse: Parser[T], *arguments: str) -> Bound:
        return bind(dataset, partial(parsed, dataset, [dataset, *arguments], parse))

    def local_node(status: SectionStatus) -> LocalNode:
        name = io.node_name(config.node_name)
        nodes = parsed("local_node", ["nodes", name], records.parse_nodes, status)
        partitions = parsed("local_partitions", ["partitions"], records.parse_partitions, status)
        node, status.rows = records.only(nodes, status), 1
        return LocalNode(node, [each for each in partitions if each.name in node.partitions])

    def settings(status: SectionStatus) -> Settings:
        found = parsed(SETTINGS, [SETTINGS], partial(records.parse_settings, io.uid), status)
        if found.preempt_type and found.preempt_parameters is None and io.is_live:
            # pyslurm 24.11 does not give them.
            found.preempt_parameters = local_settings(config).preempt_parameters
        return found

    readers = (
        dump(Snapshot.nodes, records.parse_nodes),
        dump(Snapshot.partitions, records.parse_partitions),
        dump(Snapshot.jobs, records.parse_jobs, *["places"] * (Snapshot.job_nodes in datasets)),
        bind(Snapshot.job_nodes, lambda _: True),
        bind(Snapshot.ended_jobs, lambda _: True),
        dump(Snapshot.scheduler, records.parse_scheduler),
        dump(Snapshot.licenses, records.parse_licenses),
        dump(Snapshot.reservations, records.parse_reservations),
        bind(SETTINGS, settings),
        bind(Snapshot.local_node, local_node),
    )
    return read_all(datasets, dict(readers), deadline, "pyslurm")


def _run(config: Config, arguments: list[str], deadline: float) -> Chunks:
    env = environment(config.cli)
    env.update((name, os.environ[name]) for name in _PYTHON_VARIABLES if name in os.environ)
    try:
        yield from stream([sys.executable, DUMP, *arguments], env, deadline)
    except SourceError as error:
        # A crash is how a build for another Slurm most often shows.
        has_crashed = isinstance(error, CommandError) and error.status < 0
        advice = f"; if Slurm was upgraded, {INSTALL}" if has_crashed else ""
        raise SourceError(f"pyslurm in {error}{advice}") from None


def _rows(chunks: Chunks) -> Iterator[Raw]:
    ending, cause = "", ""
    for line in lines_of(chunks):
        try:
            tag, value = _LINE.decode(line)
            if tag != "row":
                ending, cause = tag, msgspec.json.decode(value, type=str)
                continue
        except msgspec.DecodeError:
            raise SourceError(f"pyslurm's process printed {line[:60]!r}, not a record") from None
        yield value
    if ending == "unsupported":
        raise UnsupportedError(cause)
    if ending != "end":
        raise SourceError(cause or "pyslurm ended its process before the answer was whole")
