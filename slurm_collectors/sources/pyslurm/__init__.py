"""The `pyslurm` source: one child process for each kind of data, which runs dump.py."""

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
from ...model.nodes import LocalNode
from ...model.snapshot import Reading
from ..answers import Answers, Chunks
from ..cli.commands import environment
from ..lines import lines_of
from ..process import CommandError, stream
from ..readers import read_all
from . import records, scheduler
from .dump import INSTALL

T = TypeVar("T")
Parser = Callable[[Iterable[Raw], Reading], T]

DUMP = str(Path(__file__).with_name("dump.py"))
_PARSERS: dict[str, Parser[object]] = {
    "nodes": records.parse_nodes,
    "partitions": records.parse_partitions,
    "jobs": records.parse_jobs,
    "scheduler": scheduler.parse_scheduler,
    "licenses": records.parse_licenses,
    "reservations": records.parse_reservations,
}
# These may be how this Python finds pyslurm.
_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_LINE = msgspec.json.Decoder(tuple[str, Raw])


class PyslurmSource:
    def __init__(self, config: Config, answers: Answers) -> None:
        self._config, self._answers = config, answers

    def read(self, kinds: Sequence[str], deadline: float) -> dict[str, Reading]:
        return read_all({kind: partial(self._read, kind, deadline) for kind in kinds}, deadline)

    def _read(self, kind: str, deadline: float, reading: Reading) -> object:
        if kind == "local_node":
            return self._local_node(deadline, reading)
        if kind == "settings":
            parse = partial(records.parse_settings, self._answers.uid)
            return self._dump(kind, [kind], parse, deadline, reading)
        if kind not in _PARSERS:
            raise UnsupportedError(f"pyslurm does not give {kind}, which needs Slurm's commands")
        return self._dump(kind, [kind], _PARSERS[kind], deadline, reading)

    def _local_node(self, deadline: float, reading: Reading) -> LocalNode:
        name = self._answers.node_name(self._config.node_name)
        nodes = self._dump("local_node", ["nodes", name], records.parse_nodes, deadline, reading)
        parse = records.parse_partitions
        partitions = self._dump("local_partitions", ["partitions"], parse, deadline, reading)
        node = records.only(nodes, reading)
        return LocalNode(node, [each for each in partitions if each.name in node.partitions])

    def _dump(
        self, name: str, arguments: list[str], parse: Parser[T], deadline: float, reading: Reading
    ) -> T:
        ask = partial(self._run, arguments, deadline)
        with self._answers.open(f"{name}.jsonl", ask) as chunks:
            return parse(_rows(chunks), reading)

    def _run(self, arguments: list[str], deadline: float) -> Chunks:
        env = environment(self._config.cli)
        env.update((name, os.environ[name]) for name in _PYTHON_VARIABLES if name in os.environ)
        try:
            yield from stream([sys.executable, DUMP, *arguments], env, deadline)
        except SourceError as error:
            # A crash is how a build for another Slurm most often shows.
            has_crashed = isinstance(error, CommandError) and "killed by signal" in str(error)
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
