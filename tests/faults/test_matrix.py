"""Each fault through each real agent and `run`, on a real cluster, read back from a real store."""

import contextlib
import time
from typing import NamedTuple

import pytest

from ..agents.agents import ALL, PLUGINS, each
from ..lab.reference import reference_cluster
from ..lab.roots import TRIXIE
from ..lab.telegraf import Telegraf
from .fault_scenarios import CLOCK_STEP, FaultScenarios, mounted
from .harness import INTERVAL, SECTIONS, TIMEOUT, Harness
from .service import Service

AGENTS = (*ALL, Service)

# The sections that each fault must fail. None: the collection is lost, whole or in part.
FAILS = {
    "controller restarted": (),
    "controller frozen": SECTIONS,
    "controller killed": SECTIONS,
    "slurmdbd down": (),
    "state read-only": (),
    "state full": (),
    "command hangs": ("jobs",),
    "command ignores SIGTERM": ("jobs",),
    "command leaves a grandchild": (),
    "command floods stderr": (),
    "command dies mid-line": ("jobs",),
    "command dies between lines": ("jobs",),
    "core killed while reading": None,
    "core killed mid-batch": None,
    "clock steps back": (),
}


class Series(NamedTuple):
    section: str
    measurement: str
    field: str
    tags: tuple = ()


def _up(section):
    return Series(section, "slurm_collector", "up", (("section", section),))


_USER_CPUS = {"user1": 32 + 8, "user2": 8 + 2, "user3": 8 + 64, "user4": 4, "root": 1}
_USER1 = (("account", "physics"), ("user", "user1"), ("partition", ""))
# From tests/lab/reference.py. No fault changes any of these.
TRUTH = {
    Series("nodes", "slurm_cluster", "cpus_configured"): 8 * 32 + 4 * 64,
    Series("nodes", "slurm_cluster", "cpus_allocated"): sum(_USER_CPUS.values()),
    Series("nodes", "slurm_cluster", "gpus_allocated"): 3 + 1 + 1 + 2,
    Series("jobs", "slurm_cluster", "jobs_running"): 8,
    Series("jobs", "slurm_cluster", "jobs_pending"): 50 + 5 + 2,
    **{
        Series("jobs", "slurm_user", "cpus_running", (("user", user),)): cpus
        for user, cpus in _USER_CPUS.items()
    },
    Series("fairshare", "slurm_fairshare", "raw_shares", _USER1): 5,
}
UPS = [_up(section) for section in SECTIONS]


def whole_but(failed=()):
    values = {series: value for series, value in TRUTH.items() if series.section not in failed}
    return {**values, **{series: int(series.section not in failed) for series in UPS}}


class Seen(NamedTuple):
    """All that one agent went through."""

    episodes: dict
    collections: list
    stored: dict
    """The values by timestamp, with the clock's step taken out."""
    stepped: set
    """The timestamps that had it."""
    log: str
    restarts: int

    def stamp(self, call):
        """A collection is stamped before it runs squeue, and after the last one did."""
        last = max(each.time for each in self.collections if each.time < call.time)
        return max((when for when in self.stored if last < when <= call.time), default=None)

    def of(self, call):
        return self.stored.get(self.stamp(call), {})


def _history(agent, series):
    return agent.history(series.measurement, series.field, cluster="lab", **dict(series.tags))


def _read_back(agent, start, end):
    """Waits for each series to pass `end`, so that all before it has been written."""
    stored, stepped = {}, set()
    for series in [*TRUTH, *UPS]:

        def history(series=series):
            values = _history(agent, series)
            return any(end - CLOCK_STEP < when < start for when in values) and values

        for when, value in agent.wait_for(history, f"{series} after the last fault").items():
            if when < start:
                when += CLOCK_STEP
                stepped.add(when)
            stored.setdefault(when, {})[series] = value
    return stored, stepped


