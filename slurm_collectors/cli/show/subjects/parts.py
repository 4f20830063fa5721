"""What the view of a subject is made of, and how that is printed."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional, TextIO, Union

from rich.console import Console, RenderableType
from rich.text import Text

from ....tables import Table
from ..drawing import draw, has_no_width, new_console, printable

PIPED_SENTENCE_WIDTH = 80
MAX_SENTENCE_WIDTH = 100


class Alert(NamedTuple):
    """A line that says what is wrong or missing."""

    text: str


Fact = tuple[str, Optional[str]]
"""A label and its value."""


class Facts(NamedTuple):
    """Values beside their labels. A row whose value is empty is left out."""

    rows: Sequence[Fact]


Part = Union[str, Alert, Facts, Table, RenderableType]
"""A string is a sentence, and never markup. An empty one is a blank line.

Facts and a Table get a blank line before them. What a view has drawn itself is printed as it is.
"""


def first_rows(table: Table, max_rows: int) -> Table:
    """Return the table's first rows. Its title says so if there are more."""
    if len(table.rows) <= max_rows:
        return table
    title, *headings = table.headings
    title += f" ({max_rows} of {len(table.rows):,})"
    return Table([title, *headings], table.rows[:max_rows])


def print_parts(headline: str, parts: Iterable[Part], output: TextIO) -> None:
    """Print a view. In a pipe, a table is as wide as it needs to be, so that no cell is cut."""
    console = new_console(output)
    text_width = min(console.width, MAX_SENTENCE_WIDTH)
    if has_no_width(output):
        text_width = PIPED_SENTENCE_WIDTH
    _print_wrapped(console, headline, text_width, style="bold")
    for part in parts:
        if isinstance(part, str):
            _print_wrapped(console, part, text_width)
        elif isinstance(part, Text) and not part.spans:
            _print_wrapped(console, part.plain, text_width, style=str(part.style))
        elif isinstance(part, Alert):
            _print_wrapped(console, part.text, text_width, "! ", "bold red")
        elif isinstance(part, Facts):
            _print_facts(console, part, text_width)
        elif isinstance(part, Table):
            if part.rows:
                console.print()
                console.print(draw(part, None))
        else:
            console.print(part)


def _print_facts(console: Console, facts: Facts, width: int) -> None:
    rows = [(label, value) for label, value in facts.rows if value]
    if not rows:
        return
    console.print()
    label_width = max(len(label) for label, _ in rows) + 2
    for label, value in rows:
        _print_wrapped(console, value, width, label.ljust(label_width))


def _print_wrapped(
    console: Console, text: str, width: int, label: str = "", style: str = ""
) -> None:
    """Print text after a label, with its further lines indented. A long word is kept whole."""
    wrapper = textwrap.TextWrapper(
        width=width,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
    wrapped = Text(wrapper.fill(printable(text)), style=style)
    if not style:
        wrapped.stylize("bold", 0, len(label))
    console.print(wrapped, soft_wrap=True)
