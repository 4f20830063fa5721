"""From a real Slurm, through each real agent, into a real store: numbers, names and an outage."""

import contextlib
import itertools
import math
import signal
import time
from functools import partial

import pytest

from ..lab import reference
from ..lab.cluster import node
from ..lab.collectd import Collectd
from ..lab.daemon import wait_for
from ..lab.roots import TRIXIE
from ..lab.telegraf import Telegraf, TelegrafExec
from ..support import MIB, write_config
from .agents import ALL, PLUGINS, each, side_by_side, up

SECTIONS = ("nodes", "jobs", "fairshare")
ODD_NAMES = ["a.b", "a_b", "a b", "a,b", "a%2Eb", "zoé", "zoè", "x" * 199 + "1", "x" * 199 + "2"]
# Each asks for a number of CPUs of its own, by which its series is known in any store.
ODD_USERS = {name: 4711 + number for number, name in enumerate(ODD_NAMES)}
CPUS = {name: uid - 4700 for name, uid in ODD_USERS.items()}
KEYS = {
    "sections": [*SECTIONS, "daemons", "limits", "node_detail"],
    "breakdowns": [["user", "partition"], ["account", "cause"]],
}
ENFORCEMENT = "AccountingStorageEnforce=limits\n"
# In seconds. root's one job has one CPU.
ALLOCATION, TIME_LIMIT, HALF_LIFE = 60_000, 36_000, 7 * 86400
ROOTS_LIMIT = {"account": "root", "user": "root", "partition": "", "qos": ""}
ROOTS_LIMIT |= {"kind": "tres_seconds", "resource": "cpu"}
# At the top of the tree, root has 1 share, science 60, arts 40 and guests 19.
USER4 = {"account": "arts", "user": "user4", "partition": "gpu"}
SHARES = [
    ("slurm_account_fairshare", {"account": "arts", "parent": "root"}, 40 / 120),
    ("slurm_fairshare", USER4, 40 / 120 * 3 / 4),
]


@contextlib.contextmanager
def _extended_reference_cluster(database):
    """The reference cluster, in which root's job holds another GRES and draws on an allocation."""
    settings = {
        "MessageTimeout": 4,
        "GresTypes": "gpu,shard,bandwidth",
        "AccountingStorageEnforce": "limits",
    }
    with_gres = node("c08", more="Gres=bandwidth:10")
    layout = [with_gres if line == node("c08") else line for line in reference.LAYOUT]
    *others, (root, options) = reference.RUNNING
    running = [*others, (root, f"{options} --gres=bandwidth:3 -t {TIME_LIMIT // 60}")]
    # Where limits are enforced, the user of the reservation needs an association.
    accounting = ["account guests parent=root fairshare=19", "user user5 account=guests"]
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reference, "LAYOUT", layout)
            patch.setattr(reference, "RUNNING", running)
            patch.setattr(reference, "ACCOUNTING", [*accounting, *reference.ACCOUNTING])
            making = reference.reference_cluster(TRIXIE, database, settings=settings)
            cluster = stack.enter_context(making)
        limit = f"cpu={ALLOCATION // 60}"
        cluster.run(f"sacctmgr -i modify user root account=root set GrpTRESMins={limit}")
        shown = f"GrpTRESMins={limit}("
        wait_for(lambda: shown in cluster.run("scontrol show assoc_mgr"), "the allocation")
        yield cluster


@pytest.fixture(scope="module")
def cluster(database):
    with _extended_reference_cluster(database) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def agents(cluster, tmp_path_factory):
    """The agents once they have seen the reference cluster, odd names, an outage and recovery."""
    TRIXIE.add_users(ODD_USERS)

    def make(kind):
        folder = tmp_path_factory.mktemp(kind.__name__)
        return kind(write_config(folder, **KEYS, **cluster.config), interval=4)

    with side_by_side(ALL, make) as agents:
        _wait_for_all(agents, 1)
        for agent in agents.values():
            agent.wait_for(partial(_forecast, agent), "the allocation's forecast", 180)
        # A restart brings its node back into service before long.
        cluster.run("scontrol hold name=downnode")
        cluster.daemons["slurmctld"].stop()
        _wait_for_all(agents, 0)
        # Slurm counts what is committed only while it enforces limits, but the odd users have no
        # associations.
        cluster.conf.write_text(cluster.conf.read_text().replace(ENFORCEMENT, ""))
        cluster.daemons["slurmctld"].start()
        for name, uid in ODD_USERS.items():
            cluster.queue_job(uid, f"-H -n{CPUS[name]}")
        _wait_for_all(agents, 1)
        for agent in agents.values():
            for measurement, tags, _ in SHARES:
                agent.wait_for(partial(_use_and_ratio, agent, measurement, tags), "use", 180)
            agent.wait_for(partial(_has_odd_names, agent), "a series for each odd name")
        for agent in agents.values():
            assert agent.daemon.process.poll() is None
            agent.daemon.stop(signal.SIGKILL)
        yield agents


def _has_odd_names(agent):
    values = agent.column("slurm_user", "cpus_pending").values()
    return sorted(value for value in values if value in CPUS.values()) == sorted(CPUS.values())


