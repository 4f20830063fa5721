"""`/ping` of the controllers and of slurmdbd, and slurmdbd's `/qos`."""

from __future__ import annotations

from functools import partial
from typing import Optional

from msgspec import Struct

from ...errors import SourceError
from ..daemons import DaemonChecks
from ..nodes import preemptible_qos
from .decode import Envelope, read_member
from .session import NotFoundError, Session
from .values import Text, Words, parse_words

FIRST_WITH_DATABASE_PING = 42
# slurmrestd's words when it cannot reach slurmdbd, which differ between releases.
_SLURMDBD_IS_DOWN = ("connect to database", "Database connection")


def controller_checks(session: Session) -> DaemonChecks:
    """Return the ways to find out which controllers are up."""
    return DaemonChecks(
        ping=partial(_ping, session, "slurm"),
        request=partial(_request, session, "slurm", "licenses"),
        is_relayed=True,
    )


def database_checks(session: Session) -> DaemonChecks:
    """Return the way to find out whether slurmdbd is up."""
    return DaemonChecks(ping=partial(_ping_database, session), request=None, is_relayed=True)


class _PingRow(Struct):
    """Each API version has at least one of these members."""

    responding: Optional[bool] = None
    pinged: Text = None
    ping: Text = None


# v0.0.38: {"pings": [{"ping": "UP", "mode": "primary"}]}
# v0.0.42: {"pings": [{"pinged": "UP", "responding": true, "mode": "primary"}]}
# v0.0.45: {"pings": [{"responding": true, "primary": true}]}
def _ping(session: Session, api: str) -> list[bool]:
    """Return whether each daemon behind `slurm` or `slurmdb` is up, from the primary on."""
    with session.fetch(api, "ping") as answer:
        rows = read_member(answer, "pings", list[_PingRow])
    if not rows:
        raise SourceError("slurmrestd's ping named no daemon")
    return [row.responding or row.pinged == "UP" or row.ping == "UP" for row in rows]


def _request(session: Session, api: str, endpoint: str) -> None:
    """Make an ordinary request, only to see it answered. Raises SourceError if it is not."""
    with session.fetch(api, endpoint):
        pass


def _ping_database(session: Session) -> list[bool]:
    """Return whether each slurmdbd is up. The list is empty if slurmrestd serves no accounting."""
    try:
        if session.version() >= FIRST_WITH_DATABASE_PING:
            return _ping(session, "slurmdb")
        _request(session, "slurmdb", "tres")
        return [True]
    except NotFoundError:
        return []
    except SourceError as error:
        if any(words in str(error) for words in _SLURMDBD_IS_DOWN):
            return [False]
        raise


class _Preempt(Struct):
    list: Words
    mode: Words


class _QosRow(Struct):
    name: str
    preempt: _Preempt


# {"qos": [{"name": "high", "preempt": {"list": [], "mode": ["DISABLED"]}}]}
def parse_qos(answer: Envelope) -> dict[str, str]:
    """Return what preemption does to the jobs of each QOS that another may preempt."""
    policies = []
    for row in read_member(answer, "qos", list[_QosRow]):
        may_preempt = parse_words(row.preempt.list)
        preempt_mode = ",".join(parse_words(row.preempt.mode))
        policies.append((row.name, may_preempt, preempt_mode))
    # slurmrestd's PreemptMode of a QOS has no flag for WITHIN.
    return preemptible_qos(policies, shows_within=False)
