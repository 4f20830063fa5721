"""Writes the generated parts of the manual: `make docs`. Text above a page's marker is kept."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types
from msgspec.structs import replace
from rich.console import Console, Group

from slurm_collectors import schemas
from slurm_collectors.cli.show.layout import Layout
from slurm_collectors.collection import Collector
from slurm_collectors.config import Config
from slurm_collectors.config.breakdowns import Breakdown
from slurm_collectors.metrics import buckets
from slurm_collectors.metrics.breakdowns import breakdown_metric
from slurm_collectors.metrics.capacity import CAPACITY_FIELDS
from slurm_collectors.metrics.health import OUTPUT
from slurm_collectors.metrics.local_jobs import USE_FIELDS
from slurm_collectors.metrics.workload import JOB_FIELDS, WAIT_FIELDS
from slurm_collectors.model.reasons import NAMED_REASONS
from slurm_collectors.points import Field, Measurement
from slurm_collectors.sections import SECTIONS, Section, defaults
from slurm_collectors.sources.io import DEMO, ReplayIO

DOCS = Path(__file__).parent
REFERENCE = DOCS / "reference"
MARKER = "<!-- `make docs` writes everything below this line. -->\n"
MIB = 1 << 20
_SHARED = {
    "Capacity fields": CAPACITY_FIELDS,
    "Job fields": JOB_FIELDS,
    "Wait fields": WAIT_FIELDS,
    "Use fields": USE_FIELDS,
}
_SAMPLE_BREAKDOWNS: tuple[Breakdown, ...] = (("user", "partition"), ("account", "cause"))
_TYPE_NAMES = {int: "integer", float: "float", str: "text"}
_KEY_KINDS = {
    types.BoolType: "true or false",
    types.CustomType: "secret text",
    types.DictType: "mapping",
    types.FloatType: "number",
    types.IntType: "whole number",
    types.StrType: "text",
    types.StructType: "block",
}
_SVG = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>.{unique_id}-matrix {{ font: {char_height}px/{line_height}px monospace }}
{styles}</style>
<defs><clipPath id="{unique_id}-clip-terminal">
<rect width="{terminal_width}" height="{terminal_height}"/></clipPath>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def pages() -> dict[Path, str]:
    """Return the new text of each page that has a generated part."""
    generated = {"metrics.md": _metrics(), "states.md": _states(), "configuration.md": _keys()}
    texts = {}
    for name, parts in generated.items():
        written_by_hand, _, _ = (REFERENCE / name).read_text().partition(MARKER)
        texts[REFERENCE / name] = written_by_hand + MARKER + "".join(parts)
    return texts


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _fields(fields: Iterable[Field]) -> str:
    rows = [
        (f"`{field.name}`", _TYPE_NAMES[field.type], field.unit, field.help) for field in fields
    ]
    return _table(("field", "type", "unit", "meaning"), rows)


def _metrics() -> Iterator[str]:
    yield "\n## Measurements\n"
    for metric in schemas.load("native").metrics:
        yield from _measurement(metric.measurement, metric.sections, bool(metric.ended))
    yield from _measurement(OUTPUT, (), False)
    for tags in _SAMPLE_BREAKDOWNS:
        sample = breakdown_metric(tags)
        about = f"{sample.measurement.help} One of the [breakdowns](#breakdowns), if configured."
        yield from _measurement(replace(sample.measurement, help=about), sample.sections, True)
    for title, fields in _SHARED.items():
        yield f"\n## {title}\n{_fields(fields)}"


def _measurement(
    measurement: Measurement, sections: Sequence[str], has_zeros: bool
) -> Iterator[str]:
    unshared = list(measurement.fields.values())
    facts = [f"Tags: {_code(('cluster', *measurement.tags))}."]
    if sections:
        facts.append(f"Sections: {_code(sections)}.")
    if has_zeros:
        facts.append("An ended series reads 0 for ten minutes.")
    for title, fields in _SHARED.items():
        if set(fields) <= set(unshared):
            unshared = [field for field in unshared if field not in fields]
            facts.append(f"Has the [{title.lower()}](#{title.lower().replace(' ', '-')}).")
    yield f"\n### {measurement.name}\n\n{measurement.help}\n\n{' '.join(facts)}\n"
    if unshared:
        yield _fields(unshared)


def _states() -> Iterator[str]:
    yield "\n## Node states\n"
    rows = (
        (f"`{state}`", _code(words.split()), bucket or "none")
        for state, words, bucket in buckets.STATES
    )
    yield _table(("`state`", "Slurm's base state or flag", "bucket"), rows)
    yield "\n## Pending reasons\n"
    causes = [(f"`{cause}`", _code(reasons)) for cause, reasons in NAMED_REASONS.items()]
    yield _table(("`cause`", "`reason`"), causes)


def _sections() -> Iterator[str]:
    rows = [_section_row(section) for section in SECTIONS.values()]
    yield "\n## Sections\n"
    yield _table(("section", "default", "what it collects", "hidden by `PrivateData`"), rows)


def _section_row(section: Section) -> Sequence[str]:
    default = ""
    if section.option:
        default = f"with `{section.option}`"
    elif "collect" in section.default_for:
        default = "on"
    about = section.help
    if section.scope == "node":
        about += " It runs on every host, whatever `run_on` says."
    return f"`{section.name}`", default, about, _code(section.private_data)


def _keys() -> Iterator[str]:
    yield from _sections()
    # The loop appends each block that it finds, so the inner ones come after the outer.
    blocks = [("Top level", types.type_info(Config))]
    for title, block in blocks:
        assert isinstance(block, types.StructType)
        rows = []
        for field in block.fields:
            if not isinstance(field.type, types.Metadata):
                continue
            for inner in _blocks_in(field.type.type):
                blocks.append((f"{field.name}: {inner.tag}" if inner.tag else field.name, inner))
            about = (field.type.extra_json_schema or {})["description"]
            rows.append((f"`{field.name}`", _kind(field.type), _default(field), about))
        yield f"\n## {title}\n{_table(('key', 'value', 'default', 'meaning'), rows)}"


def _blocks_in(kind: types.Type) -> list[types.StructType]:
    if isinstance(kind, types.UnionType):
        blocks = []
        for choice in kind.types:
            blocks += _blocks_in(choice)
        return blocks
    if isinstance(kind, types.VarTupleType):
        return _blocks_in(kind.item_type)
    return [kind] if isinstance(kind, types.StructType) else []


def _kind(kind: types.Type) -> str:
    if isinstance(kind, types.Metadata):
        return str((kind.extra or {}).get("units") or _kind(kind.type))
    if isinstance(kind, types.UnionType):
        kinds = [choice for choice in kind.types if not isinstance(choice, types.NoneType)]
        return " or ".join(dict.fromkeys(map(_kind, kinds)))
    if isinstance(kind, types.VarTupleType):
        return f"list: {_kind(kind.item_type)}"
    if isinstance(kind, types.LiteralType):
        return _code(kind.values)
    return _KEY_KINDS[type(kind)]


def _default(field: types.Field) -> str:
    value = field.default
    if field.required:
        return "required"
    if value in (NODEFAULT, None, ()) or isinstance(value, Struct):
        return ""
    if isinstance(value, bool):
        return _code([str(value).lower()])
    if isinstance(value, int) and value and value % MIB == 0:
        return f"`{value // MIB}M`"
    return _code(value if isinstance(value, tuple) else [value])


def picture() -> str:
    """Return what `make demo` shows, as SVG."""
    collector = Collector(Config(sections=defaults("show")), ReplayIO(DEMO))
    layout = Layout(collector, collector.collect())
    console = Console(file=io.StringIO(), width=80, record=True, highlight=False)
    console.print(Group(*layout.parts()))
    return console.export_svg(title="slurm-collectors show --demo", code_format=_SVG, unique_id="s")


if __name__ == "__main__":
    for path, text in {**pages(), DOCS / "show.svg": picture()}.items():
        path.write_text(text)
