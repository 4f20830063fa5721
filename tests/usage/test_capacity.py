"""Configured, down and allocated hours, from events."""

import time
from datetime import date

import pytest

from slurm_collectors import usage_capacity
from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import ConfigError, SourceError
from slurm_collectors.sources.commands.events import parse_events
from slurm_collectors.usage.reports.capacity import CapacityReport

from ..lab import history
from ..lab.daemon import wait_for
from ..staging import node
from .site import DAY, HOUR, Site, accounting_cluster, at, job, random_jobs

DOWN, DRAINED, FUTURE, POWERED_DOWN, MAINTENANCE = 1, 0x202, 6, 0x1002, 0x8001
C, G = {"cpu": 8}, {"cpu": 8, "gres/gpu": 4, "gres/gpu:a100": 4}
BOTH = {**G, "cpu": 16}
FEB = "2025-02-01", "2025-02-28"


def event(start, end, state, held, nodes):
    return at(start), at(end) if end else 0, state, held, nodes


def capacity(site, by, *days, resource="cpu", parts=("configured", "down", "allocated")):
    rows = site.report(by, None, *days, call=usage_capacity)
    return {key: tuple(row[f"{resource}_hours_{p}"] for p in parts) for key, row in rows.items()}


def notes(site, by, *days):
    return " ".join(site.notes(by, *days, kind=CapacityReport))


@pytest.fixture
def small(stand_in):
    """c1 and g1 have 8 CPUs each, and both are in `all`."""
    gpu = node("g1", gres="gpu:a100:4", partitions="gpu,all")
    stand_in.cluster.nodes = [node("c1", partitions="cpu,all"), gpu]
    stand_in.stage_events(event("2025-01-01", None, 0, BOTH, "c1,g1"))
    return stand_in


def test_the_cluster_its_partitions_and_its_gpu_types(small):
    small.stage_events(
        event("2025-01-01", "2025-02-01 12:00", 0, C, "c1"),
        event("2025-02-01 12:00", None, 0, BOTH, "c1,g1"),
        event("2025-02-01 22:00", "2025-02-02 03:00", DOWN, G, "g1"),
    )
    small.stage(job("2025-02-02 06:00", 10, cpus=2, gpus={"a100": 3}))
    small.sync("2025-02-02 18:00", since="2025-02-01")
    assert capacity(small, "day") == {"2025-02-01": (288, 16, 0), "2025-02-02": (288, 24, 20)}
    assert capacity(small, "cluster,month") == {"lab,2025-02": (576, 40, 20)}
    by_partition = {"all": (576, 40, 0), "cpu": (336, 0, 0), "gpu": (240, 40, 20)}
    assert capacity(small, "partition") == by_partition
    assert capacity(small, "gpu_type", resource="gpu") == {"a100": (120, 20, 30)}
    assert capacity(small, "gpu_type") == {"a100": (None, None, None)}
    assert capacity(small, "partition", resource="gpu")["gpu"] == (120, 20, 30)
    row = small.report("partition", call=usage_capacity)["gpu"]
    assert (row["cpu_allocated_ratio"], row["gpu_allocated_ratio"]) == (0.0833, 0.25)
    with pytest.raises(ConfigError, match="takes one of"):
        usage_capacity(small.config(), by="partition,gpu_type")


def test_planned_time_is_apart_and_no_second_counts_twice(small):
    small.stage_events(
        event("2025-02-01 01:00", None, 0, BOTH, "c1,g1"),
        event("2025-02-01 00:00", None, DRAINED, C, "c1"),
        event("2025-02-01 02:00", "2025-02-01 04:00", POWERED_DOWN, C, "c1"),
        event("2025-02-01 05:00", "2025-02-01 09:00", FUTURE, C, "c1"),
        event("2025-02-01 10:00", "2025-02-01 18:00", MAINTENANCE, G, "g1"),
    )
    small.sync("2025-02-02", since="2025-01-31")
    found = capacity(small, "day", None, FEB[0], parts=("configured", "down", "planned_down"))
    assert found == {"2025-01-31": (0, 0, 0), "2025-02-01": (23 * 16, 8, 8 * 14)}


