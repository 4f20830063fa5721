"""`scontrol ping`, `sacctmgr ping` and `sacctmgr show qos`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import partial

from ...config import Config
from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..daemons import Questions
from ..io import lines_of
from ..nodes import preemptible_qos
from ..process import CommandError
from . import commands, controller
from .cells import names

# The name comes twice, to show up a notice with no newline that has become part of the first.
# sacctmgr drops a repeated field unless it has a width, which -P then ignores.
QOS = ("sacctmgr", "-nP", "show", "qos", "format=Name,Preempt,PreemptMode,Name%1")
_QOS_ROW = re.compile(
    r"(?P<name>[^|]+)\|(?P<preempts>[^|]*)"
    r"\|(?P<mode>(?i:(?:cluster|cancel|requeue|suspend|gang|within|priority|unknown),?)+)"
    # Older recordings have the name only once.
    r"(?P<name_again>\|(?P=name)?)?"
)
_PING_ROW = re.compile(
    r"(?:Slurmctld|slurmdbd)\((?P<role>primary|backup\d*)\) at \S+ is (?P<state>UP|DOWN)$"
)
_UNREACHABLE = ("PersistInit", "Problem talking to the database")


def questions(config: Config, deadline: float) -> tuple[Questions, Questions]:
    """For the controllers, and for slurmdbd."""

    def request(argv: Sequence[str]) -> list[bytes]:
        return list(commands.run(config.cli, argv, deadline))

    def ping(program: str) -> list[bool]:
        lines = []
        try:
            for line in lines_of(commands.run(config.cli, (program, "ping"), deadline)):
                lines.append(line)
        except CommandError:
            # It also exits with an error when a daemon is down.
            if not parse_ping(lines):
                raise
        answers = parse_ping(lines)
        if not answers:
            raise SourceError(f"{program} ping named no daemon")
        return answers

    def ping_database() -> list[bool]:
        try:
            return ping("sacctmgr")
        except CommandError as error:
            if "is supported" in error.stderr or "not running a supported" in error.stderr:
                return []
            # Before 24.11 sacctmgr has no ping, but it connects before it finds that out.
            is_down = any(words in error.stderr for words in _UNREACHABLE)
            if is_down or "invalid keyword" in error.stderr:
                return [not is_down]
            raise

    return (
        Questions(partial(ping, "scontrol"), partial(request, controller.LICENSES)),
        Questions(ping_database, partial(request, QOS)),
    )


# Slurmctld(primary) at head1 is UP
def parse_ping(lines: Iterable[str]) -> list[bool]:
    """Return whether each daemon is up, from the primary on."""
    roles = []
    answers = []
    for line in lines:
        # A notice with no newline may stand before the row.
        row = _PING_ROW.search(line)
        if row:
            roles.append(row["role"])
            answers.append(row["state"] == "UP")
    if roles and (roles[0] != "primary" or len(set(roles)) < len(roles)):
        raise SourceError(
            f"the ping named these daemons: {', '.join(roles)}; does a wrapper add lines to it?"
        )
    return answers


# high|low,scavenge|cluster|high
def parse_qos(lines: Iterable[str], status: SectionStatus) -> dict[str, str]:
    rows = []
    for line in lines:
        row = _QOS_ROW.fullmatch(line)
        if row:
            rows.append(row)
        elif line.count("|") >= 2:
            raise SourceError(
                f"sacctmgr printed a QOS that cannot be read: {line[:200]!r};"
                " does a wrapper add text to its answer?"
            )
    if not rows:
        raise SourceError("sacctmgr lists no QOS")
    has_two_shapes = len({row["name_again"] is None for row in rows}) > 1
    has_a_name_twice = len({row["name"] for row in rows}) < len(rows)
    if has_two_shapes or has_a_name_twice:
        raise SourceError("sacctmgr printed a line that is no QOS; does a wrapper add it?")
    return preemptible_qos((row["name"], names(row["preempts"]), row["mode"]) for row in rows)