def _wait_for_all(agents, state):
    """Until each has stored a collection that began after now, with every section in `state`."""
    now = time.time()
    for agent in agents.values():

        def has_arrived(agent=agent):
            histories = [up(agent, section) for section in SECTIONS]
            return any(t > now and all(h.get(t) == state for h in histories) for t in histories[0])

        agent.wait_for(has_arrived, f"up to be {state}")


def _use_and_ratio(agent, measurement, tags):
    """`norm_usage` and `share_used_ratio` of one collection, or None while there is no use."""
    uses = agent.history(measurement, "norm_usage", cluster="lab", **tags)
    ratios = agent.history(measurement, "share_used_ratio", cluster="lab", **tags)
    for when, use in uses.items():
        if use and when in ratios:
            return use, ratios[when]
    return None


def _forecast(agent):
    """The fields of root's allocation in the first collection that has them all, or None."""
    fields = ("limit", "used", "committed", "used_and_committed_ratio", "exhausted_in_seconds")
    histories = [agent.history("slurm_limit", f, cluster="lab", **ROOTS_LIMIT) for f in fields]
    for when in sorted(histories[0]):
        if all(when in history for history in histories):
            return [history[when] for history in histories]
    return None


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
    assert _first(agents[kind], "slurm_fairshare", "norm_shares", **USER4) == 3 / 4
    ratio = _first(agents[kind], "slurm_cluster", "gpus_allocated_ratio")
    assert ratio == pytest.approx(7 / 21, rel=1e-14)


@each(ALL)
@pytest.mark.parametrize(("measurement", "tags", "share"), SHARES, ids=["account", "user"])
def test_share_and_use_arrive(agents, kind, measurement, tags, share):
    agent = agents[kind]
    assert _first(agent, measurement, "cluster_share_ratio", **tags) == pytest.approx(share, 1e-4)
    use, ratio = _use_and_ratio(agent, measurement, tags)
    assert ratio == pytest.approx(use / share, rel=1e-3)


@each(ALL)
def test_an_allocations_forecast_arrives(agents, kind):
    limit, used, committed, ratio, exhausted_in = _forecast(agents[kind])
    assert limit == ALLOCATION
    # The job has moved some of its time limit from the one to the other. Slurm rounds both down
    # to minutes, and used decays a little.
    assert TIME_LIMIT - 180 <= used + committed <= TIME_LIMIT
    assert committed > used
    assert ratio == pytest.approx((used + committed) / ALLOCATION)
    # With one CPU, usage nears this ceiling exponentially.
    ceiling = HALF_LIFE / math.log(2)
    expected = ceiling * math.log((ceiling - used) / (ceiling - ALLOCATION))
    assert exhausted_in == pytest.approx(expected, rel=1e-3)


@each(ALL)
def test_breakdowns_arrive(agents, kind):
    def cpus(user, partition):
        tags = {"user": user, "partition": partition}
        return _first(agents[kind], "slurm_user_partition", "cpus_running", **tags)

    def pending(account, cause):
        tags = {"account": account, "cause": cause}
        return _first(agents[kind], "slurm_account_cause", "jobs_pending", **tags)

    assert [cpus("user1", "cpu"), cpus("user1", "gpu"), cpus("user3", "gpu")] == [32, 8, 64]
    assert [pending("physics", "held"), pending("bio.lab", "dependency")] == [52, 1]


@each(ALL)
def test_the_largest_eligible_job_arrives(agents, kind):
    def largest(partition):
        return [
            _first(agents[kind], "slurm_partition", f"pending_largest_{what}", partition=partition)
            for what in ("nodes", "cpus", "gpus")
        ]

    # The jobs wants4 and twoparts.
    assert largest("gpu") == [1, 1, 4]
    assert largest("all") == [1, 4, 0]


@each(ALL)
def test_another_gres_arrives(agents, kind):
    assert _first(agents[kind], "slurm_gres", "configured", gres="bandwidth") == 10
    assert _first(agents[kind], "slurm_gres", "allocated", gres="bandwidth") == 3


@each([Telegraf, TelegrafExec])
def test_text_arrives_through_telegraf(cluster, agents, kind):
    agent = agents[kind]
    assert _first(agent, "slurm_node", "state", node="a3") == "draining"
    assert set(_first(agent, "slurm_node", "partitions", node="a3").split(",")) == {"gpu", "all"}
    reason = _first(agent, "slurm_node_problem", "reason", node="a3")
    assert reason == "won't boot | see ticket, 12"
    version = _first(agent, "slurm_daemon", "version", daemon="slurmctld", role="primary")
    # A default collection learns only the release, from slurmdbd.
    release, _, _patch = cluster.run("scontrol --version").split()[-1].rpartition(".")
    assert version == release


@each(PLUGINS)
def test_text_is_left_out_where_an_agent_takes_only_numbers(agents, kind):
    agent = agents[kind]
    assert _first(agent, "slurm_node", "cpus_allocated", node="a3") == 4
    assert _first(agent, "slurm_daemon", "up", daemon="slurmctld", role="primary") == 1
    text_fields = ("state", "partitions", "reason", "version")
    assert not [path for path in agent.store.paths() if path.endswith(text_fields)]
    assert "Traceback" not in agent.log()


@each(ALL)
def test_odd_names_stay_distinct(agents, kind):
    agent = agents[kind]
    assert _has_odd_names(agent)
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
