"""`scontrol ping`, `sacctmgr ping` and `sacctmgr show qos`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import partial

from ...config import Config
from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..daemons import DaemonChecks
from ..io import lines_of
from ..nodes import preemptible_qos
from ..process import CommandError
from . import controller, runner
from .cells import names

# The name comes twice, to show up a notice with no newline that has become part of the first.
# sacctmgr drops a repeated field unless it has a width, which -P then ignores.
QOS = ("sacctmgr", "-nP", "show", "qos", "format=Name,Preempt,PreemptMode,Name%1")
# high|low,scavenge|cluster|high
_QOS_ROW = re.compile(
    r"(?P<name>[^|]+)\|(?P<preempts>[^|]*)"
    r"\|(?P<mode>(?i:(?:cluster|cancel|requeue|suspend|gang|within|priority|unknown),?)+)"
    # Older recordings have the name only once.
    r"(?P<name_again>\|(?P=name)?)?"
)
# slurmdbd(backup) at db2 is DOWN
_PING_ROW = re.compile(
    r"(?:Slurmctld|slurmdbd)\((?P<role>primary|backup\d*)\) at \S+ is (?P<state>UP|DOWN)$"
)
# sacctmgr gives no other sign of these three than its words on standard error.
_NO_SLURMDBD = ("is supported", "not running a supported")
_UNREACHABLE = ("PersistInit", "Problem talking to the database")
_NO_PING = "invalid keyword"


def checks(config: Config, deadline: float) -> tuple[DaemonChecks, DaemonChecks]:
    """Return the ways to ask whether slurmctld is up, and whether slurmdbd is."""
    controllers = DaemonChecks(
        ping=partial(_ping, config, deadline, "scontrol"),
        request=partial(_request, config, deadline, controller.LICENSES),
    )
    database = DaemonChecks(
        ping=partial(_ping_slurmdbd, config, deadline),
        request=partial(_request, config, deadline, QOS),
    )
    return controllers, database


def means_no_slurmdbd(error: SourceError) -> bool:
    """Return whether sacctmgr failed because AccountingStorageType is not slurmdbd."""
    if not isinstance(error, CommandError):
        return False
    return any(words in error.stderr for words in _NO_SLURMDBD)


def _request(config: Config, deadline: float, argv: Sequence[str]) -> list[bytes]:
    return list(runner.run(config.cli, argv, deadline))


def _ping(config: Config, deadline: float, program: str) -> list[bool]:
    """Return whether each daemon that scontrol or sacctmgr pings is up, from the primary on."""
    lines = []
    try:
        for line in lines_of(runner.run(config.cli, (program, "ping"), deadline)):
            lines.append(line)
    except CommandError:
        # It also exits with an error when a daemon is down.
        if not parse_ping(lines):
            raise
    are_up = parse_ping(lines)
    if not are_up:
        raise SourceError(f"{program} ping named no daemon")
    return are_up


def _ping_slurmdbd(config: Config, deadline: float) -> list[bool]:
    """Return whether each slurmdbd is up. The list is empty if the cluster has none."""
    try:
        return _ping(config, deadline, "sacctmgr")
    except CommandError as error:
        if means_no_slurmdbd(error):
            return []
        # Before 24.11 sacctmgr has no ping, but it connects before it finds that out.
        if any(words in error.stderr for words in _UNREACHABLE):
            return [False]
        if _NO_PING in error.stderr:
            return [True]
        raise


# Slurmctld(primary) at head1 is UP
def parse_ping(lines: Iterable[str]) -> list[bool]:
    """Return whether each daemon is up, from the primary on."""
    roles = []
    are_up = []
    for line in lines:
        # A notice with no newline may stand before the row.
        row = _PING_ROW.search(line)
        if row:
            roles.append(row["role"])
            are_up.append(row["state"] == "UP")
    if not roles:
        return []
    has_a_role_twice = len(set(roles)) < len(roles)
    if roles[0] != "primary" or has_a_role_twice:
        raise SourceError(
            f"the ping named these daemons: {', '.join(roles)}; does a wrapper add lines to it?"
        )
    return are_up


# high|low,scavenge|cluster|high
def parse_qos(lines: Iterable[str], status: SectionStatus) -> dict[str, str]:
    """Return what preemption does to the jobs of each QOS that it concerns."""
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
