"""What the commands that a monitoring agent starts have in common."""

from __future__ import annotations

import logging
import math
import signal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..collection import Collection, Collector

OVERTIME = 30


class LevelPrefix(logging.Formatter):
    """Starts each line with `E! `, `W! `, `I! ` or `D! `, which gives its level in a host's log."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname[0]}! "
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def collect_or_die(collector: Collector) -> Collection:
    """Ends the process if it is stuck far past the deadline, as on a dead file system.

    Telegraf then starts a new one, and an agent that has stopped leaves none behind.
    """
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(math.ceil(collector.config.timeout) + OVERTIME)
    try:
        return collector.collect()
    finally:
        signal.alarm(0)
