"""The pieces of Markdown that the generated pages share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, with the blank line that must come before it."""
    text = "\n"
    for cells in (headings, ["---"] * len(headings), *rows):
        escaped = [cell.replace("|", "\\|") for cell in cells]
        text += f"| {' | '.join(escaped)} |\n"
    return text


def code(words: Iterable[object]) -> str:
    """Return the words in backticks, with commas between them."""
    return ", ".join(f"`{word}`" for word in words)


def code_block(language: str, lines: Iterable[str]) -> str:
    return "\n".join(["", f"```{language}", *lines, "```", ""])


def link_to_heading(text: str, heading: str) -> str:
    """Return a link to a heading on the same page."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"
