"""What a site's plugin imports. docs/plugins.md shows how to write one."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Callable, Literal, TypeVar

from .errors import InvalidValueError, SourceError, UnsupportedError
from .metrics.declare import Row, metric
from .metrics.view import View
from .metrics.workload import totals
from .model.snapshot import Dataset
from .points import count_field, float_field, int_field, text_field
from .sections import DECLARED, SECTIONS, Section
from .sources.readers import Context

__all__ = [
    "Context",
    "Row",
    "SourceError",
    "UnsupportedError",
    "View",
    "count_field",
    "float_field",
    "int_field",
    "metric",
    "run",
    "section",
    "text_field",
    "totals",
]

T = TypeVar("T")


class SiteSection(Dataset[T]):
    """A section's name, by which `snapshot.records` gives what its reader returned."""

    entry: Section


def section(
    name: str,
    help: str,
    *,
    scope: Literal["cluster", "node"] = "cluster",
    follows: str = "",
    default: bool = True,
) -> Callable[[Callable[[Context], T]], SiteSection[T]]:
    """Decorates the function that reads a new section."""
    followed = [
        "",
        *(each.name for each in SECTIONS.values() if each.datasets and each.scope == scope),
    ]
    if name in SECTIONS or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise InvalidValueError(f"the section {name!r} needs a new name, in a-z, 0-9 and _")
    if scope not in ("cluster", "node"):
        raise InvalidValueError(f"the scope of the section {name} must be cluster or node")
    if follows not in followed:
        raise InvalidValueError(f"the section {name} may follow only {', '.join(followed[1:])}")

    def declare(reader: Callable[[Context], T]) -> SiteSection[T]:
        declared = SiteSection[T](name)
        entry = Section(name, help, reader=reader, follows=follows, scope=scope, is_recorded=False)
        declared.entry = entry._replace(default_for=("collect",) if default else ())
        DECLARED.add(name)
        return declared

    return declare


def run(context: Context, *argv: str) -> list[str]:
    """The lines that a command prints. Raises SourceError if it fails, or at the deadline."""
    from .sources.commands.commands import environment
    from .sources.process import stream

    cli = context.config.cli
    env = environment(cli)
    env["PATH"] = os.pathsep.join(filter(None, (cli.bin_dir, env["PATH"])))
    with contextlib.closing(stream(argv, env, context.deadline, limit=64 << 20)) as chunks:
        text = b"".join(chunks).decode(errors="backslashreplace")
    return text.removesuffix("\n").split("\n") if text else []
