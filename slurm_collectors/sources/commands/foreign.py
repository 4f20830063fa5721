"""Text among a command's rows that is not Slurm's, such as a notice from a site's wrapper.

A line of its own is skipped. Text with no newline joins the next row, where nothing tells its end
from the row's start, so the command fails.
"""

from __future__ import annotations

from ...errors import SourceError


class ForeignTextError(SourceError):
    """Text that is not Slurm's cannot be told apart from a row."""

    def __init__(self, command: str, line: str) -> None:
        super().__init__(
            f"{command}'s answer has text that is not Slurm's, and cannot be told from a row:"
            f" {line[:80]!r}; if {command} is a wrapper, have it print its notices on standard"
            " error, or set cli.bin_dir to the folder of Slurm's own commands"
        )


def is_masked(line: str) -> bool:
    """Return whether this is how an anonymized recording keeps a row that was unreadable."""
    return line.endswith("|?")


def refuse_joined_row(line: str, first_key: str, later_key: str) -> None:
    """Raise ForeignTextError if a row of scontrol, known by two of its keys, starts inside a line.

    The comment at the end of a row may hold anything, so it does not count.
    """
    start = line.find(first_key, 1)
    if start == -1 or later_key not in line[start:] or is_masked(line):
        return
    is_in_comment = later_key in line[:start] and " Comment=" in line[:start]
    if not is_in_comment:
        raise ForeignTextError("scontrol", line)
