"""A maintenance reservation is planned down, and none of its seconds counts twice."""

import shlex
import time

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.sources.commands.accounting import Accounting
from slurm_collectors.sources.commands.reservations import parse_maintenance

from ..lab import history
from ..lab.cluster import USERS
from ..lab.daemon import wait_for
from ..staging import node
from .site import DAY, HOUR, Site, accounting_cluster, at, job
from .test_capacity import DOWN, MAINTENANCE, POWERED_DOWN, C, G, capacity, event, ours, sreport
from .test_notices import outcomes

H = {"cpu": 16, "gres/gpu": 2, "gres/gpu:h100": 2}
WHOLE = {"cpu": 40, "gres/gpu": 6, "gres/gpu:a100": 4, "gres/gpu:h100": 2}
CLUSTER = event("2025-01-01", None, 0, WHOLE, "c[1-2],g1,h1")
PARTS = ("down", "planned_down", "allocated")
FIRST = "2025-02-01"


def hour(number):
    return f"{FIRST} {number:02}:00"


def reservation(start, end, cpus, nodes, flags="MAINT,SPEC_NODES"):
    return at(start), at(end), flags, {"cpu": cpus}, nodes


def hours(site, by="cluster", resource="cpu"):
    """The hours down, planned down and allocated on the first of February."""
    rows = capacity(site, by, FIRST, FIRST, resource=resource, parts=PARTS)
    return rows["lab"] if by == "cluster" else rows


def sync(site, *reservations, now="2025-02-20", **options):
    site.cluster.reservations = reservations
    site.sync(now, since=FIRST, **options)


@pytest.fixture
def small(stand_in):
    """c1, c2 and g1 have 8 CPUs each, and h1 has 16."""
    stand_in.cluster.nodes = [
        node("c1", partitions="cpu,all"),
        node("c2", partitions="cpu,all"),
        node("g1", gres="gpu:a100:4", partitions="gpu,all"),
        node("h1", cpus=16, gres="gpu:h100:2", partitions="gpu,all"),
    ]
    stand_in.stage_events(CLUSTER)
    return stand_in


def test_the_cluster_its_partitions_and_its_gpu_types(small):
    sync(
        small,
        reservation(hour(14), "2025-02-03 02:00", 16, "c1,g1", "MAINT,IGNORE_JOBS"),
        reservation(hour(0), hour(9), 8, "c2", "SPEC_NODES"),
        reservation(hour(0), hour(9), 8, "c2", "NO_MAINT"),
        (at(hour(0)), at(hour(9)), "MAINT,ANY_NODES", {"license/matlab": 1}, ""),
    )
    days = capacity(small, "day", FIRST, "2025-02-04", parts=["planned_down"])
    assert list(days.values()) == [(160,), (384,), (32,), (0,)]
    assert hours(small, "partition") == {"all": (0, 160, 0), "cpu": (0, 80, 0), "gpu": (0, 80, 0)}
    assert hours(small, resource="gpu") == hours(small, "partition", "gpu")["gpu"] == (0, 40, 0)
    assert hours(small, "gpu_type", "gpu") == {"a100": (0, 40, 0), "h100": (0, 0, 0)}


def test_only_the_time_up_to_the_sync_counts(small):
    sync(small, reservation(hour(2), "2026-02-01", 8, "c1"), now=hour(5))
    assert hours(small) == (0, 3 * 8, 0)


def test_overlapping_reservations_and_outages_count_once(small):
    small.stage_events(
        CLUSTER,
        event(hour(1), hour(4), DOWN, G, "g1"),
        event(hour(5), hour(6), MAINTENANCE, G, "g1"),
        event(hour(9), hour(12), POWERED_DOWN, C, "c1"),
        event(hour(3), hour(4), DOWN, C, "c2"),
    )
    sync(small, reservation(hour(2), hour(8), 16, "c1,g1"), reservation(hour(6), hour(10), 8, "c1"))
    # g1 is planned down from 2 to 8, and c1 from 2 to 12.
    assert hours(small) == (8 + 8, 6 * 8 + 10 * 8, 0)
    assert hours(small, "partition")["cpu"] == (8, 10 * 8, 0)
    assert hours(small, "gpu_type", "gpu")["a100"] == (4, 6 * 4, 0)


