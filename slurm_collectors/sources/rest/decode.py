"""slurmrestd's JSON: the envelope, its rows, and values that differ between API versions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Callable, Optional, TypeVar, Union

import msgspec
from msgspec import Raw, Struct

from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..json_rows import decode, decode_rows
from .tokens import redact

T = TypeVar("T")
R = TypeVar("R")

Envelope = dict[str, Raw]
"""An answer's members, which point into its bytes and are decoded only when needed."""


class Wrapped(Struct, gc=False):
    set: bool = False
    infinite: bool = False
    number: Union[int, float, dict[str, int]] = 0
    """Empty braces stand for a number that is not finite."""


Number = Union[int, float, Wrapped, None]
Text = Optional[str]
Words = Union[str, list[str], None]


class _Error(Struct):
    description: Text = None
    error: Text = None
    source: Text = None


# NO_VAL and INFINITE. Their 64-bit kin come as they are, rounded, or wrapped round to negative.
_UNSET = (0xFFFFFFFE, 0xFFFFFFFF)
# slurmrestd prints these bare, though JSON has no such values. json-c or libc picks the spelling.
_NOT_FINITE = re.compile(rb"(?i)[:,\[]\s*([+-]?(?:inf|infinity|nan|nan\(\w*\)))(?=\s*[,}\]])")
_ESCAPE = re.compile(rb'\\[\\"]')


def parse_float(value: Number) -> float | None:
    if isinstance(value, Wrapped):
        if not value.set or value.infinite or isinstance(value.number, dict):
            return None
        value = value.number
    return None if value is None or value in _UNSET or not 0 <= value < 1 << 63 else value


def parse_int(value: Number) -> int | None:
    number = parse_float(value)
    return None if number is None else int(number)


def words(value: Words) -> list[str]:
    return list(filter(None, value.split(","))) if isinstance(value, str) else value or []


def envelope(body: bytearray) -> Envelope:
    """Raises SourceError for an answer that is not JSON or that carries errors."""
    try:
        members = _members(body)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise SourceError(_why_not_json(body, error)) from None
    causes = _causes(members)
    if causes and not _lacks_only_slurmdbd(members):
        raise SourceError(f"slurmrestd reports: {redact(causes)}")
    return members


def is_usable(body: bytes) -> bool:
    """Whether the body of an error status has all that we read, in spite of its errors."""
    try:
        return _lacks_only_slurmdbd(_members(bytearray(body)))
    except (ValueError, msgspec.DecodeError, RecursionError, SourceError):
        return False


def cause_in(body: bytes) -> str:
    """What the body of an error status says."""
    try:
        return _causes(_members(bytearray(body)))
    except (ValueError, msgspec.DecodeError, RecursionError, SourceError):
        text = body.decode(errors="replace").strip()
        return "an HTML page" if text.startswith("<") else " ".join(text.split())


def member(members: Envelope, name: str, kind: type[T]) -> T:
    if name not in members:
        raise SourceError(f"the answer has no `{name}`; is rest.url that of slurmrestd?")
    try:
        return decode(msgspec.json.Decoder(kind), members[name])
    except (ValueError, msgspec.DecodeError) as error:
        raise SourceError(f"cannot read `{name}` in the answer: {error}") from None


def rows(
    members: Envelope,
    name: str,
    kind: type[T],
    build: Callable[[T], R | None],
    status: SectionStatus,
) -> list[R]:
    return decode_rows(member(members, name, list[Raw]), kind, build, status)


def _members(body: bytearray) -> Envelope:
    try:
        return msgspec.json.decode(body, type=Envelope)
    except msgspec.DecodeError:
        # In place, since the answer may be large. An empty Wrapped is a number that is not set.
        for start, end in list(_not_finite(body)):
            body[start:end] = b"{}".ljust(end - start)
        return msgspec.json.decode(body, type=Envelope)


def _not_finite(body: bytearray) -> Iterator[tuple[int, int]]:
    """Where such numbers are. After an odd count of quotes, the same letters are a user's text."""
    quotes = counted = 0
    for found in _NOT_FINITE.finditer(body):
        start = found.start()
        escaped = sum(each[0] == b'\\"' for each in _ESCAPE.finditer(body, counted, start))
        quotes += body.count(b'"', counted, start) - escaped
        counted = start
        if quotes % 2 == 0:
            yield found.span(1)


def _errors(members: Envelope) -> list[_Error]:
    return member(members, "errors", list[_Error]) if "errors" in members else []


def _lacks_only_slurmdbd(members: Envelope) -> bool:
    """`/partitions` asks slurmdbd for the names of TRES, and lists every partition without them.

    No other answer that we read needs slurmdbd, and an empty list proves nothing.
    """
    errors = _errors(members)
    return (
        bool(errors)
        and all((each.source or "").startswith("slurmdb_") for each in errors)
        and "partitions" in members
        and bool(member(members, "partitions", list[Raw]))
    )


def _causes(members: Envelope) -> str:
    causes = (
        ": ".join(part for part in (each.description, each.error) if part and part != "No error")
        for each in _errors(members)
    )
    return " ".join("; ".join(dict.fromkeys(c or "an unnamed error" for c in causes)).split())[:400]


def _why_not_json(body: bytearray, error: Exception) -> str:
    start = body[:200].lstrip()
    if start.startswith(b"<"):
        return "the answer is an HTML page, not JSON; is rest.url that of a proxy or a login page?"
    if not start or "truncated" in str(error):
        return "the answer was cut off; see slurmrestd's log"
    return f"the answer is not slurmrestd's JSON ({error}); check rest.url"
