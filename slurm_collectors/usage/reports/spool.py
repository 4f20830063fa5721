"""Rows that wait on disk, so that a long report holds neither memory nor the ledger."""

from __future__ import annotations

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Callable

import msgspec

from ...errors import StateError
from .render import Cell, batches

IN_MEMORY = 4 << 20


class Spool:
    def __init__(self, rows: Iterator[list[Cell]], files: contextlib.ExitStack) -> None:
        self._file = files.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY))  # noqa: SIM115
        try:
            for batch in batches(rows):
                self._file.write(msgspec.json.encode(batch) + b"\n")
        except OSError as error:
            raise StateError(
                f"cannot keep the report's rows in a temporary file ({error.strerror});"
                " set TMPDIR to a folder with room"
            ) from None

    def __iter__(self) -> Iterator[list[Cell]]:
        self._file.seek(0)
        return chain.from_iterable(map(msgspec.json.decode, self._file))


def ranked(items: Iterable[Any], rank: Callable[[Any], Cell], is_falling: bool) -> Iterator[Any]:
    """Sorts on disk. Ties keep their order. In a falling order, items with no rank come last."""
    with contextlib.closing(sqlite3.connect("")) as sql:
        sql.execute("CREATE TABLE items (rank, item)")
        rows = ((rank(item), msgspec.json.encode(item)) for item in items)
        sql.executemany("INSERT INTO items VALUES (?, ?)", rows)
        order = "DESC" if is_falling else "ASC"
        for (item,) in sql.execute(f"SELECT item FROM items ORDER BY rank {order}, rowid"):
            yield msgspec.json.decode(item)
