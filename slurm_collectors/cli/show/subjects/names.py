"""Finds the subject among Slurm's names, or says why it is not there."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ....errors import CollectorError
from ..drawing import printable
from .reading import Reading

MAX_QUOTED = 60


def find_name(
    reading: Reading, kind: str, name: str, known: Iterable[str], sections: Sequence[str]
) -> str:
    """Return the known name that the typed one stands for, or raise CollectorError.

    `kind` is `user`, `account` or `partition`. `known` are the names in `sections`. Slurm ignores
    capitals in the names of users and accounts, but not in those of partitions.
    """
    names = sorted(set(known) - {""})
    if name in names:
        return name
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    if kind != "partition" and name.lower() in by_lower_case:
        return by_lower_case[name.lower()]
    raise not_found(reading, kind, name, sections, _advice(name, by_lower_case))


def _advice(name: str, by_lower_case: dict[str, str]) -> str:
    import difflib

    for match in difflib.get_close_matches(name.lower(), by_lower_case, 1):
        return f"did you mean {by_lower_case[match]}?"
    return ""


def not_found(
    reading: Reading, kind: str, name: str, sections: Sequence[str], advice: str = ""
) -> CollectorError:
    """Return the error for a subject that `sections` lack. It is unknown only if they are whole."""
    subject = f"{kind} {quoted(name)}"
    unsupported = [section for section in sections if reading.snapshot.health[section].unsupported]
    absent = reading.gaps(unsupported)
    doubts = reading.gaps(section for section in sections if section not in unsupported)
    if not any(reading.up(section) for section in sections):
        clauses = [f"cannot look up {subject}", *(doubts or absent)[:1]]
    elif doubts:
        clauses = [f"{subject} is not in what could be read, but may exist", *doubts]
    elif absent and kind in ("user", "account"):
        # Only the associations list those who have no jobs.
        clauses = [f"{subject} has no jobs, and nothing else is known of that name", *absent]
    else:
        clauses = [f"cluster {reading.snapshot.cluster} has no {subject}"]
    if advice:
        clauses.append(advice)
    return CollectorError(printable("; ".join(clauses)))


def quoted(name: str) -> str:
    """Return what was typed in quotes, cut to a length that suits a message."""
    if len(name) > MAX_QUOTED:
        name = name[:MAX_QUOTED] + "..."
    return f"'{printable(name)}'"
