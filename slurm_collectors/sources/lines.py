"""Turns a stream of bytes into whole lines of text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..errors import SourceError

MAX_LINE = 16 << 20


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """Splits at newlines alone. A byte that is not UTF-8 becomes text such as `\\xe9`."""
    rest = bytearray()
    for chunk in chunks:
        whole, newline, tail = chunk.rpartition(b"\n")
        if newline:
            yield from (rest + whole).decode(errors="backslashreplace").split("\n")
            rest.clear()
        rest += tail
        if len(rest) > MAX_LINE:
            raise SourceError(f"the answer has a line of more than {MAX_LINE >> 20} MiB")
    if rest.strip():
        raise SourceError("the answer ends in the middle of a line, so it was cut off")
