"""What to make of a ledger that is ahead of this host's clock."""

from __future__ import annotations

from datetime import date, datetime, timezone

from ..errors import StateError
from ..model.usage import HOUR
from .charges import has_events
from .days import ONE_DAY
from .ledger import Header, Ledger

# A smaller step back is left to pass, since a counter that falls looks like a restart.
TOLERANCE = HOUR
RAN_AHEAD = (
    "the ledger was synced at a time that is still to come, so it may hold hours that have not"
    " been run; check this host's clock, then run `usage sync`"
)


def is_ahead(moment: int | None, now: int) -> bool:
    return (moment or 0) > now + TOLERANCE


def check_not_behind(ledger: Ledger, header: Header | None, now: int, today: date) -> None:
    """A clock that ran ahead adds hours to running jobs, but it makes up no start and no end.

    So if the ledger has one of those in the future, it is the present clock that is wrong.
    """
    if header and (header.last_event > now or has_events(ledger.sums(["day"], today + ONE_DAY))):
        shown = f"{datetime.fromtimestamp(now, timezone.utc):%Y-%m-%d %H:%M} UTC"
        raise StateError(
            f"this host's clock says {shown}, but the ledger has jobs that started or ended later,"
            " so nothing was synced; set the clock, or if it is right, drop them with --force"
        )
