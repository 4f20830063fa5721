"""MonSter's tables in PostgreSQL, written in one transaction a collection."""

from __future__ import annotations

import logging
import math
import re
import time
import zlib
from collections.abc import Sequence

import msgspec

from ...config.outputs import MonsterOutput
from ...errors import ConfigError
from ...model.snapshot import Snapshot
from ...points import Point
from ...watchdog import Watchdog
from ..queue import Batch, RefusedError, RejectedError, UnavailableError
from .rows import Rows, rows_of

try:
    import psycopg
except ImportError:
    raise ConfigError("needs psycopg: pip install 'slurm-collectors[postgres]'") from None

from .tables import Tables

# PostgreSQL's own statement_timeout gets this long to speak first, as it knows the cause.
GRACE = 1

log = logging.getLogger(__name__)


class Monster:
    def __init__(self, output: MonsterOutput) -> None:
        self._output = output
        self._unknown_nodes: set[str] = set()
        given = _parameters(output.dsn.reveal())
        seconds = math.ceil(output.timeout)
        defaults: dict[str, str | int | None] = {
            "application_name": "slurm-collectors",
            "connect_timeout": seconds,
            "keepalives_idle": seconds,
            "keepalives_interval": seconds,
            "keepalives_count": 2,
        }
        self._dsn = psycopg.conninfo.make_conninfo(
            "", **{**defaults, **given, "client_encoding": "utf8"}
        )

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        rows = rows_of(snapshot, timestamp)
        payload = zlib.compress(msgspec.msgpack.encode(rows), 3)
        return [Batch(rows.count, payload)] if rows.count else []

    def send(self, batch: Batch) -> None:
        rows = msgspec.msgpack.decode(zlib.decompress(batch.payload), type=Rows)
        deadline = time.monotonic() + self._output.timeout + GRACE
        try:
            connection = psycopg.connect(self._dsn)
            # The commit, at the end of the connection's block, is watched too.
            with Watchdog(max(GRACE, deadline - time.monotonic())) as watchdog, connection:
                watchdog.watch(connection.fileno())
                unknown = Tables(connection, self._output).write(rows)
        except TimeoutError:
            # It may be too large ever to finish. A server that is down fails to connect next time.
            raise RefusedError(
                "writing a collection timed out; check PostgreSQL and the network, or raise timeout"
            ) from None
        except psycopg.Error as error:
            raise _explain(error) from None
        if unknown - self._unknown_nodes:
            log.warning(
                "monster: the table nodes lacks %s of Slurm's nodes, such as %s, so they are left"
                " out; map them in hostnames, or set add_nodes",
                len(unknown),
                min(unknown),
            )
            self._unknown_nodes |= unknown


def _parameters(dsn: str) -> dict[str, str]:
    """Refuses a dsn in which part of a password would land in a parameter that messages show."""
    malformed = ConfigError(
        "dsn must look like `host=db dbname=metrics` or postgresql://db/metrics"
    )
    try:
        given = {key: str(text) for key, text in psycopg.conninfo.conninfo_to_dict(dsn).items()}
    except (psycopg.Error, UnicodeError):
        # libpq's message quotes the text.
        raise malformed from None
    host, port = given.get("host", ""), given.get("port", "")
    if (
        ("@" in host[1:] and not host.startswith("/"))
        or port.strip("0123456789,")
        or re.match(r"\w+://[^/]*:[^/]*/[^?]*@", dsn)
    ):
        raise ConfigError("dsn has a bad host or port; in a URI, write @ as %40 and / as %2F")
    # As in `host=db;password=x`, which libpq takes for one host name.
    shown = (given.get(key, "") for key in ("host", "hostaddr", "user", "dbname", "sslmode"))
    if any(re.search(r"(?i)(password|pwd)[=:]|://", text) for text in shown):
        raise malformed
    return given


def _explain(error: psycopg.Error) -> Exception:
    # The primary message alone, since the detail quotes rows.
    words = " ".join((error.diag.message_primary or str(error)).split())[:400]
    if isinstance(error, (psycopg.DataError, psycopg.IntegrityError)):
        return RejectedError(f"PostgreSQL rejected a collection: {words}")
    # A statement that ran out of time may be too large ever to finish.
    if isinstance(error, psycopg.errors.QueryCanceled):
        return RefusedError(f"{words}; look for a lock on the tables, or raise timeout")
    if isinstance(error, psycopg.OperationalError):
        return UnavailableError(f"cannot write to PostgreSQL: {words}")
    return RefusedError(f"{words}; check the tables' columns, and this user's rights to them")
