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
from ..commands.runner import environment
from ..io import Chunks, LiveIO, lines_of
from ..jobs import QueueCollector
from ..process import CommandError, stream
from ..readers import Bound, bind, read_all
from ..slurm_conf import local_settings
from . import nodes, records
from .dump import INSTALL_ADVICE

T = TypeVar("T")
Parser = Callable[[Iterable[Raw], SectionStatus], T]

DUMP_SCRIPT = str(Path(__file__).with_name("dump.py"))
# These may be how this Python finds pyslurm.
_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_LINE_DECODER = msgspec.json.Decoder(tuple[str, Raw])


def read(config: Config, io: LiveIO, datasets: Sequence[str], deadline: float) -> Results:
    """Return the records and the status of each dataset, which are read side by side."""
    readers = _Readers(config, io, deadline)
    queue = QueueCollector(datasets)
    job_options = []
    if Snapshot.job_nodes in datasets:
        job_options.append("places")
    if Snapshot.queue in datasets:
        job_options.append("ids")
    table = (
        readers.dump(Snapshot.nodes, nodes.parse_nodes),
        readers.dump(Snapshot.partitions, nodes.parse_partitions),
        readers.dump(Snapshot.jobs, partial(records.parse_jobs, queue=queue.jobs), job_options),
        readers.dump(Snapshot.scheduler, records.parse_scheduler),
        readers.dump(Snapshot.licenses, records.parse_licenses),
        readers.dump(Snapshot.reservations, records.parse_reservations),
        bind(Snapshot.local_node, readers.local_node),
        bind(SETTINGS, readers.settings),
        # These two are in the dump of jobs, and need no process of their own.
        bind(Snapshot.job_nodes, lambda _: True),
        bind(Snapshot.ended_jobs, lambda _: True),
    )
    results = read_all(queue.datasets, dict(table), deadline, "pyslurm")
    queue.add_result(results)
    return results


class _Readers:
    """The readers of one collection. Every dump goes through `io`, which records or replays."""

    def __init__(self, config: Config, io: LiveIO, deadline: float) -> None:
        self._config = config
        self._io = io
        self._deadline = deadline

    def dump(self, dataset: Dataset[T], parse: Parser[T], options: Sequence[str] = ()) -> Bound:
        """Return the reader of a dataset that dump.py knows by the same name."""
        return bind(dataset, partial(self._read, dataset, [dataset, *options], parse))

    def local_node(self, status: SectionStatus) -> LocalNode:
        """Return this host's node and the partitions that it is in."""
        name = self._io.node_name(self._config.node_name)
        named_nodes = self._read("local_node", ["nodes", name], nodes.parse_nodes, status)
        partitions = self._read("local_partitions", ["partitions"], nodes.parse_partitions, status)
        node = records.only_record(named_nodes, status)
        status.rows = 1
        partitions = [partition for partition in partitions if partition.name in node.partitions]
        return LocalNode(node, partitions)

    def settings(self, status: SectionStatus) -> Settings:
        """Return the cluster's settings."""
        parse = partial(records.parse_settings, self._io.uid)
        settings = self._read(SETTINGS, [SETTINGS], parse, status)
        if settings.preempt_type and settings.preempt_parameters is None and self._io.is_live:
            # pyslurm 24.11 does not give PreemptParameters, so they come from slurm.conf.
            settings.preempt_parameters = local_settings(self._config).preempt_parameters
        return settings

    def _read(self, name: str, arguments: list[str], parse: Parser[T], status: SectionStatus) -> T:
        """Parse what dump.py prints for these arguments, which a recording keeps as NAME.jsonl."""
        run = partial(_run_dump, self._config, arguments, self._deadline)
        with self._io.open(f"{name}.jsonl", run) as chunks:
            return parse(_rows(chunks), status)


def _run_dump(config: Config, arguments: list[str], deadline: float) -> Chunks:
    """Yield what dump.py prints. It runs in the environment that Slurm's commands get."""
    env = environment(config.cli)
    for name in _PYTHON_VARIABLES:
        if name in os.environ:
            env[name] = os.environ[name]
    try:
        yield from stream([sys.executable, DUMP_SCRIPT, *arguments], env, deadline)
    except SourceError as error:
        message = f"pyslurm in {error}"
        # A crash is how a build for another Slurm most often shows.
        was_killed_by_signal = isinstance(error, CommandError) and error.status < 0
        if was_killed_by_signal:
            message += f"; if Slurm was upgraded, {INSTALL_ADVICE}"
        raise SourceError(message) from None


# ["row", {"name": "matlab", "total": 10, "in_use": 3, "available": 7, "remote": 0}]
# ["end", ""]
def _rows(chunks: Chunks) -> Iterator[Raw]:
    """Yield each row of a dump, still as JSON. Raises SourceError unless the dump ends well."""
    ending = ""
    cause = ""
    for line in lines_of(chunks):
        try:
            tag, value = _LINE_DECODER.decode(line)
            if tag != "row":
                ending = tag
                cause = msgspec.json.decode(value, type=str)
                continue
        except msgspec.DecodeError:
            raise SourceError(f"pyslurm's process printed {line[:60]!r}, not a record") from None
        yield value
    if ending == "unsupported":
        raise UnsupportedError(cause)
    if ending != "end":
        raise SourceError(cause or "pyslurm ended its process before the answer was whole")
