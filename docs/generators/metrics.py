"""The measurements in metrics.md, each with a line of the demo's output if the demo has one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from slurm_collectors import formats, schemas
from slurm_collectors.collection import Collector
from slurm_collectors.config import Config
from slurm_collectors.config.breakdowns import Breakdown
from slurm_collectors.config.local_jobs import LocalJobsConfig
from slurm_collectors.metrics.breakdowns import breakdown_metric
from slurm_collectors.metrics.capacity import CAPACITY_FIELDS
from slurm_collectors.metrics.health import OUTPUT
from slurm_collectors.metrics.local_jobs import USE_FIELDS
from slurm_collectors.metrics.workload import JOB_FIELDS, WAIT_FIELDS
from slurm_collectors.points import Field, Measurement, Point
from slurm_collectors.sources.io import DEMO, ReplayIO

from .markdown import code, code_block, link_to_heading, table

_SHARED_FIELDS = {
    "Capacity fields": CAPACITY_FIELDS,
    "Job fields": JOB_FIELDS,
    "Wait fields": WAIT_FIELDS,
    "Use fields": USE_FIELDS,
}
_TYPE_NAMES = {int: "integer", float: "float", str: "text"}
_SAMPLE_BREAKDOWNS: tuple[Breakdown, ...] = (("user", "partition"), ("account", "cause"))
_DEMO_CONFIG = Config(
    sections=("default", "node_detail", "local_jobs", "limits"),
    local_jobs=LocalJobsConfig(by=("user", "account", "partition", "job")),
    breakdowns=_SAMPLE_BREAKDOWNS,
)
_FIELDS_IN_A_SAMPLE = 3
# It differs from one run to the next.
_UNSTEADY_FIELD = "duration_seconds"
_INTRODUCTION = """
## Measurements

Each sample is a line of `slurm-collectors collect --demo`, with that measurement turned on. It is
cut to a few fields, and has no timestamp. Measurements that the demo lacks have no sample.
"""


def parts() -> Iterator[str]:
    points = Collector(_DEMO_CONFIG, ReplayIO(DEMO)).collect().points()
    yield _INTRODUCTION
    for metric in schemas.load("native").metrics:
        yield from _measurement(metric.measurement, metric.sections, bool(metric.ended), points)
    yield from _measurement(OUTPUT, sections=(), ends_with_zeros=False, points=points)
    for tags in _SAMPLE_BREAKDOWNS:
        metric = breakdown_metric(tags)
        about = f"{metric.measurement.help} One of the [breakdowns](#breakdowns), if configured."
        measurement = replace(metric.measurement, help=about)
        yield from _measurement(measurement, metric.sections, ends_with_zeros=True, points=points)
    for title, fields in _SHARED_FIELDS.items():
        yield f"\n## {title}\n{_table_of(fields)}"


def _measurement(
    measurement: Measurement, sections: Sequence[str], ends_with_zeros: bool, points: list[Point]
) -> Iterator[str]:
    yield f"\n### {measurement.name}\n\n{measurement.help}\n"
    own_points = [point for point in points if point.measurement == measurement.name]
    if own_points:
        yield code_block("text", [_sample_line(measurement, own_points)])

    yield f"\n- Tags: {code(('cluster', *measurement.tags))}.\n"
    if sections:
        yield f"- Sections: {code(sections)}.\n"
    if ends_with_zeros:
        yield "- When a series has nothing to report, it reads 0 for ten minutes and then stops.\n"

    own_fields = list(measurement.fields.values())
    groups = []
    for title, fields in _SHARED_FIELDS.items():
        if set(fields) <= set(own_fields):
            own_fields = [field for field in own_fields if field not in fields]
            groups.append(f"the {link_to_heading(title.lower(), title)}")
    if groups and own_fields:
        groups.append("and those below")
    if groups:
        yield f"- Fields: {', '.join(groups)}.\n"
    if own_fields:
        yield _table_of(own_fields)


def _sample_line(measurement: Measurement, points: list[Point]) -> str:
    """Return the point with the most values that are not 0, in line protocol and cut short."""
    point = max(points, key=lambda point: len(_telling_fields(measurement, point)))
    names = _telling_fields(measurement, point) or list(point.fields)
    shown = {name: point.fields[name] for name in names[:_FIELDS_IN_A_SAMPLE]}
    (line,) = formats.render("influx", [replace(point, fields=shown)], _DEMO_CONFIG)
    without_timestamp, _, _ = line.rpartition(" ")
    if len(shown) < len(point.fields):
        return f"{without_timestamp},…"
    return without_timestamp


def _telling_fields(measurement: Measurement, point: Point) -> list[str]:
    """Return the names of the point's fields that are not 0, in the order of their table."""
    names = [name for name in measurement.fields if point.fields.get(name)]
    return [name for name in names if name != _UNSTEADY_FIELD]


def _table_of(fields: Iterable[Field]) -> str:
    rows = [
        (f"`{field.name}`", _TYPE_NAMES[field.type], field.unit, field.help) for field in fields
    ]
    return table(("field", "type", "unit", "meaning"), rows)
