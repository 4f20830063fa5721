"""Runs readers side by side under one deadline, and turns their failures into Readings."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Mapping
from typing import Callable

from ..errors import CollectorError, UnsupportedError, unexpected
from ..model.snapshot import Reading

Reader = Callable[[Reading], object]
"""Returns the records of one kind, and notes rows and gaps on the Reading that it is given."""

# A reader keeps the deadline itself. This is the time that it gets to clean up and say why.
GRACE = 0.5

log = logging.getLogger(__name__)


def read_all(readers: Mapping[str, Reader], deadline: float) -> dict[str, Reading]:
    started = time.monotonic()
    done: dict[str, Reading] = {}

    def work(kind: str) -> None:
        done[kind] = read_one(readers[kind])

    threads = [threading.Thread(target=work, args=(kind,), daemon=True) for kind in readers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline + GRACE - time.monotonic()))
    late = Reading(error="no answer by the deadline", duration=time.monotonic() - started)
    return {kind: done.get(kind, late) for kind in readers}


def read_one(reader: Reader) -> Reading:
    started = time.monotonic()
    reading = Reading()
    try:
        reading.records = reader(reading)
        if reading.rejected and not reading.rows:
            # With nothing readable, zeros would show an idle cluster.
            reading = Reading(error=f"nothing usable: {reading.partial}", rejected=reading.rejected)
    except CollectorError as error:
        reading = Reading(error=str(error), unsupported=isinstance(error, UnsupportedError))
    except Exception as error:
        log.debug("a reader failed", exc_info=True)
        reading = Reading(error=unexpected(error))
    reading.duration = time.monotonic() - started
    return reading
