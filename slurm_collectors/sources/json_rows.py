"""Decodes rows of JSON, as slurmrestd and pyslurm give them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Callable, TypeVar

import msgspec

from ..model.snapshot import SectionStatus

Row = TypeVar("Row")
Record = TypeVar("Record")

# What the error handler `surrogateescape` makes of a byte that is not UTF-8: 0xE9 is U+DCE9.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_FIRST_SURROGATE = 0xDC00


def decode_rows(
    raw_rows: Iterable[msgspec.Raw],
    row_type: type[Row],
    to_record: Callable[[Row], Record | None],
    status: SectionStatus,
) -> list[Record]:
    """Return the record that `to_record` makes of each row, and count the rows on `status`.

    Rows are decoded one at a time, so that a bad row costs only itself. `to_record` returns None
    to leave a row out, and raises ValueError to reject it.
    """
    decoder = msgspec.json.Decoder(row_type)
    records = []
    for number, raw in enumerate(raw_rows, 1):
        try:
            record = to_record(decode(decoder, raw))
        except (ValueError, msgspec.DecodeError) as error:
            # Only its number is told, since the row itself may hold a user's command line.
            status.reject(f"row {number}", error)
            continue
        if record is not None:
            records.append(record)
    status.rows += len(records)
    return records


def decode(decoder: msgspec.json.Decoder[Row], raw: msgspec.Raw) -> Row:
    """Decode a value. As from the commands, a byte that is not UTF-8 becomes text like `\\xe9`."""
    try:
        return decoder.decode(raw)
    except (UnicodeDecodeError, msgspec.DecodeError):
        text = bytes(raw).decode(errors="surrogateescape")
        return decoder.decode(_STRAY_BYTE.sub(_escape_stray_byte, text))


def _escape_stray_byte(match: re.Match[str]) -> str:
    """Return the byte as it is written inside a JSON string, where a backslash is doubled."""
    byte = ord(match.group()) - _FIRST_SURROGATE
    return rf"\\x{byte:x}"
