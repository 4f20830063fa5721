"""The pings of the controllers and of slurmdbd, and `/qos`."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..daemons import Questions
from ..nodes import preemptible_qos
from .decode import Envelope, Text, Words, member, words
from .session import NotFoundError, Session

FIRST_WITH_DATABASE_PING = 42


class _Ping(Struct):
    """Each version has at least one of these."""

    responding: Optional[bool] = None
    pinged: Text = None
    ping: Text = None


class _Preempt(Struct):
    list: Words
    mode: Words


class _Qos(Struct):
    name: str
    preempt: _Preempt


def questions(session: Session) -> tuple[Questions, Questions]:
    """For the controllers, and for slurmdbd."""

    def ping(api: str) -> list[bool]:
        with session.members(api, "ping") as members:
            pings = member(members, "pings", list[_Ping])
        if not pings:
            raise SourceError("slurmrestd's ping named no daemon")
        return [each.responding or "UP" in (each.pinged, each.ping) for each in pings]

    def request(api: str, path: str) -> list[bool]:
        with session.members(api, path):
            return [True]

    def ping_database() -> list[bool]:
        try:
            has_ping = session.version() >= FIRST_WITH_DATABASE_PING
            return ping("slurmdb") if has_ping else request("slurmdb", "tres")
        except NotFoundError:
            return []
        except SourceError as error:
            if "connect to database" in str(error) or "Database connection" in str(error):
                return [False]
            raise

    controllers = Questions(lambda: ping("slurm"), lambda: request("slurm", "licenses"), True)
    return controllers, Questions(ping_database, None, True)


def parse_qos(members: Envelope, status: SectionStatus) -> dict[str, str]:
    rows = member(members, "qos", list[_Qos])
    modes = ((row.name, words(row.preempt.list), ",".join(words(row.preempt.mode))) for row in rows)
    # slurmrestd's PreemptMode of a QOS has no flag for WITHIN.
    return preemptible_qos(modes, shows_within=False)
