"""Runs readers side by side under a deadline, and turns their failures into statuses."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Callable, Generic, NamedTuple, TypeVar, cast

from ..config import Config
from ..errors import CollectorError, SourceError, UnsupportedError, unexpected
from ..model.snapshot import Dataset, ReadResult, Results, SectionStatus, Snapshot
from ..sections import Section
from ..state.cache import StateCache
from .io import LiveIO

T = TypeVar("T")
Reader = Callable[[SectionStatus], T]
"""Returns a dataset's records, and notes rows and gaps on the status that it is given."""
Bound = tuple[str, Reader[object]]

# A reader keeps the deadline itself. This is the time that it gets to clean up and say why.
GRACE = 0.5
# The least that a daemon gets to answer a probe, in seconds.
LEAST_PROBE_SECONDS = 3.0
# At the deadline a probe would end in an error of its own, so it is given up this much earlier.
_BEFORE_DEADLINE = 0.1
_POLL_SECONDS = 0.02

log = logging.getLogger(__name__)


class Context(NamedTuple):
    """What a section's own reader is given."""

    config: Config
    io: LiveIO
    cache: StateCache
    deadline: float
    """On the monotonic clock."""
    snapshot: Snapshot
    """It has the time and the host. Slurm's records are there only for a section that follows."""
    status: SectionStatus
    section: Section | None = None
    """The row of the section that is being read."""


def bind(dataset: Dataset[T], reader: Reader[T]) -> Bound:
    """Pair a dataset with its reader, so that mypy checks that the reader gives its records."""
    return dataset, reader


class Threads:
    """Runs each reader in a thread. A late one is abandoned, and not restarted while it hangs."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    def start(
        self, readers: Mapping[str, Reader[object]], deadline: float
    ) -> Callable[[], Results]:
        """Start the readers, and return the function that waits for their results."""
        start_time = time.monotonic()
        finished = Results()
        started = []
        for name, reader in readers.items():
            if name in self._threads and self._threads[name].is_alive():
                status = SectionStatus("it still hangs from an earlier collection")
                finished[name] = ReadResult(status)
                continue
            thread = threading.Thread(target=_read_into, args=(finished, name, reader), daemon=True)
            self._threads[name] = thread
            started.append(thread)
            thread.start()

        def wait() -> Results:
            for thread in started:
                thread.join(max(0, deadline + GRACE - time.monotonic()))
            waited = time.monotonic() - start_time
            results = Results()
            for name in readers:
                late = SectionStatus("no answer by the deadline", duration=waited)
                results[name] = finished.get(name) or ReadResult(late)
            return results

        return wait


class Probe(Generic[T]):
    """A question to a daemon that may be frozen. Its thread may be abandoned."""

    def __init__(self, ask: Callable[[], T]) -> None:
        self.started = time.monotonic()
        self.is_done = threading.Event()
        self.answer: T | None = None
        self.error: Exception | None = None
        threading.Thread(target=self._run, args=(ask,), daemon=True).start()

    def _run(self, ask: Callable[[], T]) -> None:
        try:
            self.answer = ask()
        except Exception as error:
            self.error = error
        self.is_done.set()


class ProbeDeadline:
    """Waits for a Probe while other datasets are read, and for at least LEAST_PROBE_SECONDS."""

    def __init__(self, deadline: float, *datasets: str) -> None:
        """`datasets` are those whose readers wait in this way."""
        self.deadline = deadline
        self.datasets = datasets
        self.others_are_read = threading.Event()

    def left(self) -> float:
        """Return the seconds that a probe may still take."""
        return max(0.0, self.deadline - _BEFORE_DEADLINE - time.monotonic())

    def wait(self, probe: Probe[T], in_full: bool = False) -> bool:
        """Wait for a probe, and return whether it is done. `in_full` waits until the deadline."""
        while not probe.is_done.wait(_POLL_SECONDS):
            if not self.left():
                return False
            has_had_its_time = time.monotonic() > probe.started + LEAST_PROBE_SECONDS
            if has_had_its_time and self.others_are_read.is_set() and not in_full:
                return False
        return True

    def answer(self, ask: Callable[[], T], daemon: str) -> T:
        """Return what `ask` gives. Raises NoAnswerError if the daemon takes too long."""
        probe = Probe(ask)
        if not self.wait(probe):
            raise NoAnswerError(f"{daemon} did not answer in time")
        if probe.error:
            raise probe.error
        return cast(T, probe.answer)


class NoAnswerError(SourceError):
    """A Probe was abandoned."""


def read_all(
    datasets: Iterable[str],
    readers: Mapping[str, Reader[object]],
    deadline: float,
    source: str = "",
    probe_deadline: ProbeDeadline | None = None,
) -> Results:
    """Read the datasets side by side. One for which `source` has no reader is unsupported."""
    probe_deadline = probe_deadline or ProbeDeadline(deadline)
    ordinary = {}
    probing = {}
    for name in datasets:
        reader = readers.get(name) or partial(_refuse, source, name)
        if name in probe_deadline.datasets:
            probing[name] = reader
        else:
            ordinary[name] = reader
    wait_for_ordinary = Threads().start(ordinary, deadline)
    wait_for_probing = Threads().start(probing, deadline)
    results = wait_for_ordinary()
    probe_deadline.others_are_read.set()
    results.update(wait_for_probing())
    return results


# The other datasets are named as their sections are.
_NAMES_IN_MESSAGES = {"limit_holders": "limits", "qos_options": "the settings of QOS"}


def _refuse(source: str, dataset: str, _: SectionStatus) -> None:
    name = _NAMES_IN_MESSAGES.get(dataset, dataset)
    raise UnsupportedError(f"{source} does not give {name}, which needs Slurm's commands")


def _read_into(results: Results, name: str, reader: Reader[object]) -> None:
    started = time.monotonic()
    status = SectionStatus()
    records = None
    try:
        records = reader(status)
        if status.rejected and not status.rows:
            # With nothing readable, zeros would show an idle cluster.
            records = None
            status = SectionStatus(f"nothing usable: {status.partial}", rejected=status.rejected)
    except CollectorError as error:
        is_unsupported = isinstance(error, UnsupportedError)
        status = SectionStatus(str(error) or "failed", unsupported=is_unsupported)
    except Exception as error:
        log.debug("a reader failed", exc_info=True)
        status = SectionStatus(unexpected(error))
    status.duration = time.monotonic() - started
    results[name] = ReadResult(status, records)
