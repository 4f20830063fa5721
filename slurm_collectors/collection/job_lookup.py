"""Asks Slurm about single jobs after a collection, for the views of `show` and for `record`."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import Callable, TypeVar

from ..config import Config
from ..errors import UnsupportedError
from ..model.queue import JOB_ID, JobRequest, PriorityFactors
from ..model.snapshot import Dataset, ReadResult, SectionStatus, Snapshot
from ..sources.commands import job_requests, priorities, runner
from ..sources.io import LiveIO, ReplayIO, lines_of
from ..sources.process import CommandError
from ..sources.readers import Reader, read_all
from ..state.cache import StateCache
from .fallback import Commands

T = TypeVar("T")

JOB_REQUESTS: Dataset[list[JobRequest]] = Dataset("job_requests")
PRIORITY_FACTORS: Dataset[list[PriorityFactors]] = Dataset("priority_factors")
# Slurm's MaxJobId is at most this. squeue refuses a larger number, or takes it for another.
_LARGEST_JOB_ID = 2**32 - 3


class JobLookup:
    """Each question is one command, and raises nothing: the result's status says what went wrong.

    A recording has the answers for all jobs, so a replay can be asked about any.
    """

    def __init__(self, config: Config, io: LiveIO, snapshot: Snapshot) -> None:
        """`snapshot` is that of the collection which read the queue."""
        self._config = config
        self._io = io
        self._snapshot = snapshot

    def requests(self, wanted: str) -> ReadResult[list[JobRequest]]:
        """Return the jobs that an id such as `15`, `15+1` or `9_3` stands for, ended ones too.

        The list is empty if slurmctld has no such job, or hides it from this user.
        """
        typed = JOB_ID.fullmatch(wanted)
        if not typed or not 0 < int(typed["base"]) <= _LARGEST_JOB_ID:
            return ReadResult(SectionStatus(), [])
        argv = job_requests.command(int(typed["base"]), self._snapshot.settings.version)
        parse = partial(job_requests.parse_job_requests, wanted=wanted)

        def read(status: SectionStatus) -> list[JobRequest]:
            try:
                return self._ask(JOB_REQUESTS, argv, parse, status)
            except CommandError as error:
                if job_requests.UNKNOWN_JOB in str(error):
                    return []
                raise

        return self._result(JOB_REQUESTS, read)

    def priorities(self, raw_ids: Collection[int]) -> ReadResult[list[PriorityFactors]]:
        """Return these jobs' factors in each of their partitions.

        A job has none unless it is pending, not held, and past its dependencies and its begin time.
        """
        if not raw_ids:
            return ReadResult(SectionStatus(), [])
        parse = partial(priorities.parse_priorities, raw_ids=set(raw_ids))

        def read(status: SectionStatus) -> list[PriorityFactors]:
            try:
                return self._ask(PRIORITY_FACTORS, priorities.command(raw_ids), parse, status)
            except CommandError as error:
                if priorities.REFUSED_LIST not in error.stderr:
                    raise
            return self._ask(PRIORITY_FACTORS, priorities.command(None), parse, status)

        return self._priorities(read)

    def record_all(self) -> dict[str, SectionStatus]:
        """Ask about every job, so that a recording keeps the answers. Return how each went."""
        argv = job_requests.command(None, self._snapshot.settings.version)
        ask_squeue = partial(self._ask, JOB_REQUESTS, argv, _no_records)
        ask_sprio = partial(self._ask, PRIORITY_FACTORS, priorities.command(None), _no_records)
        return {
            "jobs' requests": self._result(JOB_REQUESTS, ask_squeue).status,
            "priorities": self._priorities(ask_sprio).status,
        }

    def _priorities(self, read: Reader[list[PriorityFactors]]) -> ReadResult[list[PriorityFactors]]:
        if self._snapshot.settings.fairshare is False:
            cause = "priority/basic has no priority factors: jobs start in the order of submission"
            return ReadResult(SectionStatus(cause, unsupported=True))
        return self._result(PRIORITY_FACTORS, read)

    def _result(self, dataset: Dataset[T], read: Reader[T]) -> ReadResult[T]:
        return read_all([dataset], {dataset: read}, self._deadline()).of(dataset)

    def _deadline(self) -> float:
        return time.monotonic() + self._config.timeout

    def _ask(
        self,
        dataset: Dataset[T],
        argv: Sequence[str],
        parse: Callable[[Iterable[str], SectionStatus], T],
        status: SectionStatus,
    ) -> T:
        """Run a command, or replay its answer, and return the records in it."""
        run = partial(runner.run, self._config.cli, argv, self._deadline())
        if self._without_commands:
            raise UnsupportedError(f"that needs {argv[0]}, and {self._without_commands}")
        with self._io.open(f"{dataset}.txt", run) as chunks:
            return parse(lines_of(chunks), status)

    @cached_property
    def _without_commands(self) -> str:
        """Why Slurm's commands cannot be asked beside `rest` or `pyslurm`, or else nothing."""
        if isinstance(self._io, ReplayIO) or self._config.source == "cli":
            return ""
        commands = Commands(self._config, self._io, StateCache(None, ""))
        if not commands.exist():
            return f"this host reads {self._config.source} without Slurm's commands"
        answer = commands.settings(self._snapshot.time, self._deadline())
        if answer.records is None:
            return f"the commands on this host failed: {answer.status.error}"
        cluster = self._snapshot.settings.cluster or self._snapshot.cluster.lower()
        if answer.records.cluster != cluster:
            return f"the commands on this host serve cluster {answer.records.cluster}"
        return ""


def _no_records(lines: Iterable[str], status: SectionStatus) -> list[T]:
    """Read an answer to its end without parsing it."""
    status.rows = sum(1 for _ in lines)
    return []