def test_some_cores_take_no_gpu_and_add_nothing_to_a_whole_node(small):
    sync(
        small,
        reservation(hour(0), hour(10), 4, "c1,g1"),
        reservation(hour(9), hour(10), 8, "c1"),
    )
    assert hours(small) == (0, 9 * 4 + 8 + 2, 0)
    assert hours(small, "partition")["gpu"] == (0, 10 * 2, 0)
    assert hours(small, resource="gpu") == (0, 0, 0)


@pytest.mark.parametrize("widest", [None, 3 * HOUR])
def test_what_jobs_held_is_allocated_and_not_planned_down(small, widest):
    small.cluster.widest = widest
    small.stage(
        job(hour(1), 3, cpus=2, gpus={"a100": 3}, nodes="g1"),
        job(hour(5), 1, cpus=6, nodes="c[1-2]", partition="all"),
        job(hour(5), 2, cpus=16, nodes="h1"),
        job(hour(7), 4, nodes="c1", partition="cpu", suspended=((at(hour(8)), at(hour(10))),)),
    )
    sync(small, reservation(hour(2), hour(12), 16, "c1,g1"))
    assert hours(small) == (0, 160 - 2 * 2 - 3 - 2, 6 + 6 + 32 + 2)
    assert hours(small, "partition")["cpu"] == (0, 80 - 3 - 2, 2)
    assert hours(small, "gpu_type", "gpu")["a100"] == (0, 40 - 2 * 3, 9)


def test_nodes_that_no_sync_saw(small):
    del small.cluster.nodes[-1]
    sync(small, reservation(hour(0), hour(1), 24, "c1,h1"))
    assert (hours(small), hours(small, resource="gpu")) == ((0, 24, 0), (0, 0, 0))
    sync(small, reservation(hour(0), hour(1), 40, "c[1-2],g1,h1"), now="2025-02-21")
    assert hours(small) == (0, 40, 0)
    assert hours(small, "gpu_type", "gpu") == {"a100": (0, 4, 0), "h100": (0, 2, 0)}


def test_gpus_count_as_accounting_tracks_them(small):
    small.stage_events(event("2025-01-01", None, 0, {"cpu": 40, "gres/gpu": 6}, "c[1-2],g1,h1"))
    sync(small, reservation(hour(0), hour(1), 8, "g1"))
    assert hours(small, "gpu_type", "gpu") == {"untyped": (0, 4, 0)}


def test_no_more_is_planned_down_than_was_configured(small):
    small.stage_events(event("2025-01-01", None, 0, {"cpu": 30}, "c[1-2],g1,h1"))
    sync(small, reservation(FIRST, "2025-02-02", 32, "c1,g1,h1"))
    assert (hours(small), hours(small, resource="gpu")) == ((0, 24 * 30, 0), (0, 0, 0))


def test_a_day_that_was_stored_without_reservations_is_corrected(small, caplog):
    small.stage_events(CLUSTER, event(hour(2), hour(4), DOWN, C, "c1"))
    sync(small)
    assert hours(small) == (16, 0, 0)
    sync(small, reservation(hour(1), hour(5), 8, "c1"), now="2025-02-21")
    assert hours(small) == (0, 32, 0)
    assert caplog.text == ""
    sync(small, now="2025-02-22")
    assert hours(small) == (0, 32, 0)
    assert "no longer shows all the events or reservations of 1 of the days" in caplog.text


@pytest.mark.parametrize(
    "setting", [("purge_reservations", "1 hours"), ("private_data", "reservations")]
)
def test_lost_reservations_are_unknown_but_a_stored_day_keeps_them(small, setting):
    small.stage_events(CLUSTER, event(hour(20), hour(21), DOWN, C, "c2"))
    sync(small, reservation(hour(1), hour(5), 8, "c1"), now="2025-02-02 01:00")
    setattr(small.cluster, *setting)
    sync(small, now="2025-02-02 03:00")
    assert hours(small) == (8, 32, 0)
    sync(small, now="2025-02-02 04:00", force=True)
    assert hours(small) == hours(small, "partition")["cpu"] == (8, None, 0)


