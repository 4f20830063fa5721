"""`sacctmgr show event`: when nodes were out of service, and how large the cluster was."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import SourceError
from ...model.usage import Event
from ..tres import resources
from .cells import number, parse_int

# Parts of a node's state as a number, which are the same from Slurm 20.11 to 26.05.
_BASE_STATE_MASK = 0xF
_DOWN = 1
_ERROR = 4
_FUTURE = 6
_DRAIN = 1 << 9
_POWERED_DOWN = 1 << 12
_FAIL = 1 << 13
_MAINTENANCE = 1 << 15
_POWER_DOWN = 1 << 23
# Slurm's own reasons for two events that it records as plain DRAIN and DOWN.
_DRAINED_TO_POWER_DOWN = "POWER_DOWN_ASAP"
_SET_TO_FUTURE = "Set to State=FUTURE"

# The name comes twice, to show up a notice with no newline that has become part of the first.
# sacctmgr drops a repeated field unless it has a width, which -P then ignores.
# The reason is any text, so it comes last.
_FORMAT = "format=NodeName,Start,End,StateRaw,TRES,ClusterNodes,NodeName%1,Reason"
_ROW = re.compile(
    r"(?P<node>[^\s|]*)\|(?P<start>\d+)\|(?P<end>\d+|Unknown|None)\|(?P<state>\d*)"
    r"\|(?P<tres>[^|]*)\|(?P<cluster_nodes>[^\s|]*)(?:\|(?P=node)?\|(?P<reason>.*))?"
)
# A line with fewer cannot hold a row. It is a notice, or a further line of a reason.
_LEAST_DELIMITERS = 5


def events_command(cluster: str, start: int, end: int) -> tuple[str, ...]:
    """Return the command for the events between two times. With no `cluster`, the local one's."""
    command = ["sacctmgr", "-nP", "show", "event"]
    if cluster:
        command.append(f"cluster={cluster}")
    return (*command, f"start=uts{start}", f"end=uts{end}", _FORMAT)


# c1|1798364028|Unknown|514|cpu=8,mem=16000M||c1|disk is full
def parse_events(lines: Iterable[str]) -> list[Event]:
    """Return the events of the nodes and of the cluster. Raises SourceError for an unreadable one.

    Leaves out the times when slurmctld was down, which are cluster events with a state.
    """
    events = []
    # Either all rows have the field Reason or none has, so this should hold one value.
    reason_is_missing = set()
    for line in lines:
        if line.count("|") < _LEAST_DELIMITERS:
            continue
        row = _ROW.fullmatch(line)
        try:
            # Only the cluster's own event lists nodes, and it has no name.
            if not row or (row["node"] and row["cluster_nodes"]):
                raise ValueError("not the fields that it was asked for")
            reason_is_missing.add(row["reason"] is None)
            if len(reason_is_missing) > 1:
                raise ValueError("its rows differ in their fields")
            state = number(row["state"] or "0")
            if row["node"] or not state:
                events.append(_event(row, state))
        except ValueError as error:
            raise SourceError(
                f"sacctmgr printed an event that cannot be read ({error}): {line[:200]!r};"
                " does a wrapper add text to its answer?"
            ) from None
    return events


def _event(row: re.Match[str], state: int) -> Event:
    event = Event(row["node"], number(row["start"]), parse_int(row["end"]), resources(row["tres"]))
    if event.node:
        _classify(event, state, row["reason"])
    else:
        event.cluster_nodes = row["cluster_nodes"]
    return event


def _classify(event: Event, state: int, reason: str | None) -> None:
    """Mark a node's event as planned or as in service. With neither mark it is an outage."""
    base_state = state & _BASE_STATE_MASK
    is_broken = base_state in (_DOWN, _ERROR) or bool(state & _FAIL)
    is_drained = bool(state & _DRAIN)
    is_out_of_service = is_broken or is_drained
    is_future = base_state == _FUTURE or reason == _SET_TO_FUTURE
    # `power_down_asap` drains a node, and Slurm lifts that drain as it switches the node off.
    is_to_power_down = bool(state & _POWER_DOWN) or reason == _DRAINED_TO_POWER_DOWN
    is_drained_to_power_down = is_to_power_down and is_drained and not is_broken

    if is_future or is_drained_to_power_down:
        event.is_planned = True
    elif is_out_of_service and state & _MAINTENANCE:
        event.is_planned = True
        event.is_maintenance = True
    elif state & _POWERED_DOWN:
        # Even a node that failed to start is planned down in Slurm's own rollup. Its event goes
        # on after the node is resumed, until a job next starts it.
        event.is_planned = True
        event.is_down_while_off = is_out_of_service
    elif not is_out_of_service:
        event.is_in_service = True