def test_a_partitions_nodes_are_those_that_each_sync_saw(small):
    small.sync("2025-02-02", since="2025-02-01")
    small.sync("2025-02-03")
    small.cluster.nodes[0] = node("c1", partitions="gpu")
    small.cluster.nodes.append(node("c2", partitions="cpu", cpus=2))
    small.stage_events(
        event("2025-01-01", "2025-02-03 06:00", 0, BOTH, "c1,g1"),
        event("2025-02-03 06:00", None, 0, {**BOTH, "cpu": 18}, "c[1-2],g1"),
    )
    small.sync("2025-02-03 12:00")
    small.cluster.nodes[2] = node("c2", partitions="new", cpus=2)
    small.sync("2025-02-06", since="2025-02-01")
    rows = small.report("partition,day", None, None, "2025-02-03", call=usage_capacity)
    assert {key[:3] + key[-1]: row["cpu_hours_configured"] for key, row in rows.items()} == {
        **{"all1": 384, "all2": 384, "all3": 8 * 12 + 8 * 24},
        **{"cpu1": 192, "cpu2": 192, "cpu3": 8 * 12 + 2 * 18},
        **{"gpu1": 192, "gpu2": 192, "gpu3": 192 + 8 * 12},
    }
    assumed = small.report("partition,day", "days_assumed", call=usage_capacity)
    assert [assumed[f"gpu,2025-02-0{day}"] for day in range(1, 6)] == [1, 0, 1, 1, 1]
    assert "on 4 of these days, from 2025-02-01 to 2025-02-05" in notes(small, "partition")
    assert "assumed" not in notes(small, "cluster") + notes(small, "partition", *["2025-02-02"] * 2)


def test_a_node_that_no_sync_saw_is_flagged(small):
    small.sync("2025-02-01", since="2025-02-01")
    small.stage_events(event("2025-01-01", None, 0, {"cpu": 24}, "c[1-2],g1"))
    small.sync("2025-02-02")
    assert small.report("partition", "days_assumed", call=usage_capacity)["cpu"] == 1


def test_a_late_event_corrects_a_day_but_a_purge_does_not(small, caplog):
    def down_until(end):
        down = [event("2025-02-01 20:00", end, DOWN, C, "c1")] if end != "purged" else []
        small.stage_events(event("2025-01-01", None, 0, BOTH, "c1,g1"), *down)

    down_until(None)
    small.sync("2025-02-02 01:00", since="2025-02-01")
    down_until("2025-02-01 21:00")
    small.sync("2025-02-09")
    assert caplog.text == ""
    down_until("purged")
    small.sync("2025-02-10", since="2025-02-01")
    assert "no longer shows all the events or reservations of 1 of the days" in caplog.text
    assert capacity(small, "partition")["cpu"][1] == 8
    small.sync("2025-02-10 01:00", since="2025-02-01", force=True)
    assert capacity(small, "partition")["cpu"][1] == 0


@pytest.mark.parametrize("setting", ["1 months", "32 days*", "768 hours"])
def test_a_backfill_past_purge_event_after_knows_no_down_time(small, setting):
    small.cluster.purge_events = setting
    small.stage_events(event("2025-01-31", None, 0, BOTH, "c1,g1"))
    small.sync("2025-03-05", since="2025-01-30")
    assert capacity(small, "day", None, "2025-02-01") == {
        "2025-01-30": (None, None, 0),
        "2025-01-31": (384, None, 0),
        "2025-02-01": (384, 0, 0),
    }
    assert "purged or never had the events of 2 of these days" in notes(small, "cluster")


