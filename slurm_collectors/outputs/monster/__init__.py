"""Writes to MonSter's tables in PostgreSQL, in one transaction for each collection."""

from __future__ import annotations

import logging
import time
import zlib
from collections.abc import Sequence

import msgspec

from ...config.outputs import MonsterOutput
from ...errors import CollectorError, ConfigError
from ...model.snapshot import Snapshot
from ...points import Point
from ...watchdog import Watchdog
from ..sink import (
    COMPRESSION_LEVEL,
    Batch,
    PermanentWriteError,
    RetryableWriteError,
    ServerUnavailableError,
)
from .rows import Rows, rows_of

try:
    import psycopg
except ImportError:
    raise ConfigError("needs psycopg: pip install 'slurm-collectors[postgres]'") from None

from .dsn import complete_dsn
from .privileges import is_standby, missing_privileges
from .tables import Tables

# PostgreSQL's own statement_timeout gets this long to speak first, as it knows the cause.
GRACE_SECONDS = 1
# How many characters of PostgreSQL's message ours quotes.
MAX_EXCERPT = 400

log = logging.getLogger(__name__)


class Monster:
    """The sink of a `monster` output. A batch is one whole collection."""

    def __init__(self, output: MonsterOutput) -> None:
        self._output = output
        self._dsn = complete_dsn(output.dsn.reveal(), output.timeout)
        self._logged_unknown_nodes: set[str] = set()

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        rows = rows_of(snapshot, timestamp)
        if rows.count == 0:
            return []
        payload = zlib.compress(msgspec.msgpack.encode(rows), COMPRESSION_LEVEL)
        return [Batch(rows.count, payload)]

    def send(self, batch: Batch) -> None:
        rows = msgspec.msgpack.decode(zlib.decompress(batch.payload), type=Rows)
        deadline = time.monotonic() + self._output.timeout + GRACE_SECONDS
        try:
            connection = psycopg.connect(self._dsn)
            seconds_left = max(GRACE_SECONDS, deadline - time.monotonic())
            # The commit, at the end of the connection's block, is watched too.
            with Watchdog(seconds_left) as watchdog, connection:
                watchdog.watch(connection.fileno())
                unknown_nodes = Tables(connection, self._output).write(rows)
        except TimeoutError:
            # It may be too large ever to finish. A server that is down fails to connect next time.
            raise RetryableWriteError(
                "writing a collection timed out; check PostgreSQL and the network, or raise timeout"
            ) from None
        except psycopg.Error as error:
            raise _write_error(error) from None
        self._warn_of_unknown_nodes(unknown_nodes)

    def check(self) -> str:
        """Ask, in a read-only transaction, whether PostgreSQL would take a collection.

        Return what was found to work, or raise a CollectorError.
        """
        try:
            connection = psycopg.connect(self._dsn)
            connection.read_only = True
            with Watchdog(self._output.timeout) as watchdog, connection:
                watchdog.watch(connection.fileno())
                login = f"{connection.info.user} in the database {connection.info.dbname}"
                if is_standby(connection):
                    raise CollectorError(
                        "this PostgreSQL is a standby, which takes no writes; check dsn"
                    )
                missing = missing_privileges(connection, self._output.add_nodes)
        except TimeoutError:
            raise CollectorError("PostgreSQL does not answer; check it and the network") from None
        except psycopg.Error as error:
            raise CollectorError(
                f"cannot use PostgreSQL ({_excerpt(error)});"
                " check that it runs, dsn, and that user's rights"
            ) from None
        if missing:
            raise CollectorError(f"PostgreSQL's user {login} needs {', '.join(missing)}; grant it")
        return f"PostgreSQL accepts {login}, who has the rights for the tables"

    def _warn_of_unknown_nodes(self, names: set[str]) -> None:
        """Warn of nodes that were left out, unless each of them has been warned of before."""
        if names <= self._logged_unknown_nodes:
            return
        log.warning(
            "monster: the table nodes lacks %s of Slurm's nodes, such as %s, so they are left"
            " out; map them in hostnames, or set add_nodes",
            len(names),
            min(names),
        )
        self._logged_unknown_nodes |= names


def _excerpt(error: psycopg.Error) -> str:
    """Return PostgreSQL's primary message on one line. Its detail, which quotes rows, is left."""
    message = error.diag.message_primary or str(error)
    return " ".join(message.split())[:MAX_EXCERPT]


def _write_error(error: psycopg.Error) -> CollectorError:
    """Return the error that tells the queue what to do about a write that failed."""
    cause = _excerpt(error)
    if isinstance(error, (psycopg.DataError, psycopg.IntegrityError)):
        return PermanentWriteError(f"PostgreSQL rejected a collection: {cause}")
    # A statement that ran out of time may be too large ever to finish.
    if isinstance(error, psycopg.errors.QueryCanceled):
        return RetryableWriteError(f"{cause}; look for a lock on the tables, or raise timeout")
    if isinstance(error, psycopg.OperationalError):
        return ServerUnavailableError(f"cannot write to PostgreSQL: {cause}")
    return RetryableWriteError(
        f"{cause}; check the tables' columns, and this user's rights to them"
    )
