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
from ..state.cache import StateCache
from .io import LiveIO

T = TypeVar("T")
Reader = Callable[[SectionStatus], T]
"""Returns a dataset's records, and notes rows and gaps on the status that it is given."""
Bound = tuple[str, Reader[object]]

# A reader keeps the deadline itself. This is the time that it gets to clean up and say why.
GRACE = 0.5
PATIENCE = 3.0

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


def bind(dataset: Dataset[T], reader: Reader[T]) -> Bound:
    """Pairs the two, so that mypy checks that the reader gives the dataset's records."""
    return dataset, reader


class Threads:
    """A reader that is late is abandoned, and is not started again while it hangs."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    def start(
        self, readers: Mapping[str, Reader[object]], deadline: float
    ) -> Callable[[], Results]:
        """Returns the function that waits for their results."""
        started, done = time.monotonic(), Results()

        def work(name: str) -> None:
            done[name] = _read(readers[name])

        def wait() -> Results:
            for thread in own:
                thread.join(max(0, deadline + GRACE - time.monotonic()))
            late = partial(SectionStatus, "no answer by the deadline")
            spent = time.monotonic() - started
            return Results({n: done.get(n) or ReadResult(late(duration=spent)) for n in readers})

        own = []
        for name in readers:
            if name in self._threads and self._threads[name].is_alive():
                done[name] = ReadResult(SectionStatus("it still hangs from an earlier collection"))
                continue
            own.append(threading.Thread(target=work, args=(name,), daemon=True))
            self._threads[name] = own[-1]
            own[-1].start()
        return wait


class Probe(Generic[T]):
    """A question to a daemon that may be frozen. Its thread may be abandoned."""

    def __init__(self, ask: Callable[[], T]) -> None:
        self.started, self.is_done = time.monotonic(), threading.Event()
        self.answer: T | None = None
        self.error: Exception | None = None
        threading.Thread(target=self._run, args=(ask,), daemon=True).start()

    def _run(self, ask: Callable[[], T]) -> None:
        try:
            self.answer = ask()
        except Exception as error:
            self.error = error
        self.is_done.set()


class Patience:
    """How long a Probe is waited for: while the other datasets are read, and at least PATIENCE."""

    def __init__(self, deadline: float, *datasets: str) -> None:
        """`datasets` are those whose readers wait in this way."""
        self.deadline, self.datasets, self.others_are_read = deadline, datasets, threading.Event()

    def left(self) -> float:
        """Until just before the deadline, at which a probe would end in an error of its own."""
        return max(0.0, self.deadline - 0.1 - time.monotonic())

    def wait(self, probe: Probe[T], in_full: bool = False) -> bool:
        """Whether it is done."""
        while not probe.is_done.wait(0.02):
            is_over = self.others_are_read.is_set() and time.monotonic() > probe.started + PATIENCE
            if not self.left() or (is_over and not in_full):
                return False
        return True

    def answer(self, ask: Callable[[], T], daemon: str) -> T:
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
    patience: Patience | None = None,
) -> Results:
    def lacking(name: str, _: SectionStatus) -> None:
        raise UnsupportedError(f"{source} does not give {name}, which needs Slurm's commands")

    chosen = {name: readers.get(name) or partial(lacking, name) for name in datasets}
    patience = patience or Patience(deadline)
    waiting = {name: chosen.pop(name) for name in patience.datasets if name in chosen}
    others = Threads().start(chosen, deadline)
    patient = Threads().start(waiting, deadline)
    results = others()
    patience.others_are_read.set()
    return Results({**results, **patient()})


def _read(reader: Reader[object]) -> ReadResult[object]:
    started, status, records = time.monotonic(), SectionStatus(), None
    try:
        records = reader(status)
        if status.rejected and not status.rows:
            # With nothing readable, zeros would show an idle cluster.
            cause, records = f"nothing usable: {status.partial}", None
            status = SectionStatus(cause, rejected=status.rejected)
    except CollectorError as error:
        status = SectionStatus(str(error) or "failed", isinstance(error, UnsupportedError))
    except Exception as error:
        log.debug("a reader failed", exc_info=True)
        status = SectionStatus(unexpected(error))
    status.duration = time.monotonic() - started
    return ReadResult(status, records)
