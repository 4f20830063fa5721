"""The envelope of slurmrestd's answers: the JSON object around the data, and its errors.

{"nodes": [], "meta": {...}, "warnings": [],
 "errors": [{"description": "Failure to query node nope", "error_number": 0,
             "error": "No error", "source": "_dump_nodes"}]}
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Callable, TypeVar

import msgspec
from msgspec import Raw, Struct

from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..json_rows import Record, Row, decode, decode_rows
from .tokens import redact
from .values import Text

T = TypeVar("T")

Envelope = dict[str, Raw]
"""A JSON object's members, which point into the answer's bytes and are decoded only when needed."""

_MAX_CAUSE_LENGTH = 400
_NOT_JSON = (ValueError, msgspec.DecodeError, RecursionError)
# A value as in `"level": Infinity,` or `[-nan]`. slurmrestd prints these bare, though JSON has no
# such values. json-c or libc picks the spelling.
_NOT_FINITE = re.compile(
    rb"[:,\[]\s*(?P<number>[+-]?(?:inf|infinity|nan|nan\(\w*\)))(?=\s*[,}\]])", re.IGNORECASE
)
# `\"` or `\\`. The second is matched so that the quote in `\\"` is not taken for an escaped one.
_ESCAPE = re.compile(rb'\\[\\"]')


class _Error(Struct):
    description: Text = None
    error: Text = None
    source: Text = None


def envelope(body: bytearray) -> Envelope:
    """Return an answer's members. Raises SourceError if it is not JSON or carries errors."""
    try:
        answer = _decode_object(body)
    except _NOT_JSON as error:
        raise SourceError(_why_not_json(body, error)) from None
    causes = _describe_errors(answer)
    if causes and not _lacks_only_slurmdbd(answer):
        raise SourceError(f"slurmrestd reports: {redact(causes)}")
    return answer


def read_member(members: Envelope, name: str, member_type: type[T]) -> T:
    """Return one member, decoded. Raises SourceError if it is missing or of another type."""
    if name not in members:
        raise SourceError(f"the answer has no `{name}`; is rest.url that of slurmrestd?")
    try:
        return decode(msgspec.json.Decoder(member_type), members[name])
    except (ValueError, msgspec.DecodeError) as error:
        raise SourceError(f"cannot read `{name}` in the answer: {error}") from None


def read_rows(
    members: Envelope,
    name: str,
    row_type: type[Row],
    to_record: Callable[[Row], Record | None],
    status: SectionStatus,
) -> list[Record]:
    """Return a record for each row of a member that is a list. A bad row costs only itself."""
    return decode_rows(read_member(members, name, list[Raw]), row_type, to_record, status)


def is_usable(body: bytes) -> bool:
    """Return whether the body of an error status has all that we read, in spite of its errors."""
    try:
        return _lacks_only_slurmdbd(_decode_object(bytearray(body)))
    except (*_NOT_JSON, SourceError):
        return False


def cause_in(body: bytes) -> str:
    """Return, as one line, what the body of an error status says. It may be JSON, text or HTML."""
    try:
        return _describe_errors(_decode_object(bytearray(body)))
    except (*_NOT_JSON, SourceError):
        text = _one_line(body.decode(errors="replace"))
        return "an HTML page" if text.startswith("<") else text


def _decode_object(body: bytearray) -> Envelope:
    """Decode the outer object. Numbers that are not finite are overwritten in `body`."""
    try:
        return msgspec.json.decode(body, type=Envelope)
    except msgspec.DecodeError:
        # In place, since the answer may be large. Empty braces read as a number that is not set.
        for start, end in list(_find_not_finite(body)):
            body[start:end] = b"{}".ljust(end - start)
        return msgspec.json.decode(body, type=Envelope)


def _find_not_finite(body: bytearray) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each `inf` or `nan` that is not inside a string.

    After an odd count of quotes, the same letters are a user's text, such as a job's name.
    """
    quotes = 0
    counted_to = 0
    for match in _NOT_FINITE.finditer(body):
        start = match.start()
        escaped_quotes = _ESCAPE.findall(body, counted_to, start).count(b'\\"')
        quotes += body.count(b'"', counted_to, start) - escaped_quotes
        counted_to = start
        if quotes % 2 == 0:
            yield match.span("number")


def _errors(answer: Envelope) -> list[_Error]:
    if "errors" not in answer:
        return []
    return read_member(answer, "errors", list[_Error])


def _lacks_only_slurmdbd(answer: Envelope) -> bool:
    """Return whether this is a list of partitions whose only errors are about slurmdbd.

    `/partitions` asks slurmdbd for the names of TRES, and lists every partition without them.
    No other answer that we read needs slurmdbd, and an empty list proves nothing.
    """
    sources = [error.source or "" for error in _errors(answer)]
    if not sources or "partitions" not in answer:
        return False
    if not all(source.startswith("slurmdb_") for source in sources):
        return False
    return len(read_member(answer, "partitions", list[Raw])) > 0


def _describe_errors(answer: Envelope) -> str:
    """Return the answer's errors as one line, without repeats. It is empty if there are none."""
    causes = []
    for error in _errors(answer):
        # "No error" is Slurm's text for the error number 0.
        parts = [part for part in (error.description, error.error) if part and part != "No error"]
        causes.append(": ".join(parts) or "an unnamed error")
    distinct_causes = dict.fromkeys(causes)
    return _one_line("; ".join(distinct_causes))[:_MAX_CAUSE_LENGTH]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _why_not_json(body: bytearray, error: Exception) -> str:
    """Return the message for an answer that msgspec could not decode."""
    start = body[:200].lstrip()
    if start.startswith(b"<"):
        return "the answer is an HTML page, not JSON; is rest.url that of a proxy or a login page?"
    # msgspec has no class for "Input data was truncated".
    if not start or "truncated" in str(error):
        return "the answer was cut off; see slurmrestd's log"
    return f"the answer is not slurmrestd's JSON ({error}); check rest.url"
