"""Keeps the usage ledger in sync from a child process, so that no collection waits for sacct."""

from __future__ import annotations

import logging
import math
import os
import threading
import time

from ..errors import CollectorError
from ..sources.io import lines_of
from ..sources.process import python_command, stream

SYNC_EVERY = 900
RETRY_AFTER = 300
LONGEST_SYNC = 6 * 3600

log = logging.getLogger(__name__)


class LedgerSync:
    """Runs `usage sync` at intervals. A child ends with this process, which harms no ledger."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._due = -math.inf
        self._has_failed = False

    def start_if_due(self, config_path: str | None) -> None:
        """Start a sync in the background, unless one is running or it is too soon."""
        is_running = self._thread is not None and self._thread.is_alive()
        if is_running or time.monotonic() < self._due:
            return
        options = [f"--config={config_path}"] if config_path else []
        # Its warnings, such as of days kept after a purge, belong in our log.
        argv = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh"]
        argv += python_command("slurm_collectors.cli", "usage", "sync", *options)
        self._thread = threading.Thread(target=self._sync, args=(argv,), daemon=True)
        self._thread.start()

    def wait(self) -> bool:
        """Wait for a running sync, and return whether the last one, if there was one, worked."""
        if self._thread:
            self._thread.join()
        return not self._has_failed

    def _sync(self, argv: list[str]) -> None:
        # Set first, so that an unexpected exception counts as a failure too.
        self._has_failed = True
        self._due = time.monotonic() + RETRY_AFTER
        try:
            chunks = stream(argv, os.environ, time.monotonic() + LONGEST_SYNC, name="it")
            for line in lines_of(chunks):
                log.warning("usage sync: %s", line.removeprefix("slurm-collectors: "))
            self._has_failed = False
        except CollectorError as error:
            log.error("usage sync failed: %s", error)
        pause = RETRY_AFTER if self._has_failed else SYNC_EVERY
        self._due = time.monotonic() + pause