def test_a_notice_changes_no_reservation(small, monkeypatch):
    small.cluster.reservations = [reservation(hour(1), hour(5), 8, "c1")] * 2

    def ask():
        found = Accounting(small.config(), "lab").maintenance(at(FIRST), at(FIRST) + DAY)
        return [(each.start, each.end, *each.nodes) for each in found]

    expected = [(at(hour(1)), at(hour(5)), "c1")] * 2
    assert list(outcomes(monkeypatch, "reservation", 2, ask)) == [repr(expected)]


@pytest.mark.parametrize(
    "row",
    [
        "lab|soon|9|MAINT|cpu=8|c1",
        "lab|5|9|MAINT|cpu=x|c1",
        "lab|5|9|MAINT|cpu=8|c[1",
        "Note: lab|5|9|MAINT|cpu=8|c1",
    ],
)
def test_a_bad_row_is_an_error(row):
    with pytest.raises(SourceError, match="cannot be read"):
        parse_maintenance([row], "lab")


def test_a_week_against_sreport(any_release, database, tmp_path):
    """Each day has one case. The lab's nodes c01 to c08 have 32 CPUs, and the others 64."""
    kinds = {"gres/gpu:a100": 12, "gres/gpu:h100": 2, "gres/gpu:1g.10gb": 7}
    everything = "a[1-3],c[01-08],h1"
    with accounting_cluster(any_release, database) as cluster:
        site = Site(cluster, tmp_path)
        site.stage_events(
            event("2025-01-20", None, 0, {"cpu": 512, "gres/gpu": 21, **kinds}, everything),
            event("2025-02-02 01:00", "2025-02-02 04:00", DOWN, {"cpu": 32}, "c01"),
            event("2025-02-02 05:00", "2025-02-02 06:00", MAINTENANCE, {"cpu": 32}, "c02"),
        )
        history.stage_reservations(
            cluster,
            reservation("2025-01-31 22:00", "2025-02-01 03:30", 64, "c[01-02]"),
            reservation("2025-02-01 03:30", "2025-02-01 05:00", 32, "c01"),
            reservation("2025-02-01 20:00", "2025-02-01 21:00", 32, "c05", "MAINT,DAILY"),
            reservation("2025-02-02 02:00", "2025-02-02 08:00", 64, "c[01-02]"),
            reservation("2025-02-03 02:00", "2025-02-03 07:00", 4, "a1"),
            reservation("2025-02-04", "2025-02-05", 512, everything),
            reservation("2025-02-05 02:00", "2025-02-05 04:00", 32, "c01", "MAINT,IGNORE_JOBS"),
            reservation("2025-02-06 02:00", "2025-02-06 04:00", 32, "c01"),
            reservation("2025-02-06 03:00", "2025-02-06 05:00", 32, "c01"),
            reservation("2025-02-07 02:00", "2025-02-07 04:00", 32, "c01"),
        )
        site.stage(job("2025-02-07 02:30", 1, cpus=10, nodes="c01"))
        cluster.sql(f"UPDATE {cluster.name}_job_table SET id_resv = 10")
        site.sync("2025-02-09", since=FIRST)
        history.roll_up(cluster, at(FIRST), at("2025-02-08"))
        theirs = {}
        found = {}
        for number in range(1, 8):
            day = f"2025-02-0{number}"
            theirs[number] = sreport(cluster, at(day), at(day) + DAY)
            found[number] = ours(site, day, day)

    def both(number, tres="cpu"):
        """Our hours down, planned down and allocated, and sreport's."""
        return [tuple(n / HOUR for n in days[number][tres][1:]) for days in (found, theirs)]

    for number in (1, 2, 3):
        assert found[number] == theirs[number]
    assert both(1) == [(0, 3.5 * 64 + 1.5 * 32 + 32, 0)] * 2
    assert both(2) == [(32, 6 * 64, 0)] * 2
    assert both(3) == [(0, 5 * 4, 0)] * 2
    assert both(4) == [(0, 24 * 512, 0)] * 2
    # The differences by design: whole nodes' GPUs, IGNORE_JOBS, an overlap, and a job.
    assert both(4, "gres/gpu") == [(0, 24 * 21, 0), (0, 0, 0)]
    assert both(4, "gres/gpu:a100") == [(0, 24 * 12, 0), (0, 0, 0)]
    assert both(5) == [(0, 2 * 32, 0), (0, 0, 0)]
    assert both(6) == [(0, 3 * 32, 0), (0, 4 * 32, 0)]
    assert both(7) == [(0, 2 * 32 - 10, 10), (0, 2 * 32, 0)]


