"""Calls a plugin's tables, checks and anonymizers, so that a fault costs only its own part."""

from __future__ import annotations

import copy
import numbers
import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Callable, TypeVar

from msgspec.structs import replace

from ..errors import SourceError
from ..findings import Examination, Finding
from ..model.snapshot import Dataset, ReadResult, Results, Snapshot
from ..sections import Section, function_of
from ..sources.readers import Threads
from ..sources.stand_ins import StandIns
from ..tables import Cell, Screen, Table
from .plugin_checks import plain_text
from .plugin_loading import guarded

T = TypeVar("T")
Function = Callable[..., Iterable[Any]]


def with_guarded_hooks(section: Section, timeout: float) -> Section:
    """Return a plugin's section with hooks that raise only SourceError, and end by `timeout`."""
    if section.tables:
        section = section._replace(tables=partial(_tables, function_of(section.tables), timeout))
    if section.checks:
        section = section._replace(checks=partial(_findings, function_of(section.checks), timeout))
    answers = dict(section.answers)
    for answer, anonymizer in section.answers.items():
        if anonymizer:
            answers[answer] = partial(_anonymized, function_of(anonymizer), timeout)
    return section._replace(answers=answers)


def copy_of(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot with lists and statuses of its own. The records in the lists are shared."""
    copied = copy.copy(snapshot)
    copied.health = {name: replace(status) for name, status in list(snapshot.health.items())}
    copied.results = Results()
    for name, result in list(snapshot.results.items()):
        records = result.records
        if type(records) in (list, dict):
            records = copy.copy(records)
        copied.results[name] = ReadResult(replace(result.status), records)
    return copied


def _tables(function: Function, timeout: float, screen: Screen) -> list[Table]:
    own_screen = Screen(copy_of(screen.snapshot), list(screen.points), list(screen.asked))
    return _call(partial(function, own_screen), _checked_table, timeout)


def _findings(function: Function, timeout: float, examination: Examination) -> list[Finding]:
    own_examination = examination._replace(snapshot=copy_of(examination.snapshot))
    return _call(partial(function, own_examination), _checked_finding, timeout)


def _anonymized(
    function: Function, timeout: float, lines: list[str], stand_ins: StandIns
) -> list[str]:
    return _call(partial(function, lines, stand_ins), _checked_line, timeout)


def _call(function: Function, check: Callable[[object], T], timeout: float) -> list[T]:
    """Return all that a plugin's function yields, with each item checked."""

    def checked_items() -> list[T]:
        return [check(item) for item in function()]

    name = Dataset[list[T]]("hook")
    wait = Threads().start({name: lambda _: guarded(checked_items)}, time.monotonic() + timeout)
    result = wait().of(name)
    if result.records is None:
        raise SourceError(result.status.error)
    return result.records


def _checked_table(table: object) -> Table:
    if not isinstance(table, Table) or not table.headings:
        raise SourceError("`tables` must yield Table(headings, rows)")
    headings = [plain_text(heading) for heading in table.headings]
    rows = []
    for row in table.rows:
        rows.append([_checked_cell(cell) for cell in row])
    return Table(headings, rows)


def _checked_cell(cell: object) -> Cell:
    if cell is None:
        return None
    if isinstance(cell, numbers.Integral):
        return int(cell)
    if isinstance(cell, numbers.Real):
        return float(cell)
    return plain_text(cell)


def _checked_finding(finding: object) -> Finding:
    if not isinstance(finding, Finding) or finding.level not in ("ok", "warning", "error"):
        raise SourceError("`checks` must yield Finding(level, topic, text): ok, warning or error")
    topic = plain_text(finding.topic)
    return Finding(finding.level, topic, plain_text(finding.text), plain_text(finding.fix))


def _checked_line(line: object) -> str:
    if not isinstance(line, str):
        raise SourceError("an anonymizer must yield lines of text")
    return line.encode(errors="backslashreplace").decode()
