"""Rows that wait on disk, so that a long report holds neither memory nor the ledger."""

from __future__ import annotations

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Callable

import msgspec

from ...errors import StateError
from .render import Cell, batches

BYTES_IN_MEMORY = 4 * 1024 * 1024


class Spool:
    """Takes all the rows at once, and gives them any number of times until `files` is closed."""

    def __init__(self, rows: Iterator[list[Cell]], files: contextlib.ExitStack) -> None:
        file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        self._file = files.enter_context(file)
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
        for line in self._file:
            yield from msgspec.json.decode(line)


def sorted_on_disk(
    items: Iterable[Any], key: Callable[[Any], Cell], descending: bool
) -> Iterator[Any]:
    """Give the items in order of their keys, with each tuple turned into a list.

    Ties keep their order. In descending order, items whose key is None come last.
    """
    # SQLite takes an empty name for a temporary file.
    with contextlib.closing(sqlite3.connect("")) as sql:
        sql.execute("CREATE TABLE items (rank, item)")
        rows = ((key(item), msgspec.json.encode(item)) for item in items)
        sql.executemany("INSERT INTO items (rank, item) VALUES (?, ?)", rows)
        order = "DESC" if descending else "ASC"
        for (item,) in sql.execute(f"SELECT item FROM items ORDER BY rank {order}, rowid"):
            yield msgspec.json.decode(item)
