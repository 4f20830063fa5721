"""Decodes rows of JSON, as slurmrestd and pyslurm give them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Callable, TypeVar

import msgspec

from ..model.snapshot import SectionStatus

T = TypeVar("T")
R = TypeVar("R")

_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def decode_rows(
    raws: Iterable[msgspec.Raw],
    kind: type[T],
    build: Callable[[T], R | None],
    status: SectionStatus,
) -> list[R]:
    """One at a time, so that a bad row costs only itself. `build` gives None to leave one out."""
    decoder, records = msgspec.json.Decoder(kind), []
    for number, raw in enumerate(raws, 1):
        try:
            if (record := build(decode(decoder, raw))) is not None:
                records.append(record)
        except (ValueError, msgspec.DecodeError) as error:
            # The row itself may hold a user's command line.
            status.reject(f"row {number}", error)
    status.rows += len(records)
    return records


def decode(decoder: msgspec.json.Decoder[T], raw: msgspec.Raw) -> T:
    try:
        return decoder.decode(raw)
    except (UnicodeDecodeError, msgspec.DecodeError):
        # As from the commands, a byte that is not UTF-8 becomes text such as `\xe9`.
        text = bytes(raw).decode(errors="surrogateescape")
        return decoder.decode(_STRAY_BYTE.sub(lambda m: rf"\\x{ord(m[0]) & 0xFF:x}", text))
