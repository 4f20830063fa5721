"""The nodes that are out of service, as a hostlist for each reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment

from ... import hostlists
from ...metrics.buckets import has_problem, state_of
from ...model.nodes import Node
from ...tables import BRIEF_ROWS, Cell, Screen, Table, duration
from .brief import shortened
from .drawing import draw, has_no_width, printable

_HEADINGS = ("Problem nodes", ">nodes", "state", ">for", "reason")
# Slurm allows none of these in a name, but a garbled answer may have them.
_HOSTLIST_SYNTAX = frozenset("[],")
_GAP = "  "
# A brief screen has room for this much of a hostlist, and gives the reason what is left.
_HOSTLIST_WIDTH = 24
_MIN_REASON_WIDTH = 20


def problem_nodes(screen: Screen) -> Iterator[RenderableType]:
    """Yield the table of the whole cluster."""
    max_rows = None if screen.asked else BRIEF_ROWS
    return problem_table(screen.snapshot.nodes or [], screen.snapshot.time, max_rows)


def problem_table(nodes: list[Node], now: int, max_rows: int | None) -> Iterator[RenderableType]:
    """Yield a row for each reason, as `sinfo -R` does, with the most recent first."""
    by_reason: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        if not has_problem(node):
            continue
        if node.reason:
            by_reason[node.reason, ""].append(node)
        else:
            by_reason["", state_of(node)].append(node)
    if not by_reason:
        return
    groups = sorted(by_reason.values(), key=lambda group: min(_ages(group, now), default=0))
    table = Table(_HEADINGS, [_row(group, now) for group in groups])
    if max_rows:
        table = shortened(table, max_rows)
    yield ""
    yield _ProblemTable(table, is_in_full=max_rows is None)


def _ages(nodes: list[Node], now: int) -> list[int]:
    """Return the seconds since each node's reason was set, for those that have one."""
    return [max(0, now - node.reason_time) for node in nodes if node.reason_time]


def _row(nodes: list[Node], now: int) -> list[Cell]:
    names = [node.name for node in nodes]
    if any(_HOSTLIST_SYNTAX.intersection(name) for name in names):
        hostlist = ",".join(names)
    else:
        hostlist = hostlists.collect(names)
    states = ",".join(sorted({state_of(node) for node in nodes}))
    return [hostlist, len(nodes), states, _range_of(_ages(nodes, now)), nodes[0].reason]


def _range_of(ages: list[int]) -> str | None:
    """Return text such as `2 h-3 d`, or one figure if both ends are alike."""
    if not ages:
        return None
    newest = duration(min(ages))
    oldest = duration(max(ages))
    return newest if newest == oldest else f"{newest}-{oldest}"


class _ProblemTable:
    """The table as its destination needs it.

    A pipe gets each row whole on one line, for grep and for scontrol. A terminal gets long text
    wrapped if it is asked for in full, and otherwise cut.
    """

    def __init__(self, table: Table, is_in_full: bool) -> None:
        self._headings = table.headings
        self._rows = [[_text(cell) for cell in row] for row in table.rows]
        self._is_in_full = is_in_full

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if has_no_width(console.file):
            yield from self._lines(console, self._rows)
        elif self._is_in_full or not console.file.isatty():
            yield draw(Table(self._headings, self._rows), None)
        else:
            rows = self._cut_rows(options.max_width)
            yield from self._lines(console, rows)
            if rows != self._rows:
                yield "`show --only nodes` has these in full."

    def _widths(self) -> list[int]:
        """Return the width of each column but the reason. A longer hostlist pushes its row on."""
        widths = []
        for column, heading in enumerate(self._headings[:-1]):
            texts = [heading.removeprefix(">"), *(row[column] for row in self._rows)]
            widths.append(max(map(cell_len, texts)))
        widths[0] = min(widths[0], _HOSTLIST_WIDTH)
        return widths

    def _cut_rows(self, screen_width: int) -> list[list[str]]:
        taken = sum(width + len(_GAP) for width in self._widths())
        reason_width = max(screen_width - taken, _MIN_REASON_WIDTH)
        rows = []
        for hostlist, *middle, reason in self._rows:
            rows.append([_cut(hostlist, _HOSTLIST_WIDTH), *middle, _cut(reason, reason_width)])
        return rows

    def _lines(self, console: Console, rows: list[list[str]]) -> Iterator[Segment]:
        widths = self._widths()
        titles = [heading.removeprefix(">") for heading in self._headings]
        yield Segment(self._line(titles, widths), console.get_style("bold"))
        yield Segment.line()
        for row in rows:
            yield Segment(self._line(row, widths))
            yield Segment.line()

    def _line(self, row: Sequence[str], widths: list[int]) -> str:
        cells = []
        for heading, text, width in zip(self._headings, row, widths):
            if heading.startswith(">"):
                cells.append(text.rjust(width))
            else:
                cells.append(text.ljust(width))
        return _GAP.join([*cells, row[-1]]).rstrip()


def _text(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,}"


def _cut(text: str, width: int) -> str:
    """Return the text, with `...` in place of what does not fit."""
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - len("...")) + "..."
