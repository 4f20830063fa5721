"""Every query of the committed dashboards, on real stores that were fed from a real cluster."""

import contextlib

import pytest
from msgspec.structs import replace

from ..lab.agent import graphite_name
from ..support import select
from . import feeding
from .answers import (
    BUCKETS,
    FROM_NODES,
    MADE_UP,
    SECTIONS,
    USERS,
    counters,
    made_up_points,
    node_points,
    right_answers,
)
from .grafana import NAMES, GraphiteViewer, InfluxViewer, rules
from .timeline import BEFORE, BUSY, DOWN, LAST, RESET, STILL_DOWN, tell

CHOSEN = {"cluster": "lab", "partition": "gpu", "gpu_type": "a100"}
HEALTH = {"Sections read", "Partial sections", "Time to read", "Last success"}
# Names that would match each other as patterns, and the CPUs of each.
ALIKE = {"a.b": 1, "axb": 2, "a.b.c": 3, "a": 4, "a|b": 5, "c++": 6, "c": 7, "a*": 8, "m$(x)": 9}
# And names that are syntax in a query. sacctmgr turns a quote into the backtick.
ALIKE |= {"o`b": 10, "ad\\d": 11, "ad1": 12, "a/b": 13, "{a,c}": 14, "$user": 15, "zoé b": 16}
# Panels that a variable narrows, though their titles do not say "by account" or "by user".
ALSO_NARROWED = {
    "account": {
        *("Fair-share factor", "Group limits used", "Time until an allocation is spent"),
        *("Share and use by user", "Share used by user", "Share used now, by user"),
        *("Budgets used", "Time until a budget is spent"),
    },
    "user": {"Fair-share factor"},
}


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


def alike_names(points):
    """Accounts and users of the neighbouring cluster. Only one, without jobs, has a share."""
    (share,) = select(points, "slurm_fairshare", user="user1")
    tags = {**share.tags, "cluster": "lab-2", "account": "a", "user": "jobless"}
    made_up = [replace(share, tags=tags)]
    for tag in ("account", "user"):
        model = select(points, f"slurm_{tag}")[0]
        for name, cpus in ALIKE.items():
            fields = {"jobs_running": 1, "cpus_running": cpus}
            made_up.append(replace(model, tags={"cluster": "lab-2", tag: name}, fields=fields))
    return made_up


@pytest.fixture(scope="module")
def viewers(timeline):
    # The neighbours go on through the outage.
    first = timeline.moments[BEFORE].collection.points()
    others = neighbours(first) + alike_names(first) + node_points() + made_up_points()
    collections = [moment.collection.points() + others for moment in timeline.moments]
    (down,) = select(first, "slurm_node_problem", node="c06")
    down = replace(down, tags={**down.tags, "cluster": "lab-2"})
    collections[BEFORE].append(replace(down, fields={**down.fields, "age_seconds": 60}))
    collections[BUSY].append(replace(down, fields={"active": 0, "age_seconds": 0}))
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
    expected = right_answers(timeline, viewer.minutes_before(BUSY), viewer.keeps_text)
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


def as_offered(viewer, *names):
    """The names as a variable's menu has them."""
    if isinstance(viewer, InfluxViewer):
        # The line protocol cannot escape a backslash.
        return [name.replace("\\", "%5C") for name in names]
    if viewer.keeps_text:
        return list(names)
    return [graphite_name(name) for name in names]


def test_the_menus_offer_accounts_at_every_depth_and_the_users_with_jobs(viewer):
    accounts = as_offered(viewer, "arts", "bio.lab", "physics", "root", "science")
    assert viewer.options("account", cluster="lab") == accounts
    assert viewer.options("user", cluster="lab") == sorted(USERS)


def test_the_menus_need_a_job_or_a_share_but_not_both(viewer):
    names = as_offered(viewer, *ALIKE)
    assert viewer.options("account", cluster="lab-2") == sorted(names)
    if not isinstance(viewer, GraphiteViewer):
        names.append("jobless")
    assert viewer.options("user", cluster="lab-2") == sorted(names)


@pytest.mark.parametrize("tag", ["account", "user"])
def test_a_chosen_name_is_not_taken_for_a_pattern(viewer, tag):
    def cpus(*names):
        chosen = {tag: as_offered(viewer, *names)}
        (panel,) = viewer.look(f"CPUs by {tag}", cluster="lab-2", **chosen).values()
        return sorted(at(BUSY, panel).values())

    for name, number in ALIKE.items():
        assert cpus(name) == [number], name
    several = ("a.b", "c++", "a|b", "ad\\d", "a/b", "{a,c}")
    assert cpus(*several) == sorted(ALIKE[name] for name in several)


@pytest.mark.parametrize(("tag", "name"), [("account", "bio.lab"), ("user", "user4")])
def test_a_choice_narrows_the_panels_that_have_its_tag_and_no_others(viewer, seen, tag, name):
    narrowed = viewer.look(**CHOSEN, **{tag: as_offered(viewer, name)})
    for title, panel in seen.items():
        expected = at(BUSY, panel)
        if f"by {tag}" in title or title in ALSO_NARROWED[tag]:
            expected = {key: value for key, value in expected.items() if name in key.split()}
        assert at(BUSY, narrowed[title]) == expected, title


def test_a_user_has_a_share_for_each_association(viewer):
    def shares(**chosen):
        (panel,) = viewer.look("Share used by user", cluster="lab", **chosen).values()
        return set(at(BUSY, panel))

    assert shares(user=["user4"]) == {"arts user4 cpu", "arts user4 gpu"}
    assert shares(user=["user1", "user4"], account=["physics"]) == {"physics user1"}


def test_a_node_that_has_recovered_has_no_reason(viewer):
    (panel,) = viewer.look("Nodes out of service", cluster="lab-2").values()
    assert at(BEFORE, panel) == {"c06 | psu" if viewer.keeps_text else "c06": 60}
    assert at(BUSY, panel) == {"c06": 0}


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
        ("SlurmAllocationNearlySpent", "arts", "lab", "tres_seconds", "cpu"),
        ("SlurmAllocationRunningOut", "arts", "lab", "tres_seconds", "cpu"),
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
