import shutil
from itertools import product

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import Config, from_mapping
from slurm_collectors.formats import render
from slurm_collectors.metrics.view import View
from slurm_collectors.model.jobs import JobGroup, Resources
from slurm_collectors.schemas.slurm_influxdb import METRICS
from slurm_collectors.sources.io import ReplayIO

from ..lab.slapd import BASE, Slapd
from ..support import MIB, RECORDINGS, column, replay, select, snapshot_of

OF_JOBS = ["cpu_usage", "gpu_usage", "mem_usage", "jobs_running", "jobs_pending", "queue_time"]
OF_NODES = ["cpu_total", "cpu_usage_pc", "gpu_total", "gpu_usage_pc", "mem_total", "mem_usage_pc"]
PAIRS = [
    *product(["partition"], OF_JOBS + OF_NODES),
    *product(["user", "group", "ldap_attrib"], OF_JOBS),
]


def readings(points, grouping, key):
    chosen = (point.fields for point in points if point.tags == {grouping: key})
    return {name: value for fields in chosen for name, value in fields.items()}


def test_names_tags_and_types():
    declared = {
        each.name: (each.tags, [(field.name, field.type) for field in each.fields.values()])
        for each in (metric.measurement for metric in METRICS)
    }
    assert declared == {f"{g}_{reading}": ((g,), [(reading, float)]) for g, reading in PAIRS}


def test_the_lines_have_no_cluster_tag_and_no_integers():
    points = replay("24.11", schemas=["slurm-influxdb"], groups=["root"], prefix="other")
    lines = [line.rsplit(" ", 1)[0] for line in render("influx", points, Config())]
    assert "partition_cpu_total,partition=ALL cpu_total=512.0" in lines
    assert "user_jobs_pending,user=user1 jobs_pending=53.0" in lines
    assert "group_cpu_usage,group=root cpu_usage=1.0" in lines
    # Five partitions and ALL, five users and one group.
    assert len(lines) == 6 * 12 + 5 * 6 + 6
    assert all(type(value) is float for point in points for value in point.fields.values())


def test_the_reference_cluster(any_release):
    points = replay(any_release, schemas=["slurm-influxdb"])
    whole = readings(points, "partition", "ALL")
    del whole["queue_time"]
    assert whole == pytest.approx(
        {
            **{"cpu_total": 512, "cpu_usage": 127, "cpu_usage_pc": 12700 / 512},
            **{"gpu_total": 21, "gpu_usage": 7, "gpu_usage_pc": 700 / 21},
            **{"mem_total": 3_584_000 * MIB, "mem_usage": 227_552 * MIB},
            **{"mem_usage_pc": 22_755_200 / 3_584_000, "jobs_running": 8, "jobs_pending": 57},
        }
    )
    # Usage is that of its nodes, and jobs are those submitted to it.
    shared = readings(points, "partition", "all")
    assert (shared["cpu_usage"], shared["jobs_running"], shared["jobs_pending"]) == (127, 1, 1)
    assert readings(points, "partition", "empty") == dict.fromkeys(OF_JOBS + OF_NODES, 0)
    user = readings(points, "user", "user1")
    assert (user["cpu_usage"], user["gpu_usage"], user["mem_usage"]) == (40, 3, 164 << 30)


def test_queue_time_is_the_mean_for_each_owner():
    jobs = []
    for user, waits in (("ann", [10, 20, 60]), ("bob", [110])):
        jobs.append(JobGroup("running", ("cpu",), user, "", "", "", Resources(cpus=2)))
        for wait in waits:
            jobs[-1].add(1, 1000, 1005, 1000 + wait)
    jobs.append(JobGroup("pending", ("cpu",), "cy", "", "", "", Resources(), "None", 5))
    snapshot = snapshot_of(2000, "lab", jobs=jobs, groups={"lab": ["ann", "bob"], "idle": []})
    snapshot.ldap = {"ann": "Physics", "bob": "unknown", "cy": "unknown"}
    view = View(snapshot, Config())
    means = {
        (metric.measurement.tags[0], key): fields["queue_time"]
        for metric in METRICS
        if metric.measurement.name.endswith("queue_time")
        for (key,), fields in metric.compute(view)
    }
    assert means == {
        **{("partition", "cpu"): 50, ("partition", "ALL"): 50},
        **{("user", "ann"): 30, ("user", "bob"): 110, ("user", "cy"): 0},
        **{("group", "lab"): 50, ("group", "idle"): 0},
        **{("ldap_attrib", "Physics"): 30, ("ldap_attrib", "unknown"): 110},
    }


def test_without_a_section_its_readings_are_absent():
    points = replay("24.11", schemas=["slurm-influxdb"], sections=["nodes"])
    assert select(points, "partition_cpu_usage")
    assert not [point for point in points if "jobs" in point.measurement or "user" in point.tags]


def test_a_user_whose_jobs_have_just_ended_reads_zero(tmp_path):
    folder = shutil.copytree(RECORDINGS / "24.11", tmp_path / "recording")
    collector = Collector(from_mapping({"schemas": ["slurm-influxdb"]}), ReplayIO(folder))
    collector.collect()
    (folder / "jobs.txt").write_text("")
    assert readings(collector.collect().points(), "user", "user1") == dict.fromkeys(OF_JOBS, 0)


@pytest.mark.lab
def test_grouping_by_a_real_directory():
    with Slapd({"user1": "Physics", "user2": "Physics", "user3": None}) as slapd:
        ldap = {"url": slapd.ldaps, "base": BASE, "attribute": "departmentNumber"}
        ldap["ca_file"] = slapd.ca_file
        points = replay("24.11", schemas=["slurm-influxdb"], ldap=ldap)
    cpus = column(points, "ldap_attrib_cpu_usage", "ldap_attrib", "cpu_usage")
    assert cpus == {"Physics": 40 + 10, "unknown": 72 + 4 + 1}
