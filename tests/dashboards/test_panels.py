"""Every query of the committed dashboards, on real stores that were fed from a real cluster."""

import contextlib

import pytest
from msgspec.structs import replace

from ..support import select
from . import feeding
from .answers import (
    BUCKETS,
    FROM_NODES,
    MADE_UP,
    SECTIONS,
    counters,
    made_up_points,
    node_points,
    right_answers,
)
from .grafana import NAMES, rules
from .timeline import BEFORE, BUSY, DOWN, LAST, RESET, STILL_DOWN, tell

CHOSEN = {"cluster": "lab", "partition": "gpu", "gpu_type": "a100"}
HEALTH = {"Sections read", "Partial sections", "Time to read", "Last success"}


@pytest.fixture(scope="module")
def timeline(database, tmp_path_factory):
    return tell(database, tmp_path_factory.mktemp("timeline"))


def neighbours(points):
    """Series beside the cluster's own, which its panels must not take for its own."""
    (health,) = select(points, "slurm_collector", section="nodes")
    some = [
        health,
        *select(points, "slurm_cluster"),
        *select(points, "slurm_gpu_type", type="h100"),
    ]
    some += select(points, "slurm_partition", partition="cpu")
    return [
        replace(
            health, tags={"cluster": "lab", "section": "local_node", "node": "c01"}, is_local=True
        ),
        *(replace(each, tags={**each.tags, "cluster": "lab-2"}) for each in some),
        *(replace(each, measurement=each.measurement.replace("slurm", "hpc")) for each in some),
    ]


@pytest.fixture(scope="module")
def viewers(timeline):
    # The neighbours go on through the outage.
    others = (
        neighbours(timeline.moments[BEFORE].collection.points()) + node_points() + made_up_points()
    )
    collections = [moment.collection.points() + others for moment in timeline.moments]
    feeds = feeding.graphite_viewers, feeding.influxdb_viewers, feeding.prometheus_viewers
    with contextlib.ExitStack() as stack:
        yield {
            name: viewer
            for feed in feeds
            for name, viewer in stack.enter_context(feed(collections)).items()
        }


@pytest.fixture(scope="module", params=NAMES)
def viewer(viewers, request):
    return viewers[request.param]


@pytest.fixture(scope="module")
def seen(viewer):
    return viewer.look(**CHOSEN)


def at(moment, panel):
    return {name: values[moment] for name, values in panel.items() if values[moment] is not None}


def test_every_panel_shows_the_right_answers(timeline, viewer, seen):
    expected = right_answers(timeline, viewer.minutes_before(BUSY))
    assert seen.keys() == expected.keys()
    for title, series in expected.items():
        assert at(BUSY, seen[title]) == pytest.approx(series), title


@pytest.mark.parametrize("moment", [DOWN, STILL_DOWN])
def test_an_outage_is_a_gap_and_the_health_panels_tell_of_it(seen, moment):
    # Neither the ledger nor the nodes need the controller.
    from_ledger = {title for title in seen if "-hours" in title or "ledger" in title}
    assert {title for title in seen if at(moment, seen[title])} == {
        *HEALTH,
        *from_ledger,
        *FROM_NODES,
        *MADE_UP,
        *("Daemons up", "Controller in charge"),
    }
    assert at(moment, seen["Daemons up"]) == {"slurmctld primary": 0, "slurmdbd primary": 1}
    assert at(moment, seen["Sections read"]) == {
        **dict.fromkeys(SECTIONS, 0),
        "daemons": 1,
        "usage": 1,
    }
    assert at(moment, seen["Last success"])["jobs"] == at(RESET, seen["Last success"])["jobs"]


def test_every_series_is_back_after_the_outage(seen):
    # The reset emptied the list of RPCs.
    for title in seen.keys() - {"RPCs a minute"}:
        assert at(LAST, seen[title]).keys() == at(BUSY, seen[title]).keys(), title
    assert at(LAST, seen["RPCs a minute"])["REQUEST_STATS_INFO"] > 0


def test_a_reset_of_the_counters_makes_no_spike(timeline, viewer, seen):
    before, busy, reset = (counters(timeline.moments[n].sdiag) for n in (BEFORE, BUSY, RESET))
    assert reset["Jobs a minute"]["submitted"] == 0 < busy["Jobs a minute"]["submitted"]
    for title in busy:
        for name, rate in at(RESET, seen[title]).items():
            events = busy[title].get(name, 0) - before[title].get(name, 0)
            events += reset[title].get(name, 0)
            assert 0 <= rate <= 1.01 * events / viewer.minutes_before(RESET), name


def test_the_variables_offer_what_the_chosen_cluster_has(viewer):
    assert viewer.options("cluster") == ["lab", "lab-2"]
    assert viewer.options("partition", cluster="lab") == ["all", "cpu", "empty", "gpu", "secret"]
    assert viewer.options("partition", cluster="lab-2") == ["cpu"]
    assert viewer.options("gpu_type", cluster="lab-2") == ["h100"]
    mig, *others = viewer.options("gpu_type", cluster="lab")
    assert others == ["a100", "h100"]
    (panel,) = viewer.look("GPUs of type $gpu_type", cluster="lab", gpu_type=mig).values()
    assert at(BUSY, panel) == {**dict.fromkeys(BUCKETS, 0), "allocated": 2, "free": 5}


def test_a_partition_shows_its_nodes_and_its_own_jobs(viewer):
    for partition, allocated, running in (("all", 127, 1), ("empty", 0, 0)):
        for title, series, value in (
            ("CPUs of $partition", "allocated", allocated),
            ("Jobs in $partition", "running", running),
        ):
            assert (
                viewer.look(title, cluster="lab", partition=partition)[title][series][BUSY] == value
            )


def test_another_prefix_is_a_matter_of_one_variable(viewer):
    prefix = viewer.defaults["prefix"].removesuffix("slurm") + "hpc"
    assert viewer.options("cluster", prefix=prefix) == ["lab"]
    (panel,) = viewer.look("Allocated GPUs", prefix=prefix, cluster="lab").values()
    assert at(DOWN, panel) == {"h100": 0}


def test_the_alerts_find_the_reference_clusters_troubles(viewers):
    viewer = viewers["prometheus"]

    def conditions(moment):
        when = f"{viewer.times[moment]:.3f}"
        return {
            (rule["alert"], *(value for _, value in sorted(sample["metric"].items())))
            for rule in rules()
            for sample in viewer.server.api("query", query=rule["expr"], time=when)["result"]
        }

    made_up = {
        ("SlurmGpusHeldIdle", "lab", "g1", "ann.lee"),
        ("SlurmNodeFailingJobs", "lab", "c01"),
        ("SlurmNodeFlapping", "lab", "g2.rack"),
        ("SlurmNodeStuckCompleting", "lab", "g2.rack"),
        ("SlurmAllocationNearlySpent", "bio.lab", "lab", "tres_seconds", "cpu"),
    }
    assert conditions(BUSY) == {
        *made_up,
        ("SlurmNodesLost", "lab"),
        ("SlurmGpusStranded", "lab", "gpu", "a100"),
    }
    failing = {("SlurmCollectionFailing", "lab", each) for each in SECTIONS[:-2]}
    assert conditions(DOWN) == {
        *made_up,
        *failing,
        ("SlurmDaemonDown", "lab", "slurmctld", "primary"),
    }
