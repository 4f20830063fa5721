"""Which of slurmdbd's events are outages. The states and reasons are those of real controllers."""

import pytest

from slurm_collectors.sources.commands.events import parse_events
from slurm_collectors.sources.commands.node_history import down_events
from slurm_collectors.usage.ledger.records import CLUSTER
from slurm_collectors.usage.sync.capacity_counter import CapacityCounter
from slurm_collectors.usage.sync.layouts import LayoutHistory

UNKNOWN, DOWN, IDLE, FUTURE = 0, 1, 2, 6
CLOUD, DRAIN, NOT_RESPONDING, POWERED_DOWN, FAIL = 0x80, 0x200, 0x800, 0x1000, 0x2000
POWERING_UP, MAINTENANCE, REBOOT_ISSUED, POWER_DOWN = 0x4000, 0x8000, 1 << 20, 1 << 23


def figures(*events):
    """The outages, and the seconds down and planned down, of a one-CPU node from 100 to 200."""
    lines = ["|1|Unknown|0|cpu=1|c1||Cluster Registered TRES"]
    lines += [f"c1|{start}|{end}|{state}|cpu=1||c1|{why}" for start, end, state, why in events]
    parsed = parse_events(lines)
    capacity, _ = CapacityCounter(parsed, LayoutHistory([])).capacity(100, 200, 200)
    configured, _, down, _, planned, _ = capacity.seconds[CLUSTER]
    assert configured == 100
    return down_events(parsed, 100).get("c1", 0), down, planned


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        (IDLE, "cold-start", (0, 0, 0)),
        (UNKNOWN, "cold-start", (0, 0, 0)),
        (IDLE | CLOUD | POWERED_DOWN, "cold-start", (0, 0, 60)),
        (FUTURE, "cold-start", (0, 0, 60)),
        (IDLE | POWERED_DOWN, "Powered down after SuspendTimeout", (0, 0, 60)),
        (IDLE | DRAIN, "POWER_DOWN_ASAP", (0, 0, 60)),
        (IDLE | DRAIN | POWER_DOWN, "scaling in", (0, 0, 60)),
        (DOWN, "Set to State=FUTURE", (0, 0, 60)),
        (DOWN | MAINTENANCE, "firmware", (0, 0, 60)),
        (DOWN | CLOUD | POWERED_DOWN | NOT_RESPONDING, "ResumeTimeout reached", (1, 0, 60)),
        (IDLE | DRAIN | POWERED_DOWN, "disk", (1, 0, 60)),
        (DOWN | POWER_DOWN, "disk", (1, 60, 0)),
        (DOWN | POWERING_UP, "ResumeTimeout reached", (1, 60, 0)),
        (DOWN | REBOOT_ISSUED, "reboot requested : reboot issued", (1, 60, 0)),
        (IDLE | FAIL, "fan", (1, 60, 0)),
        (IDLE | DRAIN, "cold-start fails|1|2|3\nsee the ticket", (1, 60, 0)),
    ],
)
def test_one_event(state, reason, expected):
    first, *further = reason.split("\n")
    assert figures((140, "Unknown", state, first)) == expected
    assert parse_events(further) == []


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        # A cold start ends an outage, even if slurmdbd never closed its event.
        ([(110, "Unknown", DOWN, "x"), (130, "Unknown", IDLE, "cold-start")], (1, 20, 0)),
        ([(110, 130, IDLE, "cold-start"), (130, 150, DOWN, "x")], (1, 20, 0)),
        ([(90, 130, DOWN, "x"), (130, 150, DOWN | POWERED_DOWN, "Powered down")], (0, 30, 20)),
        (
            [(110, 120, DOWN, "x"), (120, 150, DOWN | MAINTENANCE, "x"), (150, 160, DOWN, "x")],
            (1, 20, 30),
        ),
    ],
)
def test_events_in_a_row(events, expected):
    assert figures(*events) == expected
