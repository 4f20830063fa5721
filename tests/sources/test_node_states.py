"""20.11's words, from its node_state_string(), against what later releases print."""

import pytest

from slurm_collectors.sources.nodes import split_state

from ..staging import node, stage
from ..support import column, fields, replay


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("RESERVED", "IDLE+RESERVED"),
        ("RESERVED+DRAIN", "IDLE+DRAIN+RESERVED"),
        ("MAINT*", "IDLE+MAINTENANCE+NOT_RESPONDING"),
        ("MIXED$", "MIXED+MAINTENANCE"),
        ("IDLE+CLOUD+POWER", "IDLE+CLOUD+POWERED_DOWN"),
        ("ALLOCATED#", "ALLOCATED+POWERING_UP"),
        ("MIXED@+DRAIN", "MIXED+DRAIN+REBOOT_REQUESTED"),
        ("REBOOT", "DOWN+REBOOT_ISSUED"),
        ("DOWN*", "DOWN+NOT_RESPONDING"),
        ("idle~", "IDLE+POWERED_DOWN"),
        ("idle%", "IDLE+POWERING_DOWN"),
        ("allocated+", "ALLOCATED+COMPLETING"),
        ("completing*", "IDLE+COMPLETING+NOT_RESPONDING"),
        ("draining@", "MIXED+DRAIN+REBOOT_REQUESTED"),
        ("drained", "IDLE+DRAIN"),
        ("failing", "ALLOCATED+FAIL"),
        ("fail", "IDLE+FAIL"),
    ],
)
def test_old_words_mean_what_the_later_ones_say(old, new):
    base, *flags = new.split("+")
    assert split_state(old) == split_state(new) == (base, frozenset(flags))


@pytest.mark.parametrize(
    ("word", "state", "bucket"),
    [
        ("RESERVED", "reserved", "reserved"),
        ("MAINT", "maintenance", "unavailable"),
        ("IDLE+POWER", "powered_down", "powered_down"),
        ("ALLOCATED#", "powering_up", "powered_down"),
        ("MIXED@", "mixed", "free"),
    ],
)
def test_old_words_reach_their_state_and_bucket(tmp_path, word, state, bucket):
    points = replay(stage(tmp_path, nodes=[node(state=word, alloc=2)]), sections="nodes")
    assert column(points, "slurm_node_state", "state", "nodes")[state] == 1
    assert fields(points, "slurm_cluster")[f"cpus_{bucket}"] == 6