def test_the_reservations_that_a_real_controller_writes(any_release, database, tmp_path):
    with accounting_cluster(any_release, database) as cluster:

        def create(name, options):
            command = f"scontrol create reservation users=root flags=maint {options}"
            cluster.run([*shlex.split(command), f"reservationname={name}"])

        def records():
            """Each record's start and end by its nodes, from slurmdbd's own table."""
            table = f"{cluster.name}_resv_table"
            rows = cluster.sql(f"SELECT nodelist, time_start, time_end FROM {table}")
            return {nodes: (int(start), int(end)) for nodes, start, end in rows}

        def seconds(nodes):
            start, end = records()[nodes]
            return end - start

        wait_for(lambda: "cpu=512" in cluster.run("sacctmgr -nP show event format=TRES"), "events")
        create("lab|1|2|MAINT|cpu=1|c08", "starttime=now duration=10 nodes=a[1-2]")
        create("cores", "starttime=now duration=10 nodes=c01 corecnt=4")
        create("early", "starttime=now duration=10 nodes=h1")
        create("never", "starttime=now+900 duration=10 nodes=c02")
        create("all", "starttime=now+1800 duration=10 nodes=ALL")
        time.sleep(2)  # So that the first records have a length.
        cluster.run(["scontrol", "update", "reservationname=lab|1|2|MAINT|cpu=1|c08", "nodes=a1"])
        cluster.run("scontrol update nodename=a1 state=down reason=firmware")
        cluster.run("scontrol delete reservationname=early")
        cluster.run("scontrol delete reservationname=never")
        wait_for(lambda: "a1" in records() and "c02" not in records(), "the changes")
        cluster.run("scontrol update nodename=a1 state=resume")
        asked = "sacctmgr -nP show event nodes=a1 format=End"
        wait_for(lambda: cluster.run(asked).startswith("2"), "the end of the node's event")

        began = records()["a[1-2]"][0]
        site = Site(cluster, tmp_path)
        site.sync(history.stamp(began + HOUR), since=history.stamp(began)[:10])
        a100_seconds = 600 + seconds("a[1-2]")
        h1_seconds = seconds("h1")
        assert 0 < h1_seconds < 600
    found = ours(site)
    assert found["cpu"][1:3] == (0, 64 * (a100_seconds + h1_seconds) + 4 * 600 + 512 * 600)
    assert found["gres/gpu"][1:3] == (0, 4 * a100_seconds + 9 * h1_seconds + 21 * 600)
    assert found["gres/gpu:a100"][1:3] == (0, 4 * a100_seconds + 12 * 600)


def test_a_real_slurmdbd_that_hides_and_purges_reservations(any_release, database, tmp_path):
    with accounting_cluster(any_release, database) as cluster:
        with (cluster.folder / "slurmdbd.conf").open("a") as conf:
            conf.write("PrivateData=reservations\nPurgeResvAfter=2days\n")
        cluster.daemons["slurmdbd"].stop()
        cluster.daemons["slurmdbd"].start()
        accounting = Accounting(Site(cluster, tmp_path).config(), cluster.name)
        assert accounting.maintenance(at(FIRST), at(FIRST) + DAY) == []
        sacctmgr = cluster.bin_dir / "sacctmgr"
        become = f"chroot --userspec=+{USERS['user1']} "
        sacctmgr.write_text(sacctmgr.read_text().replace("chroot ", become))
        assert accounting.maintenance(at(FIRST), at(FIRST) + DAY) is None
        assert accounting.reservations_kept_for() == (2, "days")
