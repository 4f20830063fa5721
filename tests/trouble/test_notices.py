"""A wrapper's notice never changes a row: it is skipped whole, or the command fails."""

import random
from functools import partial

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands import daemons, events, local_node, nodes
from slurm_collectors.sources.io import lines_of

from ..staging import node
from ..support import RECORDINGS

# The pieces of a notice. Some are parts of rows, but no few of them make a whole one.
PIECES = (
    *("Notice", "maintenance", "on", "17", "é", " ", " ", "\t", "|", "||", "=", ",", ":", "x|y|z"),
    *("NodeName=n9", "NodeName=n9 CPUAlloc=1 ", " CPUTot=4 CPULoad=0 ", " State=DOWN", "Comment="),
    *("PartitionName=gpu", " TotalCPUs=1", " RootOnly=YES", " Reason=x", " Comment=see", "Unknown"),
    *("Slurmctld(primary) at", " is DOWN", "cancel", "No nodes in the system"),
)


def recorded(release, name):
    return (RECORDINGS / release / f"{name}.txt").read_text().splitlines()


def with_status(parse):
    return lambda lines: parse(lines, SectionStatus())


def reserved(lines):
    found = [nodes.parse_node(node(name)) for name in ("c1", "c2", "c3")]
    nodes.mark_reserved(found, lines)
    return found


EVENTS = [
    "|100|Unknown|0|cpu=16|c[1-2]||Cluster Registered TRES",
    "c1|110|120|1|cpu=8||c1|a|b",
    "c2|130|Unknown|514|cpu=8||c2|",
]
PING = ["Slurmctld(primary) at head1 is DOWN", "Slurmctld(backup) at head2 is UP"]
QOS = ["own||within,cancel|own", "low||cluster|low", "high|low|cluster|high"]
ANSWERS = {
    "nodes": (with_status(nodes.parse_nodes), recorded("26.05", "nodes")[:4]),
    "nodes with comments": (with_status(nodes.parse_nodes), recorded("20.11", "nodes")[:4]),
    "partitions": (with_status(nodes.parse_partitions), recorded("26.05", "partitions")),
    "local node": (
        with_status(partial(local_node.parse_local_node, expected_name="a3")),
        recorded("26.05", "local_node"),
    ),
    "reserved nodes": (reserved, ["c1", "c3"]),
    "events": (events.parse_events, EVENTS),
    "qos": (with_status(daemons.parse_qos), QOS),
    "ping": (daemons.parse_ping, PING),
}


@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize("name", ANSWERS)
def test_a_notice_anywhere_leaves_the_rows_as_they_are_or_fails(name, ending):
    parse, rows = ANSWERS[name]
    expected = parse(rows)
    draw = random.Random(20)
    for _ in range(1500):
        notice = "".join(draw.choices(PIECES, k=draw.randint(1, 6)))
        parts = [f"{row}\n" for row in rows]
        parts.insert(draw.randint(0, len(rows)), notice + ending)
        try:
            found = parse(lines_of(["".join(parts).encode()]))
        except SourceError:
            continue
        assert found == expected, parts


@pytest.mark.parametrize("name", ANSWERS)
def test_a_plain_notice_on_lines_of_its_own_is_skipped(name):
    parse, rows = ANSWERS[name]
    notice = "NOTICE | the cluster is down on Friday, State=DOWN"
    assert parse([notice, rows[0], notice, *rows[1:], notice]) == parse(rows)
