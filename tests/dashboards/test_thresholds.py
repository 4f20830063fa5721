"""The thresholds file on a real collectd, over a recording of the reference cluster."""

import itertools
import re
import time

import pytest
from msgspec.structs import replace

from slurm_collectors.metrics.usage import ledger
from slurm_collectors.points import Point

from ..lab.daemon import wait_for
from ..support import replay, select
from .answers import made_up_points, node_points
from .collectd_socket import collectd
from .grafana import DASHBOARDS, MINUTE

pytestmark = pytest.mark.lab

THRESHOLDS = (DASHBOARDS / "collectd-thresholds.conf").read_text().replace('"alpha~', '"lab~')
NOTIFICATION = re.compile(
    r"severity = (\w+), host = ([^,]+), plugin = slurm_?(\w*),(?: plugin_instance = ([^,]+),)?"
    r" type = gauge, type_instance = (\w+)"
)
DAY = 86400
# The series, its field, the last good value, a bad one, its severity and the collections it takes.
CASES = [
    ("collector~nodes", "up", 1, 0, "FAILURE", 10),
    ("collector~jobs", "up", 1, 0, "FAILURE", 10),
    ("usage_ledger", "age_seconds", 2 * DAY, 2 * DAY + 1, "WARNING", 0),
    ("daemon~slurmdbd~primary", "up", 1, 0, "FAILURE", 5),
    ("daemon~slurmctld~backup", "active", 0, 1, "WARNING", 5),
    ("node_state~down", "nodes", 0, 1, "FAILURE", 15),
    ("node_state~not_responding", "nodes", 0, 1, "FAILURE", 15),
    ("cluster", "pending_oldest_seconds", 2 * DAY, 2 * DAY + 1, "WARNING", 15),
    ("scheduler", "dbd_agent_queue_size", 100, 101, "WARNING", 15),
    ("scheduler", "dbd_agent_queue_size", 100, 5001, "FAILURE", 15),
    ("license~matlab", "free", 1, 0, "WARNING", 30),
]
ON_ANY_NODE = [
    ("node_trouble~c01", "jobs_failed_quickly", 9, 10, "FAILURE", 0),
    ("node_trouble~c01", "down_events", 2, 3, "WARNING", 0),
    ("node_trouble~c01", "completing_seconds", 900, 901, "WARNING", 0),
]
ALLOCATION = "limit~arts~_none~_none~_none~tres_seconds~cpu"
ON_ANY_LIMIT = [
    (ALLOCATION, "used_and_committed_ratio", 0.9, 0.91, "WARNING", 15),
    (ALLOCATION, "exhausted_in_seconds", 7 * DAY, 7 * DAY - 1, "WARNING", 60),
    ("budget~physics~cost", "exhausted_in_seconds", 7 * DAY, 0, "WARNING", 60),
]
_marks = itertools.count()


@pytest.fixture(scope="module")
def points():
    synced = Point(
        "slurm_usage_ledger", {"cluster": "lab"}, {"age_seconds": 0}, 0, ledger.measurement
    )
    recorded = replay("24.11")
    (controller,) = select(recorded, "slurm_daemon", daemon="slurmctld")
    backup = replace(controller, tags={**controller.tags, "role": "backup"}, fields={"active": 0})
    return [synced, backup, *made_up_points(), *recorded]


class Watch:
    """Plays one collection a minute to collectd, and gives the notifications that came of it."""

    def __init__(self, daemon, put):
        self.put = put
        self.collectd, self.clock, self.read = daemon, int(time.time()) - DAY, 0

    def play(self, points, times):
        for _ in range(times):
            self.clock += MINUTE
            self.put(replace(point, timestamp=self.clock) for point in points)
        # Values are judged in order, so once this one has been, so have all before it.
        mark = f"mark{next(_marks)}"
        self.collectd.command(f"PUTVAL test/mark/gauge-{mark} interval=600 N:1\n")
        wait_for(lambda: f"type_instance = {mark}," in self.collectd.daemon.output(), mark)
        found = NOTIFICATION.findall(self.collectd.daemon.output())
        new, self.read = found[self.read :], len(found)
        return [(severity, _series(*name), field) for severity, *name, field in new]


def _series(host, measurement, instance):
    """As the released layout has it, after the cluster."""
    parts = (measurement, host * (host not in ("lab", "slurm")), instance.removeprefix("lab~"))
    return "~".join(filter(None, parts))


@pytest.fixture(params=["put", "put_by_measurement"])
def watch(request):
    mark = '<Plugin threshold>\n<Plugin "mark">\n<Type "gauge">\nFailureMax 0\n</Type>\n</Plugin>\n'
    with collectd(f"Interval 0.2\n{THRESHOLDS}{mark}</Plugin>\n") as daemon:
        yield Watch(daemon, getattr(daemon, request.param))


def problems(notifications):
    return sorted(each for each in notifications if each[0] != "OKAY")


def test_every_threshold_has_a_case():
    assert set(re.findall(r'Instance "lab~(.+)"', THRESHOLDS)) == {case[0] for case in CASES}


@pytest.mark.parametrize(
    ("series", "field", "good", "bad", "severity", "hits"), CASES + ON_ANY_NODE + ON_ANY_LIMIT
)
def test_it_fires_only_once_the_fault_has_lasted_and_then_clears(
    watch, points, series, field, good, bad, severity, hits
):
    measurement, *tags = series.replace("_none", "").split("~")
    (point,) = (p for p in select(points, f"slurm_{measurement}") if [*p.tags.values()][1:] == tags)
    assert field in point.fields
    well, ill = ([replace(point, fields={field: value})] for value in (good, bad))
    assert problems(watch.play(well, 40) + watch.play(ill, hits) + watch.play(well, 1)) == []
    assert watch.play(ill, hits + 2) == [(severity, series, field)]
    assert watch.play(well, 1) == [("OKAY", series, field)]


def test_gpus_held_idle_on_any_node(watch):
    (point,) = select(node_points(), "slurm_node_use", node="g1")
    well, ill = ([replace(point, fields={"gpus_idle": number})] for number in (0, 1))
    assert problems(watch.play(well, 1) + watch.play(ill, 180) + watch.play(well, 1)) == []
    assert watch.play(ill, 182) == [("WARNING", "node_use~g1", "gpus_idle")]


def test_on_the_reference_cluster_only_the_down_node_is_reported(watch, points):
    """A GPU type with none `free` and a partition that is not `up` share fields' names with us."""
    (partition,) = select(points, "slurm_partition", partition="empty")
    (gpus,) = select(points, "slurm_gpu_type", type="h100")
    alike = [replace(partition, fields={"up": 0}), replace(gpus, fields={"free": 0})]
    watched = {f"slurm_{case[0].partition('~')[0]}" for case in CASES}
    played = [*alike, *(point for point in points if point.measurement in watched)]
    assert problems(watch.play(played, 35)) == [("FAILURE", "node_state~down", "nodes")]


def test_a_silent_collector_is_reported_once_for_each_watched_section(watch, points):
    now = int(time.time())
    quiet = (point for point in points if point.measurement != "slurm_node_trouble")
    watch.put((replace(point, timestamp=now) for point in quiet), interval=1)
    output = watch.collectd.daemon.output
    wait_for(lambda: output().count("has not been updated") >= 2, "collectd to miss the values")
    # The health values came last, so all others had gone missing by then.
    assert problems(watch.play([], 0)) == [
        ("FAILURE", "collector~jobs", "up"),
        ("FAILURE", "collector~nodes", "up"),
    ]
