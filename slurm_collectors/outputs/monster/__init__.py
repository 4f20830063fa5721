"""MonSter's tables in PostgreSQL, written in one transaction a collection."""

from __future__ import annotations

import logging
import math
import zlib
from collections.abc import Sequence

import msgspec

from ...config.outputs import MonsterOutput
from ...errors import ConfigError
from ...model.snapshot import Snapshot
from ...points import Point
from ..sink import Batch, RefusedError, RejectedError, UnavailableError
from .rows import Rows, rows_of

try:
    import psycopg
except ImportError:
    raise ConfigError("needs psycopg: pip install 'slurm-collectors[postgres]'") from None

from .tables import Tables

log = logging.getLogger(__name__)


class Monster:
    def __init__(self, output: MonsterOutput) -> None:
        self._output = output
        self._unknown_nodes: set[str] = set()
        try:
            given = psycopg.conninfo.conninfo_to_dict(output.dsn.reveal())
        except psycopg.Error:
            # libpq's message quotes the text.
            raise ConfigError(
                "dsn must look like `host=db dbname=metrics` or postgresql://db/metrics"
            ) from None
        # Part of a password would be taken for the host or port, which messages show.
        host, port = str(given.get("host", "")), str(given.get("port", ""))
        if ("@" in host[1:] and not host.startswith("/")) or port.strip("0123456789,"):
            raise ConfigError("dsn has a bad host or port; in a URI, write @ as %40 and / as %2F")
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
        try:
            with psycopg.connect(self._dsn) as connection:
                unknown = Tables(connection, self._output).write(rows)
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
