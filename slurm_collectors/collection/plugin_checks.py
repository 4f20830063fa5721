"""Holds a plugin's metrics to their declarations, since one bad line can spoil a whole batch."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Callable

from msgspec.structs import replace

from ..errors import SourceError
from ..formats.prometheus import name_of
from ..metrics.declare import Metric, Row
from ..metrics.view import View
from ..model.snapshot import SectionStatus
from ..points import MAX_INTEGER, Fields, Measurement, Point
from ..sections import Section

MAX_ROWS = 100_000
MAX_TEXT = 1000
# Such as slurm_node_scratch, or size_bytes.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,79}")
# InfluxDB refuses `time`, and the core sets `cluster`.
_RESERVED = ("time", "cluster")


def claim_names(measurement: Measurement, taken: set[str]) -> set[str]:
    """Add a measurement's names, Prometheus's too, to `taken`. Return those that were there."""
    names = {measurement.name, *(name_of(measurement.name, key) for key in measurement.fields)}
    clashes = names & taken
    taken |= names
    return clashes


def checked(metric: Metric, sections: Mapping[str, Section], taken: set[str]) -> Metric:
    """Return the metric with its rows checked. A bad declaration raises SourceError at once."""
    _check_names(metric.measurement, taken)
    _check_sections(metric, sections)
    ended = None
    if metric.ended:
        ended = partial(_checked_zeros, metric.measurement, metric.ended)
    return replace(metric, compute=partial(_checked_rows, metric), ended=ended)


def _check_names(declared: Measurement, taken: set[str]) -> None:
    helps = (declared.help, *(field.help for field in declared.fields.values()))
    if not all(isinstance(text, str) for text in helps):
        raise SourceError(f"the help of {declared.name}, and of each field, must be text")
    keys = (*declared.tags, *declared.fields)
    for name in (declared.name, *keys):
        if not _NAME.fullmatch(name) or name in _RESERVED or keys.count(name) > 1:
            raise SourceError(f"{name!r} is reserved, is given twice, or is not in A-Z, 0-9 and _")
    if declared.native and not re.match("slurm_.", declared.name):
        raise SourceError(f"the name of the metric {declared.name} must start with slurm_")
    clashes = claim_names(declared, taken)
    if clashes:
        raise SourceError(f"there is a metric {min(clashes)} already")


def _check_sections(metric: Metric, sections: Mapping[str, Section]) -> None:
    declared = metric.measurement
    for name in metric.sections:
        if name not in sections:
            raise SourceError(f"{declared.name} needs the section {name}; load its plugin first")
        if sections[name].scope == "node" and "node" not in declared.tags:
            raise SourceError(f"{declared.name} needs the tag node, since every host reports it")


def _checked_rows(metric: Metric, view: View) -> Iterator[Row]:
    declared = metric.measurement
    seen: set[tuple[str, ...]] = set()
    for values, fields in metric.compute(view):
        if isinstance(values, str) or len(values) != len(declared.tags):
            raise SourceError(f"a row of {declared.name} needs a tuple for {declared.tags}")
        tags = tuple(plain_text(value) for value in values)
        if tags in seen:
            raise SourceError(f"{declared.name} has two rows for {tags}")
        if len(seen) >= MAX_ROWS:
            raise SourceError(f"{declared.name} has more than {MAX_ROWS:,} rows")
        seen.add(tags)
        yield tags, _fields(declared, fields)


def _checked_zeros(declared: Measurement, ended: Callable[[View], Fields], view: View) -> Fields:
    return _fields(declared, ended(view))


def _fields(declared: Measurement, given: Mapping[str, object]) -> Fields:
    """Return the fields in their declared types. None, NaN and infinity are left out."""
    fields: Fields = {}
    for name, value in given.items():
        if name not in declared.fields:
            raise SourceError(f"{declared.name} declares no field {name!r}")
        kind = declared.fields[name].type
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            continue
        if kind is str and isinstance(value, str):
            fields[name] = plain_text(value)
        elif kind is float and isinstance(value, numbers.Real):
            # numpy's float32 is no float, so its NaN gets this far.
            if math.isfinite(value):
                fields[name] = float(value)
        elif kind is int and isinstance(value, numbers.Integral) and abs(int(value)) <= MAX_INTEGER:
            fields[name] = int(value)
        else:
            raise SourceError(f"{declared.name}.{name} must be of type {kind.__name__}, in 64 bits")
    return fields


def check_status(status: SectionStatus) -> None:
    """Hold a reader's status to the types of the health point, which all sections share."""
    for name in ("rows", "rejected"):
        count = getattr(status, name)
        if not isinstance(count, numbers.Integral) or not 0 <= int(count) <= MAX_INTEGER:
            raise SourceError(f"status.{name} must be a count, of type int")
        setattr(status, name, int(count))
    status.partial = plain_text(status.partial or "")
    status.error = plain_text(status.error or "")


def check_paths(points: list[Point]) -> None:
    """Try a metric's own `graphite_path`, which would otherwise fail while a batch is written."""
    for point in points:
        path_of = point.declaration.graphite_path
        if path_of and not all(isinstance(path_of(point, name), str) for name in point.fields):
            raise SourceError(f"the graphite_path of {point.declaration.name} must give text")


def plain_text(value: object) -> str:
    """Return any value as text that can be encoded, cut at MAX_TEXT characters."""
    if value is None:
        return ""
    return str(value)[:MAX_TEXT].encode(errors="backslashreplace").decode()
