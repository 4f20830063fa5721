"""The adapters' settings, and what is particular to each real agent."""

import shutil
import signal
import socket

import pytest

from ..lab.agent import replace_once
from ..lab.collectd import Collectd
from ..lab.telegraf import Telegraf
from ..support import BIN, PROJECT, write_config
from .agents import ALL, DIAMONDS, PLUGINS, each, script, side_by_side, up

FEW = ["slurm_cluster.cpus_free"]
CPUS_FREE = (229, "slurm_cluster", "cpus_free")


def _series(agent):
    """Of the health series, only `up`."""
    return [path for path in agent.store.paths() if "collector" not in path or path.endswith("up")]


def _without_command(block):
    return replace_once(r"^ *[Cc]ommand .*", "", block)


@each(PLUGINS)
def test_a_copied_file_finds_the_core_on_path_and_keeps_its_python_to_itself(kind, tmp_path):
    name = kind.setup[0]
    shutil.copytree(PROJECT / name, tmp_path / name)
    run = f'env > {tmp_path}/env; exec {BIN}/slurm-collectors "$@"'
    script(tmp_path / "slurm-collectors", run)

    def edit(block):
        return _without_command(block).replace(str(PROJECT / name), str(tmp_path / name))

    config, env = write_config(tmp_path, include=FEW), {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    with kind(config, 2, ["--demo"], edit=edit, env=env) as agent:
        agent.wait_for_value(*CPUS_FREE, cluster="lab")
    assert "PYTHON" not in (tmp_path / "env").read_text()


@each([Collectd])
def test_collectd_runs_several_blocks_and_survives_a_wrong_one(kind, tmp_path):
    config = write_config(tmp_path, include=FEW)
    shared = f'Command "{BIN}/slurm-collectors"\nConfigFile "{config}"\nArguments "--demo"'
    more = f"""
        <Module slurm_collectd>
          {shared}
          Sections "jobs" "fairshare"
          Timeout 25.5
          Host "other"
        </Module>
        <Module slurm_collectd>
          Intreval 5
        </Module>
        <Module slurm_collectd>
          Interval -1
        </Module>
        </Plugin>"""

    def edit(block):
        block = replace_once("# Sections.*", 'Sections "nodes"', block)
        return replace_once("</Plugin>", more, block)

    with kind(config, 2, ["--demo"], edit=edit) as agent:
        agent.wait_for(
            lambda: len(up(agent, "nodes")) > 1 and len(_series(agent)) == 4, "both blocks"
        )
        assert _series(agent) == [
            "other.slurm-lab~collector~fairshare.gauge-up",
            "other.slurm-lab~collector~jobs.gauge-up",
            "slurm.slurm-lab~cluster.gauge-cpus_free",
            "slurm.slurm-lab~collector~nodes.gauge-up",
        ]
        unknown, negative = sorted(agent.notifications())
    assert unknown[:2] == ("FAILURE", "slurm-3")
    assert unknown[2].startswith("Intreval in the <Module> block is unknown; the settings are")
    assert negative[2] == "Interval in the <Module> block takes a number of seconds above 0"


@each([Collectd])
def test_collectd_needs_no_module_block(kind, tmp_path):
    script(tmp_path / "slurm-collectors", f'exec {BIN}/slurm-collectors "$@" --demo')
    config = write_config(tmp_path, include=FEW)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SLURM_COLLECTORS_CONFIG": str(config)}

    def edit(block):
        return block[: block.index("<Module")] + "</Plugin>\n"

    with kind(config, edit=edit, env=env) as agent:
        agent.wait_for_value(*CPUS_FREE, cluster="lab")


@each(DIAMONDS)
def test_diamond_outlasts_its_alarm_and_takes_its_settings(kind, tmp_path):
    # At an interval of 1 s the alarm rings after 1 s.
    slow = f'echo "$@" > {tmp_path}/argv; sleep 1.5; exec {BIN}/slurm-collectors "$@"'
    settings = "sections = nodes, jobs\ntimeout = 25\nmetrics_blacklist = .*collector.jobs\n"
    config, command = write_config(tmp_path, include=FEW), script(tmp_path / "slow core", slow)
    with kind(config, 1, ["--demo"], command, edit=lambda block: block + settings) as agent:
        agent.wait_for(lambda: len(up(agent, "nodes")) > 1, "two collections")
        assert _series(agent) == ["slurm.lab.cluster.cpus_free", "slurm.lab.collector.nodes.up"]
        assert "Took too long" not in agent.log()
    expected = f"feed diamond --config {config} --only nodes,jobs --timeout 25 --demo\n"
    assert (tmp_path / "argv").read_text() == expected


@each(DIAMONDS)
def test_diamond_reloads_in_the_middle_of_a_collection(kind, tmp_path):
    once = f"mkdir {tmp_path}/once 2>&- && kill -{signal.SIGHUP:d} $PPID && exec sleep 600"
    command = script(tmp_path / "core", f'{once}\nexec {BIN}/slurm-collectors "$@"')
    with kind(write_config(tmp_path, include=FEW), 1, ["--demo"], command) as agent:
        agent.wait_for_value(*CPUS_FREE, cluster="lab")
        assert "Config reloaded" in agent.log()


@each([Telegraf])
@pytest.mark.parametrize("mode", ["none", "SIGHUP", "SIGUSR1", "SIGUSR2"])
def test_telegrafs_other_signal_modes(kind, mode, tmp_path):
    def edit(block):
        return replace_once('"STDIN"', f'"{mode}"', block)

    config = write_config(tmp_path, include=FEW, interval=1)
    with kind(config, 1, ["--demo", "--signal", mode], edit=edit) as agent:
        agent.wait_for(lambda: len(up(agent, "nodes")) > 1, "two collections")
        assert agent.value(*CPUS_FREE[1:], cluster="lab") == 229


@pytest.fixture(scope="module")
def with_old_names(tmp_path_factory):
    def make(kind):
        keys = {
            "schemas": ["native", "cluster-util", "sshare", "slurm-influxdb"],
            "sections": ["nodes", "jobs", "fairshare", "local_node"],
            "include": ["slurm_cpu_util", "sshare", "user_cpu_usage", "slurm_node.cpus_allocated"],
        }
        return kind(write_config(tmp_path_factory.mktemp("old"), **keys), 3, ["--demo"])

    with side_by_side(ALL, make) as agents:
        yield agents


@each(PLUGINS)
def test_old_names_reach_carbon(with_old_names, kind):
    agent, here = with_old_names[kind], socket.gethostname().partition(".")[0]
    paths = (
        "cluster.slurm_cpu_util.gauge-percent_cpu_util",
        f"servers.{here}.sshare.arts.user4@gpu.normshares",
        "user_cpu_usage.user3.cpu_usage",
    )
    if kind is Collectd:
        paths = (
            "slurm.slurm_cpu_util.gauge-percent_cpu_util",
            "slurm.sshare-arts~user4~gpu~normshares.gauge-value",
            "slurm.user_cpu_usage-user3.gauge-cpu_usage",
        )
    agent.wait_for(lambda: set(paths) <= set(agent.store.latest()), f"{paths}")
    latest = agent.store.latest()
    assert [latest[path] for path in paths] == pytest.approx([127 / 480 * 100, 0.75, 72])


@each(ALL[3:])
def test_old_names_reach_influxdb(with_old_names, kind):
    agent = with_old_names[kind]
    agent.wait_for_value(72, "user_cpu_usage", "cpu_usage", user="user3")
    assert agent.store.query("SHOW TAG KEYS FROM user_cpu_usage") == [{"tagKey": "user"}]


@each(ALL)
def test_a_agents_own_node_is_filed_under_its_name(with_old_names, kind):
    with_old_names[kind].wait_for_value(4, "slurm_node", "cpus_allocated", cluster="lab", node="a3")
