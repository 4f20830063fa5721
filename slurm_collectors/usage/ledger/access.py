"""Opens the ledger, to read it or to update it."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator

from ... import state
from ...errors import StateError
from . import lock, upgrade
from .store import Ledger

# For how many seconds to wait while SQLite is busy with another process.
READ_TIMEOUT = 2
WRITE_TIMEOUT = 30


class NeverSyncedError(StateError):
    """There is no ledger yet, which is no fault."""


def never_synced(state_dir: str) -> NeverSyncedError:
    """Return the error for a state folder that has no ledger."""
    return NeverSyncedError(
        f"{state.path_in(state_dir)} has no usage ledger yet; run `slurm-collectors usage sync`"
    )


@contextlib.contextmanager
def reading(state_dir: str) -> Iterator[Ledger]:
    """Give the ledger as it is now, whatever a sync does meanwhile. This waits for no writer."""
    try:
        os.stat(state.path_in(state_dir))
    except FileNotFoundError:
        raise never_synced(state_dir) from None
    except OSError:
        pass  # Opening it says what is wrong.
    with _sql_errors_explained(state_dir):
        connection = state.connect_to_read(state_dir, READ_TIMEOUT)
        with contextlib.closing(connection):
            if not upgrade.format_of(connection):
                raise never_synced(state_dir)
            yield Ledger(connection)


@contextlib.contextmanager
def updating(state_dir: str, wait: bool) -> Iterator[Ledger | None]:
    """Give the ledger, checked and migrated, to this process alone.

    Gives None if another process is updating it and `wait` is false.
    """
    with _sql_errors_explained(state_dir), contextlib.ExitStack() as stack:
        connection = state.connect(state_dir, WRITE_TIMEOUT, is_cache=False)
        stack.callback(connection.close)
        ledger = Ledger(connection)
        try:
            _discard_exposed_lock(ledger, state_dir)
            has_lock = stack.enter_context(lock.holding(state_dir, wait))
        except OSError as error:
            raise state.explain(state_dir, error) from None
        if not has_lock:
            yield None
            return
        ledger.check()
        upgrade.migrate(connection, state_dir)
        # A Ledger knows the format that the file had when it was made.
        yield Ledger(connection)


def _discard_exposed_lock(ledger: Ledger, state_dir: str) -> None:
    if not lock.is_exposed(state_dir):
        return
    # In a transaction, so that no sync discards the lock that another has just made.
    with ledger.writing():
        if lock.is_exposed(state_dir):
            lock.discard(state_dir)


@contextlib.contextmanager
def _sql_errors_explained(state_dir: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise state.explain(state_dir, error) from None
