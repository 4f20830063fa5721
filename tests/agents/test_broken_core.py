"""The agents when the core itself misbehaves."""

import itertools
import os
import re

import pytest

from ..lab.collectd import Collectd
from ..lab.telegraf import Telegraf, TelegrafExec
from ..support import BIN, write_config
from .agents import PLUGINS, each, is_running, script, side_by_side, up

# Each run takes the next turn. The cluster's name shows which turn a value came from.
CORE = """cd {folder}
echo >> turns
real() {{ name=$1; shift; {core} "$@" --demo --only nodes | sed "s/\\blab\\b/$name/"; }}
case $(wc -l < turns) in
2) real cut "$@" | grep -v '^end$'; kill -9 $$ ;;
3) trap '' TERM; printf 'timeout\\t0.5\\n'; sleep 600 & echo $$ $! > pids; exec >&-; wait ;;
4) exec yes ;;
5) printf 'timeout\\t30\\nvalue\\tshort\\nend\\n' ;;
6) yes 'W! chatter' | head -c 50000000 >&2; printf '\\0\\377\\n' >&2; real noisy "$@" ;;
*) real lab "$@" ;;
esac"""


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    def make(kind):
        folder = tmp_path_factory.mktemp(kind.__name__)
        text = CORE.format(folder=folder, core=BIN / "slurm-collectors")
        config = write_config(folder, include=["slurm_cluster.cpus_free"])
        return kind(config, interval=2, command=script(folder / "core", text))

    with side_by_side(PLUGINS, make) as agents:
        for agent in agents.values():
            agent.wait_for(lambda agent=agent: len(_free(agent, "lab")) > 1, "the last turn", 180)
        yield agents


def _free(agent, cluster):
    return agent.history("slurm_cluster", "cpus_free", cluster=cluster)


@each(PLUGINS)
def test_a_batch_with_no_end_marker_is_not_used(agents, kind):
    assert "core ended early" in agents[kind].log()
    assert not [path for path in agents[kind].store.paths() if "cut" in path]


@each(PLUGINS)
def test_a_hung_core_is_killed_with_its_children(agents, kind):
    assert "core was killed after 10.5 s" in agents[kind].log()
    pids = (agents[kind].config.parent / "pids").read_text().split()
    assert len(pids) == 2
    assert not any(map(is_running, pids))


@each(PLUGINS)
def test_floods_are_bounded(agents, kind):
    agent = agents[kind]
    assert "core was killed after printing 64 MiB" in agent.log()
    assert 0 < agent.log().count("chatter") <= 20
    assert list(_free(agent, "noisy").values()) == [229]


@each(PLUGINS)
def test_the_failure_shows_as_up_0_and_the_agent_recovers(agents, kind):
    agent = agents[kind]
    agent.wait_for_value(1, "slurm_collector", "up", cluster="lab", section="nodes")
    assert [state for state, _ in itertools.groupby(up(agent, "nodes").values())] == [1, 0, 1]
    assert "unexpected ValueError" in agent.log()
    assert "Collector failed" not in agent.log()
    assert "suspend" not in agent.log()
    if kind is Collectd:
        assert [severity for severity, *_ in agent.notifications()] == ["FAILURE", "OKAY"]


@each(PLUGINS)
def test_a_missing_core_is_reported_each_time_and_leaks_nothing(kind, tmp_path):
    core = tmp_path / "core"
    with kind(write_config(tmp_path), interval=1, command=core) as agent:

        def descriptors_after(message, count):
            agent.wait_for(lambda: agent.log().count(message) >= count, message)
            return min(_descriptors(agent) for _ in range(50))

        message = f"no values: cannot run {core} (No such file or directory)"
        before = descriptors_after(message, 2)
        script(tmp_path / "new", "exit 3").rename(core)
        assert descriptors_after(f"no values: {core} ended early", 3) <= before


def _descriptors(agent):
    total = 0
    for pid in (agent.pid, *agent.descendants()):
        try:
            total += len(os.listdir(f"/proc/{pid}/fd"))
        except OSError:
            continue
    return total


@each(PLUGINS)
def test_a_wrong_config_file_is_explained_in_the_agents_log(kind, tmp_path):
    with kind(write_config(tmp_path, timeuot=3), interval=1) as agent:
        agent.wait_for(lambda: "no values" in agent.log(), "the failure")
        (line, *_) = (line for line in agent.log().splitlines() if "timeuot" in line)
    assert "config.yaml" in line
    assert "timeout" in line
    assert "[error]" in line.lower()


@each([Telegraf, TelegrafExec])
def test_telegraf_starts_without_the_core_and_picks_it_up_later(kind, tmp_path):
    core = tmp_path / "core"
    with kind(write_config(tmp_path), 2, ["--demo"], core) as agent:
        agent.wait_for(lambda: "no such file" in agent.log().lower(), "the failure")
        core.symlink_to(BIN / "slurm-telegraf")
        agent.wait_for_value(229, "slurm_cluster", "cpus_free", cluster="lab")


class _WithNoTakerOfNotifications(Collectd):
    """With no log plugin either, collectd logs to stderr."""

    def prepare(self, block):
        argv = super().prepare(block)
        config = self.folder / "collectd.conf"
        config.write_text(re.sub("(?s)LoadPlugin logfile.*?</Plugin>", "", config.read_text()))
        return argv


@pytest.mark.lab
def test_collectd_carries_on_where_no_plugin_takes_notifications(tmp_path):
    core = script(tmp_path / "core", "exit 1")
    with _WithNoTakerOfNotifications(write_config(tmp_path), interval=1, command=core) as agent:
        agent.wait_for(lambda: agent.log().count("no values") >= 2, "two collections")
        assert "suspend" not in agent.log()
