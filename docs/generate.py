"""Writes the generated parts of the manual: `make docs`. Text above a page's marker is kept."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types
from rich.console import Console, Group

from slurm_collectors import schemas
from slurm_collectors.collection import Collector
from slurm_collectors.config import Config
from slurm_collectors.metrics import buckets
from slurm_collectors.metrics.capacity import CAPACITY_FIELDS
from slurm_collectors.metrics.health import OUTPUT
from slurm_collectors.metrics.local_jobs import USE_FIELDS
from slurm_collectors.metrics.workload import JOB_FIELDS, WAIT_FIELDS
from slurm_collectors.model.reasons import NAMED_REASONS
from slurm_collectors.points import Field, Measurement
from slurm_collectors.screen import screen
from slurm_collectors.sections import SECTIONS, defaults
from slurm_collectors.sources.io import DEMO, ReplayIO

DOCS = Path(__file__).parent
MARKER = "<!-- `make docs` writes everything below this line. -->\n"
_SHARED = {
    "Capacity fields": CAPACITY_FIELDS,
    "Job fields": JOB_FIELDS,
    "Wait fields": WAIT_FIELDS,
    "Use fields": USE_FIELDS,
}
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
    generated = {"metrics.md": _metrics(), "states.md": _states(), "configuration.md": _keys()}
    return {
        DOCS / name: (DOCS / name).read_text().partition(MARKER)[0] + MARKER + "".join(parts)
        for name, parts in generated.items()
    }


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _fields(fields: Iterable[Field]) -> str:
    rows = ((f"`{f.name}`", _TYPE_NAMES[f.type], f.unit, f.help) for f in fields)
    return _table(("field", "type", "unit", "meaning"), rows)


def _metrics() -> Iterator[str]:
    yield "\n## Measurements\n"
    for metric in schemas.load("native").metrics:
        yield from _measurement(metric.measurement, metric.sections, bool(metric.ended))
    yield from _measurement(OUTPUT, (), False)
    for title, fields in _SHARED.items():
        yield f"\n## {title}\n{_fields(fields)}"


def _measurement(each: Measurement, sections: Sequence[str], has_zeros: bool) -> Iterator[str]:
    own = list(each.fields.values())
    facts = [f"Tags: {_code(('cluster', *each.tags))}."]
    if sections:
        facts.append(f"Sections: {_code(sections)}.")
    if has_zeros:
        facts.append("An ended series reads 0 for ten minutes.")
    for title, fields in _SHARED.items():
        if set(fields) <= set(own):
            own = [field for field in own if field not in fields]
            facts.append(f"Has the [{title.lower()}](#{title.lower().replace(' ', '-')}).")
    yield f"\n### {each.name}\n\n{each.help}\n\n{' '.join(facts)}\n"
    yield _fields(own) if own else ""


def _states() -> Iterator[str]:
    yield "\n## Node states\n"
    rows = (
        (f"`{state}`", _code(words.split()), bucket or "none")
        for state, words, bucket in buckets.STATES
    )
    yield _table(("`state`", "Slurm's base state or flag", "bucket"), rows)
    yield "\n## Pending reasons\n"
    yield _table(("`cause`", "`reason`"), ((f"`{c}`", _code(r)) for c, r in NAMED_REASONS.items()))


def _sections() -> Iterator[str]:
    rows = (
        (
            f"`{each.name}`",
            f"with `{each.option}`" if each.option else "on" * ("collect" in each.default_for),
            each.help + " It runs on every host, whatever `run_on` says." * (each.scope == "node"),
            _code(each.private_data),
        )
        for each in SECTIONS.values()
    )
    yield "\n## Sections\n"
    yield _table(("section", "default", "what it collects", "hidden by `PrivateData`"), rows)


def _keys() -> Iterator[str]:
    yield from _sections()
    blocks = [("Top level", types.type_info(Config))]
    for title, block in blocks:
        assert isinstance(block, types.StructType)
        rows = []
        for field in block.fields:
            if isinstance(field.type, types.Metadata):
                inner = _blocks_in(field.type.type)
                blocks += [(f"{field.name}: {b.tag}" if b.tag else field.name, b) for b in inner]
                about = (field.type.extra_json_schema or {})["description"]
                rows.append((f"`{field.name}`", _kind(field.type), _default(field), about))
        yield f"\n## {title}\n{_table(('key', 'value', 'default', 'meaning'), rows)}"


def _blocks_in(kind: types.Type) -> list[types.StructType]:
    if isinstance(kind, types.UnionType):
        return [block for each in kind.types for block in _blocks_in(each)]
    if isinstance(kind, types.VarTupleType):
        return _blocks_in(kind.item_type)
    return [kind] if isinstance(kind, types.StructType) else []


def _kind(kind: types.Type) -> str:
    if isinstance(kind, types.Metadata):
        return str((kind.extra or {}).get("units") or _kind(kind.type))
    if isinstance(kind, types.UnionType):
        kinds = (each for each in kind.types if not isinstance(each, types.NoneType))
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
    if isinstance(value, int) and value and value % (1 << 20) == 0:
        return f"`{value >> 20}M`"
    return _code(value if isinstance(value, tuple) else [value])


def picture() -> str:
    """What `make demo` shows."""
    collection = Collector(Config(sections=defaults("show")), ReplayIO(DEMO)).collect()
    console = Console(file=io.StringIO(), width=80, record=True, highlight=False)
    console.print(Group(*screen(collection.snapshot, collection.points())))
    return console.export_svg(title="slurm-collectors show --demo", code_format=_SVG, unique_id="s")


if __name__ == "__main__":
    for path, text in {**pages(), DOCS / "show.svg": picture()}.items():
        path.write_text(text)
