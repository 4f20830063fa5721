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

QOS = ("sacctmgr", "-nP", "show", "qos", "format=Name,Preempt,PreemptMode")
_ROW = re.compile(r"\w+\((?:primary|backup\d*)\) at .* is (UP|DOWN)")
_UNREACHABLE = ("PersistInit", "Problem talking to the database")


def questions(config: Config, deadline: float) -> tuple[Questions, Questions]:
    """For the controllers, and for slurmdbd."""

    def request(argv: Sequence[str]) -> list[bytes]:
        return list(commands.run(config.cli, argv, deadline))

    def ping(program: str) -> list[bool]:
        answers = []
        try:
            for line in lines_of(commands.run(config.cli, (program, "ping"), deadline)):
                if row := _ROW.match(line):
                    answers.append(row[1] == "UP")
        except CommandError:
            if not answers:
                raise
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


def parse_qos(lines: Iterable[str], status: SectionStatus) -> dict[str, str]:
    rows = [row for row in (line.split("|") for line in lines) if len(row) == 3]
    if not rows:
        raise SourceError("sacctmgr lists no QOS")
    return preemptible_qos((name, names(victims), mode) for name, victims, mode in rows)
