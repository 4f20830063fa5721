"""Prometheus's text format.

Written directly, since prometheus-client makes an object of every sample and takes longer to
import than a small collection takes to run. Its parser checks this output in the tests.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..config import Config
from ..points import Point

_LABEL_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})

# By the metric's name: its HELP and TYPE lines, and then a line for each sample.
Families = dict[str, list[str]]


def name_of(measurement: str, field: str) -> str:
    """Return a field's metric name. A replaced tool's lone field `value` adds nothing to it."""
    if field == "value":
        return measurement
    return f"{measurement}_{field}"


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    """Return the text of each metric family.

    A name that is both ours and a replaced tool's gets only our series, which have `cluster`.
    """
    native_points = []
    other_points = []
    for point in points:
        if point.declaration.native:
            native_points.append(point)
        else:
            other_points.append(point)
    families: Families = {}
    _add_samples(families, native_points, taken_names=set())
    _add_samples(families, other_points, taken_names=set(families))
    return ("".join(family) for family in families.values())


def _add_samples(families: Families, points: list[Point], taken_names: set[str]) -> None:
    """Add a sample for each number. A point's text fields become labels of one `_info` sample."""
    for point in points:
        labels = _labels(point.tags)
        text_fields = {}
        for key, value in point.fields.items():
            if isinstance(value, str):
                text_fields[key] = value
                continue
            name = name_of(point.measurement, key)
            if name in taken_names:
                continue
            if name not in families:
                field = point.declaration.fields[key]
                is_counter = point.declaration.native and field.is_counter
                families[name] = [_header(name, field.help, "counter" if is_counter else "gauge")]
            families[name].append(f"{name}{labels} {value}\n")
        if text_fields:
            name = name_of(point.measurement, "info")
            if name not in families:
                families[name] = [_header(name, "Text, as labels.", "gauge")]
            info_labels = _labels({**point.tags, **text_fields})
            families[name].append(f"{name}{info_labels} 1\n")


def _header(name: str, help: str, metric_type: str) -> str:
    escaped = help.replace("`", "").replace("\\", "\\\\")
    one_line = " ".join(escaped.split())
    return f"# HELP {name} {one_line}\n# TYPE {name} {metric_type}\n"


def _labels(tags: Mapping[str, str]) -> str:
    """Return `{cluster="alpha",partition="gpu"}`, without the tags that have no value."""
    pairs = [f'{key}="{value.translate(_LABEL_ESCAPES)}"' for key, value in tags.items() if value]
    if not pairs:
        return ""
    return "{" + ",".join(pairs) + "}"
