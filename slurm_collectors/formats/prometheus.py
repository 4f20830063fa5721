"""Prometheus's text format.

Written directly, since prometheus-client makes an object of every sample and takes longer to
import than a small collection takes to run. Its parser checks this output in the tests.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..config import Config
from ..points import Point

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def name_of(measurement: str, field: str) -> str:
    """A replaced tool's lone field `value` adds nothing to the name."""
    return measurement if field == "value" else f"{measurement}_{field}"


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    """A name that is both ours and a replaced tool's gets only our series, with `cluster`."""
    families: dict[str, list[str]] = {}
    ours: set[str] | None = None

    def family(name: str, help: str, kind: str) -> list[str]:
        help = " ".join(help.replace("`", "").replace("\\", "\\\\").split())
        families[name] = [f"# HELP {name} {help}\n# TYPE {name} {kind}\n"]
        return families[name]

    for point in sorted(points, key=lambda point: not point.declaration.native):
        if ours is None and not point.declaration.native:
            ours = set(families)
        labels, texts = _labels(point.tags), {}
        for key, value in point.fields.items():
            if isinstance(value, str):
                texts[key] = value
                continue
            name, field = name_of(point.measurement, key), point.declaration.fields[key]
            if ours and name in ours:
                continue
            kind = "counter" if point.declaration.native and field.is_counter else "gauge"
            (families.get(name) or family(name, field.help, kind)).append(
                f"{name}{labels} {value}\n"
            )
        if texts:
            name = name_of(point.measurement, "info")
            samples = families.get(name) or family(name, "Text, as labels.", "gauge")
            samples.append(f"{name}{_labels({**point.tags, **texts})} 1\n")
    return ("".join(samples) for samples in families.values())


def _labels(tags: Mapping[str, str]) -> str:
    pairs = ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in tags.items() if value)
    return f"{{{pairs}}}" if pairs else ""