@pytest.fixture(scope="module")
def seen(database, tmp_path_factory):
    start = time.time()
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(reference_cluster(TRIXIE, database))
        # It waits for a node that is down, and a restarted controller puts that back in service.
        cluster.run("scontrol hold name=downnode")
        disk = tmp_path_factory.mktemp("disk")
        stack.enter_context(mounted(disk, "-t", "tmpfs", "-o", "size=2m", "tmpfs"))
        harnesses = {
            kind: Harness(
                kind, cluster, tmp_path_factory.mktemp(kind.__name__), disk / kind.__name__
            )
            for kind in AGENTS
            if not kind.why_unusable()
        }
        for harness in harnesses.values():
            stack.enter_context(harness.agent)
        scenarios = FaultScenarios(cluster, list(harnesses.values()), disk)
        episodes = scenarios.run()
        assert list(episodes) == list(FAILS)
        return {
            kind: Seen(
                {fault: by_harness[harness] for fault, by_harness in episodes.items()},
                harness.collections(),
                *_read_back(
                    harness.agent, start, episodes["clock steps back"][harness].recovery.time
                ),
                harness.agent.log(),
                scenarios.restarts,
            )
            for kind, harness in harnesses.items()
        }


every_fault = pytest.mark.parametrize("fault", FAILS)


@each(AGENTS)
@every_fault
def test_no_value_is_false_and_none_is_missing_unflagged(seen, kind, fault):
    """Of all collections, including those that the fault began or ended in the middle of."""
    episode = seen[kind].episodes[fault]
    span = range(int(episode.start) - INTERVAL - TIMEOUT, int(episode.recovery.time) + 1)
    stored = [values for when, values in seen[kind].stored.items() if when in span]
    assert stored
    for values in stored:
        assert {s: v for s, v in values.items() if s in TRUTH}.items() <= TRUTH.items()
        for series in TRUTH:
            if _up(series.section) in values:
                assert (series in values) == values[_up(series.section)], series


@each(AGENTS)
@pytest.mark.parametrize("fault", [fault for fault in FAILS if FAILS[fault] is not None])
def test_just_the_sections_that_a_fault_touches_fail(seen, kind, fault):
    assert seen[kind].of(seen[kind].episodes[fault].faulty) == whole_but(FAILS[fault])


@each(AGENTS)
@pytest.mark.parametrize("fault", [fault for fault in FAILS if FAILS[fault] is None])
def test_a_killed_cores_collection_is_not_called_up(seen, kind, fault):
    """A plugin drops it all. A stream's whole lines are kept, but `up` comes after the values."""
    values = seen[kind].of(seen[kind].episodes[fault].faulty)
    assert not any(values.get(series) for series in UPS)
    if kind in PLUGINS:
        assert not values.keys() & TRUTH.keys()
    elif kind in (Telegraf, Service) and fault == "core killed mid-batch":
        assert set() < values.keys() < TRUTH.keys()


@each(AGENTS)
@every_fault
def test_the_next_collection_is_whole(seen, kind, fault):
    episode = seen[kind].episodes[fault]
    assert seen[kind].of(episode.recovery) == whole_but()
    # One may have been under way, and the machine may be busy. Backing off takes longer.
    assert episode.recovery.time - episode.mended < TIMEOUT + 4 * INTERVAL


@each(AGENTS)
@every_fault
def test_no_process_is_left(seen, kind, fault):
    assert seen[kind].episodes[fault].strays == []


@each(AGENTS)
def test_a_flood_does_not_reach_the_agents_log(seen, kind):
    assert seen[kind].episodes["command floods stderr"].logged < 10_000


@each(AGENTS)
def test_the_agents_log_gives_the_causes(seen, kind):
    assert "jobs failed: squeue did not finish by the deadline" in seen[kind].log
    assert "jobs failed: squeue was killed by signal 9" in seen[kind].log
    assert "Traceback" not in seen[kind].log


@each(AGENTS)
@pytest.mark.parametrize("fault", ["state read-only", "state full"])
def test_the_state_file_is_written_again_once_it_can_be(seen, kind, fault):
    episode, later = seen[kind].episodes[fault], seen[kind].episodes["command hangs"]
    # The faulty collection would have written it after squeue's pause.
    assert episode.state_written < episode.faulty.time + 1
    assert later.state_written > episode.mended


@each(AGENTS)
def test_collections_go_on_by_the_clock_that_stepped_back(seen, kind):
    assert seen[kind].stamp(seen[kind].episodes["clock steps back"].recovery) in seen[kind].stepped


@each([Service])
def test_the_service_ends_only_when_it_is_killed(seen, kind):
    assert seen[kind].restarts == list(FAILS.values()).count(None)
