"""Runs readers side by side under a deadline, and turns their failures into statuses."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Callable, NamedTuple, TypeVar

from ..config import Config
from ..errors import CollectorError, UnsupportedError, unexpected
from ..model.snapshot import Dataset, ReadResult, Results, SectionStatus, Snapshot
from ..state.cache import StateCache
from .io import LiveIO

T = TypeVar("T")
Reader = Callable[[SectionStatus], T]
"""Returns a dataset's records, and notes rows and gaps on the status that it is given."""
Bound = tuple[str, Reader[object]]

# A reader keeps the deadline itself. This is the time that it gets to clean up and say why.
GRACE = 0.5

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


def read_all(
    datasets: Iterable[str],
    readers: Mapping[str, Reader[object]],
    deadline: float,
    source: str = "",
) -> Results:
    def lacking(name: str, _: SectionStatus) -> None:
        raise UnsupportedError(f"{source} does not give {name}, which needs Slurm's commands")

    chosen = {name: readers.get(name) or partial(lacking, name) for name in datasets}
    return Threads().start(chosen, deadline)()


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