def test_jobs_on_a_day_with_no_event_are_no_idle_cluster(small):
    small.stage_events(event("2025-02-02", None, 0, BOTH, "c1,g1"))
    small.stage(job("2025-02-01", 48, partition="gpu"), job("2025-02-02", 1, partition="gone"))
    small.sync("2025-02-03", since="2025-02-01")
    assert capacity(small, "cluster") == {"lab": (None, None, 49)}
    later = capacity(small, "partition", "2025-02-02")
    assert (later["gpu"], later["gone"]) == ((192, 0, 24), (None, None, 1))


def test_hidden_events_cost_no_hours_and_are_read_later(small, caplog):
    small.stage(job("2025-02-01", 30))
    small.sync("2025-02-01 12:00", since="2025-02-01")
    small.cluster.private_data = "events"
    small.sync("2025-02-02 12:00")
    small.sync("2025-02-20")
    assert caplog.text.count("the capacity is not") == 1
    assert capacity(small, "day")["2025-02-01"] == (None, None, 24)
    assert "permission denied" in notes(small, "cluster")
    findings = checks(Examination(small.config(), small.collect().snapshot))
    assert any("could not record the capacity" in each.text for each in findings)
    small.cluster.private_data = "none"
    small.sync("2025-02-21")
    assert capacity(small, "cluster") == {"lab": (20 * 384, 0, 30)}


def test_a_controller_that_was_down_is_no_second_cluster_and_a_bad_row_is_an_error():
    assert parse_events(["|5|9|1|cpu=8|", ""]) == []
    with pytest.raises(SourceError, match="an event that cannot be read"):
        parse_events(["c1|soon|9|1|cpu=8|"])


def sreport(cluster, start, end):
    """Configured, down, planned down and allocated seconds, by TRES."""
    text = cluster.run(
        "sreport -nP -T cpu,gres/gpu,gres/gpu:a100 -t seconds cluster utilization"
        f" start={history.stamp(start)} end={history.stamp(end)}"
        " format=TRESName,Reported,Down,PlannedDown,Allocated",
        env={"TZ": "UTC"},
    )
    rows = (line.split("|") for line in text.splitlines())
    return {name: tuple(map(int, seconds)) for name, *seconds in rows}


def ours(site, *days):
    parts = ("configured", "down", "planned_down", "allocated")
    found = {
        "cpu": capacity(site, "cluster", *days, parts=parts)["lab"],
        "gres/gpu": capacity(site, "cluster", *days, resource="gpu", parts=parts)["lab"],
        "gres/gpu:a100": capacity(site, "gpu_type", *days, resource="gpu", parts=parts)["a100"],
    }
    return {name: tuple(round(n * HOUR) for n in hours) for name, hours in found.items()}


