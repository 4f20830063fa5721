"""`sacctmgr show event`."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import SourceError
from ...model.usage import Event
from ..tres import resources
from .cells import number, parse_int

# Parts of a node's state as a number, which are the same from Slurm 20.11 to 26.05.
_BASE, _FUTURE, _POWERED_DOWN, _MAINTENANCE = 0xF, 6, 1 << 12, 1 << 15


def events_command(cluster: str, start: int, end: int) -> tuple[str, ...]:
    return (
        *("sacctmgr", "-nP", "show", "event", *[f"cluster={cluster}"] * bool(cluster)),
        *(f"start=uts{start}", f"end=uts{end}"),
        # The reason is left out, since it is any text.
        "format=NodeName,Start,End,StateRaw,TRES,ClusterNodes",
    )


def parse_events(lines: Iterable[str]) -> list[Event]:
    """Leaves out the times when slurmctld was down, which are cluster events with a state."""
    events = []
    for line in filter(None, lines):
        try:
            node, start, end, raw_state, tres, nodes = line.split("|")
            state = number(raw_state or "0")
            is_planned = state & _BASE == _FUTURE or bool(state & (_POWERED_DOWN | _MAINTENANCE))
            event = Event(node, number(start), parse_int(end), resources(tres), is_planned, nodes)
        except ValueError as error:
            raise SourceError(
                f"sacctmgr printed an event that cannot be read ({error}): {line[:200]!r}"
            ) from None
        if node or not state:
            events.append(event)
    return events
