"""What a site's plugin imports. docs/reference/plugins.md shows how to write one."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Callable, Literal, TypeVar

from .errors import InvalidValueError, SourceError, UnsupportedError
from .findings import Examination, Finding
from .metrics.declare import Row, metric
from .metrics.view import View
from .metrics.workload import totals
from .model.snapshot import Dataset
from .points import count_field, float_field, int_field, text_field
from .sections import DECLARED, SECTIONS, Section
from .sources.io import lines_of
from .sources.readers import Context
from .sources.stand_ins import StandIns
from .tables import Screen, Table

__all__ = [
    "Context",
    "Examination",
    "Finding",
    "Row",
    "Screen",
    "SourceError",
    "StandIns",
    "Table",
    "UnsupportedError",
    "View",
    "ask_slurm",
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
Anonymizer = Callable[[list[str], StandIns], Iterable[str]]

MAX_OUTPUT_BYTES = 64 << 20
# Such as local_scratch. It becomes a tag, and part of a file's name.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")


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
    answers: Mapping[str, Anonymizer | None] | None = None,
    tables: Callable[[Screen], Iterable[Table]] | None = None,
    checks: Callable[[Examination], Iterable[Finding]] | None = None,
) -> Callable[[Callable[[Context], T]], SiteSection[T]]:
    """Decorate the function that reads a new section."""
    entry = Section(
        name=name,
        help=help,
        scope=scope,
        default_for=("collect", "record") if default else (),
        follows=follows,
        tables=tables,
        checks=checks,
        is_recorded=bool(answers),
        answers=dict(answers or {}),
    )
    _check_declaration(entry)

    def declare(reader: Callable[[Context], T]) -> SiteSection[T]:
        declared = SiteSection[T](name)
        declared.entry = entry._replace(reader=reader)
        DECLARED.add(name)
        return declared

    return declare


def _check_declaration(entry: Section) -> None:
    name = entry.name
    if name in SECTIONS or not _NAME.fullmatch(name):
        raise InvalidValueError(f"the section {name!r} needs a new name, in a-z, 0-9 and _")
    if entry.scope not in ("cluster", "node"):
        raise InvalidValueError(f"the scope of the section {name} must be cluster or node")
    may_follow = [other.name for other in SECTIONS.values() if _may_follow(entry, other)]
    if entry.follows and entry.follows not in may_follow:
        raise InvalidValueError(f"the section {name} may follow only {', '.join(may_follow)}")
    for answer in entry.answers:
        if not _NAME.fullmatch(answer):
            raise InvalidValueError(f"the answer {answer!r} needs a name in a-z, 0-9 and _")
    for hook in (entry.tables, entry.checks, *entry.answers.values()):
        if hook is not None and not callable(hook):
            raise InvalidValueError(f"the section {name} has {hook!r} in place of a function")


def _may_follow(follower: Section, other: Section) -> bool:
    if follower.is_recorded and not other.is_recorded:
        return False
    return bool(other.datasets) and other.scope == follower.scope


def ask_slurm(context: Context, answer: str, *argv: str) -> list[str]:
    """Return the lines that one of Slurm's commands prints, or in a replay, those that it printed.

    `answer` is one of the section's `answers`. Raises SourceError if the command fails, or at the
    deadline.
    """
    from .sources.commands import runner

    asker = context.section
    if asker is None or answer not in asker.answers:
        raise SourceError(f"ask_slurm was given {answer!r}; add that to the section's answers")
    ask = partial(runner.run, context.config.cli, argv, context.deadline, MAX_OUTPUT_BYTES)
    with context.io.open(asker.answer_file(answer), ask) as chunks:
        return list(lines_of(chunks))


def run(context: Context, *argv: str) -> list[str]:
    """Return the lines that a command prints. Raises SourceError if it fails or is too late."""
    from .sources.commands.runner import environment
    from .sources.process import stream

    if context.section and context.section.answers and not context.io.is_live:
        # What this host says now would pass for the recorded cluster's.
        raise UnsupportedError(f"a recording has no answer of {argv[0]}; only ask_slurm records")
    cli = context.config.cli
    env = environment(cli)
    if cli.bin_dir:
        env["PATH"] = cli.bin_dir + os.pathsep + env["PATH"]
    with contextlib.closing(stream(argv, env, context.deadline, MAX_OUTPUT_BYTES)) as chunks:
        text = b"".join(chunks).decode(errors="backslashreplace")
    if not text:
        return []
    return text.removesuffix("\n").split("\n")