def test_a_month_agrees_with_sreport(any_release, database, tmp_path):
    """It has a node added, nodes down across midnight and across that, and an account moved."""
    start, end = at("2025-02-01"), at("2025-03-01")
    kinds = {"gres/gpu:a100": 400, "gres/gpu:h100": 300, "gres/gpu:1g.10gb": 300}
    before, big = {"cpu": 9000, "gres/gpu": 1300, **kinds}, {**G, "cpu": 64}
    after = {name: count + big.get(name, 0) for name, count in before.items()}
    added, jobs = "2025-02-11 09:17:23", random_jobs(3000, start - 2 * DAY, end + DAY)
    for each in jobs:
        each.suspended = ()
    with accounting_cluster(any_release, database) as cluster:
        site = Site(cluster, tmp_path)
        site.stage(*jobs)
        site.stage_events(
            event("2025-01-20", added, 0, before, "a[1-2],c[01-08],h1"),
            event(added, None, 0, after, "a[1-3],c[01-08],h1"),
            event("2025-01-31 20:00", "2025-02-01 01:30", DOWN, {"cpu": 32}, "c02"),
            event("2025-02-04 22:10:05", "2025-02-05 03:20:59", DOWN, big, "a1"),
            event("2025-02-10", added, DRAINED, {"cpu": 32}, "c01"),
            event(added, "2025-02-13 00:00:01", DRAINED, {"cpu": 32}, "c01"),
            event("2025-02-27", None, DOWN, big, "a3"),
            *[event("2025-02-20", "2025-02-21", POWERED_DOWN, big, "a2")]
            * (any_release != "20.11"),
        )
        site.sync("2025-02-15", since="2025-01-30")
        cluster.run("sacctmgr -i modify account arts set parent=physics")
        site.sync("2025-02-15 01:00")
        site.sync("2025-03-05")
        history.roll_up(cluster, start, end)
        theirs = sreport(cluster, start, end)
        found = ours(site, *FEB)
        down = found["gres/gpu"][1]
        # The one difference by design: this release's sreport counts power saving as down.
        if any_release == "22.05":
            found = {name: (a, down + off, 0, b) for name, (a, down, off, b) in found.items()}
        assert found == theirs
        assert theirs["cpu"][0] == 9000 * 28 * DAY + 64 * (end - at(added))
        assert capacity(site, "partition", *FEB, resource="gpu")["gpu"][:2] == pytest.approx(
            (17 * 28 * 24 + 4 * (end - at(added)) / HOUR, down / HOUR), abs=1e-6
        )
        text = cluster.run(
            "sreport -nP -T billing -t seconds cluster AccountUtilizationByUser"
            " start=2025-02-01 end=2025-03-01 format=Account,Login,Used",
            env={"TZ": "UTC"},
        )
        (whole,) = (
            int(line.split("|")[2]) for line in text.split() if line.startswith("physics||")
        )
        # sreport gives all of the month to the new parent, as the ledger does only on request.
        split = site.report("account", "billing_hours", *FEB, depth=1)
        assert round(sum(split.values()) * HOUR) == whole
        assert (
            split["arts"] == site.report("account", "billing_hours", FEB[0], "2025-02-14")["arts"]
        )
        site.sync("2025-03-05", reparent=True)
        anew = site.report("account", "billing_hours", *FEB, depth=1)
        assert {name: round(hours * HOUR) for name, hours in anew.items()} == {"physics": whole}


def test_the_events_that_a_real_controller_writes(any_release, database, tmp_path):
    with accounting_cluster(any_release, database) as cluster:
        asked = "sacctmgr -nP show event format=NodeName,Start,End"

        def events():
            text = cluster.run(asked, env={"SLURM_TIME_FORMAT": "%s"})
            return {name: times for name, *times in (row.split("|") for row in text.split())}

        wait_for(lambda: "" in events(), "the cluster's event")
        cluster.run("scontrol update nodename=a1 state=down reason=psu")
        wait_for(lambda: "a1" in events(), "the node's event")
        born, failed = (int(events()[name][0]) for name in ("", "a1"))
        site, now = Site(cluster, tmp_path), failed + 1000
        site.sync(history.stamp(now), since=str(date(*time.gmtime(born)[:3])))
    up, down = now - born, now - failed
    found = ours(site)
    assert (found["cpu"][:2], found["gres/gpu:a100"][:2]) == (
        (512 * up, 64 * down),
        (12 * up, 4 * down),
    )
    hours = capacity(site, "partition")["gpu"]
    assert [round(n * HOUR) for n in hours] == [256 * up, 64 * down, 0]


def test_more_allocated_than_configured_is_blank_or_flagged(small):
    small.stage_events(
        event("2025-01-01", "2025-02-01 02:00", 0, BOTH, "c1,g1"),
        event("2025-02-02", None, 0, BOTH, "c1,g1"),
    )
    small.stage(job("2025-02-01", 48, cpus=2), job("2025-02-03", 24, gpus={"a100": 5}))
    small.sync("2025-02-04", since="2025-02-01")
    assert capacity(small, "day")["2025-02-01"] == (None, None, 48)
    assert "held more" not in notes(small, "cluster", "2025-02-02", "2025-02-02")
    assert "held more than was configured" in notes(small, "day")
    assert small.report("day", "gpu_allocated_ratio", call=usage_capacity)["2025-02-03"] == 1
