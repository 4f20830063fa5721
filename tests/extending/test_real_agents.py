"""Plugins that work, fail and hang, through the real agents."""

import pytest

from ..agents.agents import ALL, each, side_by_side, up
from ..support import write_config
from .plugins import BROKEN, GOOD, HANGING, saved

INTERVAL = 10


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    def make(kind):
        folder = tmp_path_factory.mktemp(kind.__name__)
        plugins = saved(folder, good=GOOD, **BROKEN, **HANGING)
        config = write_config(folder, plugins=plugins, sections=["jobs", "reader_hangs"], timeout=3)
        return kind(config, interval=INTERVAL, arguments=["--demo"])

    with side_by_side(ALL, make) as agents:
        yield agents


@each(ALL)
def test_broken_plugins_are_down_and_all_else_arrives_in_every_collection(agents, kind):
    agent = agents[kind]
    failing = {*BROKEN, *HANGING} - {"reader_raises"}

    def histories():
        found = {name: up(agent, name) for name in ("jobs", "good", *failing)}
        found["n"] = agent.history("slurm_good", "n", cluster="lab", kind="a")
        found["running"] = agent.history("slurm_cluster", "jobs_running", cluster="lab")
        return all(len(each) >= 3 for each in found.values()) and found

    found = agent.wait_for(histories, "three collections")
    values = {name: set(history.values()) for name, history in found.items()}
    assert values == {"jobs": {1}, "good": {1}, "n": {7}, "running": {8}} | {
        name: {0} for name in failing
    }
    # How far apart the collections are depends on the machine: Diamond starts its schedule anew
    # after one that outlasts the interval. So look for what would make an agent skip one.
    for sign_of_a_lost_collection in ("no values", "suspend", "Collector failed", "Took too long"):
        assert sign_of_a_lost_collection not in agent.log()
    second_and_third = sorted(found["jobs"])[1:3]
    for name, history in found.items():
        assert set(second_and_third) <= set(history), name
