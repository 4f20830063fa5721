"""The tables of sections and config keys in configuration.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types

from slurm_collectors.config import Config
from slurm_collectors.sections import SECTIONS, Section

from .markdown import code, link_to_heading, table

MIB = 1 << 20
_KEY_KINDS = {
    types.BoolType: "true or false",
    types.CustomType: "secret text",
    types.DictType: "mapping",
    types.FloatType: "number",
    types.IntType: "whole number",
    types.StrType: "text",
    types.StructType: "block",
}


def parts() -> Iterator[str]:
    yield from _sections()
    yield from _keys()


def _sections() -> Iterator[str]:
    rows = [_section_row(section) for section in SECTIONS.values()]
    yield "\n## Sections\n"
    yield table(("section", "default", "what it collects", "hidden by `PrivateData`"), rows)


def _section_row(section: Section) -> Sequence[str]:
    default = ""
    if section.option:
        default = f"with `{section.option}`"
    elif "collect" in section.default_for:
        default = "on"
    about = section.help
    if section.scope == "node":
        about += " It runs on every host, whatever `run_on` says."
    return f"`{section.name}`", default, about, code(section.private_data)


def _keys() -> Iterator[str]:
    # The loop appends each block that it finds, so the inner ones come after the outer.
    blocks = [("Top level", types.type_info(Config))]
    for title, block in blocks:
        assert isinstance(block, types.StructType)
        rows = []
        if block.tag:
            rows.append(
                (f"`{block.tag_field}`", f"`{block.tag}`", "required", "The kind of output.")
            )
        for field in block.fields:
            if not isinstance(field.type, types.Metadata):
                continue
            about = (field.type.extra_json_schema or {})["description"]
            links = []
            for inner in _blocks_in(field.type.type):
                inner_title = f"{field.name}: {inner.tag}" if inner.tag else field.name
                blocks.append((inner_title, inner))
                links.append(link_to_heading(str(inner.tag or field.name), inner_title))
            kind = _kind(field.type)
            if links:
                kind += f" ({', '.join(links)})"
            rows.append((f"`{field.name}`", kind, _default(field), about))
        yield f"\n## {title}\n{table(('key', 'value', 'default', 'meaning'), rows)}"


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
        return code(kind.values)
    return _KEY_KINDS[type(kind)]


def _default(field: types.Field) -> str:
    value = field.default
    if field.required:
        return "required"
    if value in (NODEFAULT, None, ()) or isinstance(value, Struct):
        return ""
    if isinstance(value, bool):
        return code([str(value).lower()])
    if isinstance(value, int) and value and value % MIB == 0:
        return f"`{value // MIB}M`"
    return code(value if isinstance(value, tuple) else [value])
