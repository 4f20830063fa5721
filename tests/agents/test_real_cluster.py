"""From a real Slurm, through each real agent, into a real store: numbers, names and an outage."""

import itertools
import signal
import time

import pytest

from ..lab.collectd import Collectd
from ..lab.reference import reference_cluster
from ..lab.roots import TRIXIE
from ..lab.telegraf import TelegrafExec
from ..support import MIB, write_config
from .agents import ALL, each, side_by_side, up

SECTIONS = ("nodes", "jobs", "fairshare")
ODD_NAMES = ["a.b", "a_b", "a b", "a,b", "a%2Eb", "zoé", "zoè", "x" * 199 + "1", "x" * 199 + "2"]
# Each asks for a number of CPUs of its own, by which its series is known in any store.
ODD_USERS = {name: 4711 + number for number, name in enumerate(ODD_NAMES)}
CPUS = {name: uid - 4700 for name, uid in ODD_USERS.items()}


@pytest.fixture(scope="module")
def agents(database, tmp_path_factory):
    """The agents once they have seen the reference cluster, odd names, an outage and recovery."""
    TRIXIE.add_users(ODD_USERS)
    with reference_cluster(TRIXIE, database, settings={"MessageTimeout": 4}) as cluster:

        def make(kind):
            folder = tmp_path_factory.mktemp(kind.__name__)
            return kind(write_config(folder, sections=list(SECTIONS), **cluster.config), interval=4)

        with side_by_side(ALL, make) as agents:
            _wait_for_all(agents, 1)
            for name, uid in ODD_USERS.items():
                cluster.queue_job(uid, f"-H -n{CPUS[name]}")
            # A restart brings its node back into service before long.
            cluster.run("scontrol hold name=downnode")
            cluster.daemons["slurmctld"].stop()
            _wait_for_all(agents, 0)
            cluster.daemons["slurmctld"].start()
            _wait_for_all(agents, 1)
            for agent in agents.values():
                assert agent.daemon.process.poll() is None
                agent.daemon.stop(signal.SIGKILL)
            yield agents


def _wait_for_all(agents, state):
    """Until each has stored a collection that began after now, with every section in `state`."""
    now = time.time()
    for agent in agents.values():

        def has_arrived(agent=agent):
            histories = [up(agent, section) for section in SECTIONS]
            return any(t > now and all(h.get(t) == state for h in histories) for t in histories[0])

        agent.wait_for(has_arrived, f"up to be {state}")


def _first(agent, measurement, field, **tags):
    def history():
        return agent.history(measurement, field, cluster="lab", **tags)

    values = agent.wait_for(history, f"{measurement} {tags} {field}")
    return values[min(values)]


@each(ALL)
def test_the_reference_clusters_numbers_are_read_back(agents, kind):
    agent = agents[kind]
    buckets = ("configured", "allocated", "free", "stranded", "reserved", "unavailable")

    def row(measurement, pattern, **tags):
        return [_first(agent, measurement, pattern.format(bucket), **tags) for bucket in buckets]

    memory = [3_584_000, 227_552, 1_910_560, 566_272, 128_000, 751_616]
    assert row("slurm_cluster", "cpus_{}") == [512, 127, 229, 0, 32, 124]
    assert row("slurm_cluster", "memory_{}_bytes") == [size * MIB for size in memory]
    assert row("slurm_cluster", "gpus_{}") == [21, 7, 8, 3, 0, 3]
    assert row("slurm_gpu_type", "{}", type="a100") == [12, 5, 1, 3, 0, 3]
    jobs = {"jobs_running": 8, "jobs_pending": 57, "cpus_pending": 117, "gpus_pending": 6}
    assert {field: _first(agent, "slurm_cluster", field) for field in jobs} == jobs
    pending = {"cpu": 55, "gpu": 2, "all": 1}
    assert {p: _first(agent, "slurm_partition", "jobs_pending", partition=p) for p in pending} == (
        pending
    )
    cpus = {"user1": 40, "user2": 10, "user3": 72, "user4": 4, "root": 1}
    assert {user: _first(agent, "slurm_user", "cpus_running", user=user) for user in cpus} == cpus
    user2 = {"account": "physics", "user": "user2", "partition": ""}
    assert _first(agent, "slurm_fairshare", "raw_shares", **user2) == 30


@each(ALL)
def test_fractions_are_kept(agents, kind):
    user4 = {"account": "arts", "user": "user4", "partition": "gpu"}
    assert _first(agents[kind], "slurm_fairshare", "norm_shares", **user4) == 3 / 4
    ratio = _first(agents[kind], "slurm_cluster", "gpus_allocated_ratio")
    assert ratio == pytest.approx(7 / 21, rel=1e-14)


@each(ALL)
def test_odd_names_stay_distinct(agents, kind):
    agent = agents[kind]

    def odd_ones():
        values = agent.column("slurm_user", "cpus_pending").values()
        return sorted(value for value in values if value in CPUS.values())

    agent.wait_for(lambda: odd_ones() == sorted(CPUS.values()), "a series for each odd name")
    for name in ("a.b", "a_b", "a b", "a,b", "zoé"):
        assert agent.value("slurm_user", "cpus_pending", cluster="lab", user=name) == CPUS[name]


@each(ALL)
def test_an_outage_is_reported_and_ends_with_no_restart(agents, kind):
    agent = agents[kind]
    states = up(agent, "jobs")
    assert [state for state, _ in itertools.groupby(states.values())] == [1, 0, 1]
    running = agent.history("slurm_cluster", "jobs_running", cluster="lab")
    assert set(running.values()) == {8}
    assert not [when for when in running if states.get(when) == 0]
    assert max(running) > max(when for when in states if not states[when])
    assert "nodes failed: scontrol" in agent.log()
    assert "Restarting" not in agent.log()
    assert "Collector failed" not in agent.log()


@each([Collectd])
def test_collectd_is_notified_once_each_way_and_never_backs_off(agents, kind):
    (failure, recovery) = agents[kind].notifications()
    assert failure[:2] == ("FAILURE", "slurm")
    assert "failed" in failure[2]
    assert recovery == ("OKAY", "slurm", "all sections are collected again")
    assert "suspend" not in agents[kind].log()


@each(ALL)
def test_no_series_names_the_collecting_agent(agents, kind):
    store = agents[kind].store
    is_influx = isinstance(store, TelegrafExec.Store)
    names = [row["key"] for row in store.query("SHOW SERIES")] if is_influx else store.paths()
    assert names
    assert not [name for name in names if "collecting-host" in name]
