"""Shares, licences and reservations, in the cases that the reference cluster lacks."""

import pytest

from ..staging import NOW, settings, stage
from ..support import RECORDINGS, column, fields, replay


@pytest.mark.parametrize(("flags", "level_fs"), [("", 1.25), ("NO_FAIR_TREE", None)])
def test_only_fair_tree_has_level_fs(tmp_path, flags, level_fs):
    points = replay(stage(tmp_path, settings=settings(PriorityFlags=flags)), sections="fairshare")
    share = fields(points, "slurm_fairshare", user="user1")
    assert (share["fairshare"], share.get("level_fs")) == (0.333333, level_fs)


def test_parent_shares_come_from_the_nearest_ancestor_with_a_number(tmp_path):
    tree = [("root", "", ""), (" a", "", 60), ("  b", "", "parent"), ("   c", "", "parent")]
    rows = [f"{a}|{user}||{n}|0|0|0|0||" for a, user, n in [*tree, ("    c", "ann", "parent")]]
    points = replay(stage(tmp_path, shares=rows), sections="fairshare")
    accounts = column(points, "slurm_account_fairshare", "account", "raw_shares")
    assert accounts == {"a": 60, "b": 60, "c": 60}
    assert fields(points, "slurm_fairshare")["raw_shares"] == 60


@pytest.mark.parametrize(("reserved", "total"), [((1, 2, 4), 7), ((0, 0, 5), 5)])
def test_the_rows_of_a_hierarchical_resource_are_summed(tmp_path, reserved, total):
    rows = [
        f"LicenseName=power Total={10 * n} Used={3 * n} Free={7 * n} Reserved={kept} Remote=no"
        for n, kept in enumerate(reserved, 1)
    ]
    points = replay(stage(tmp_path, licenses=rows), sections="licenses")
    expected = {"configured": 60, "used": 18, "free": 42, "reserved": total}
    assert expected.items() <= fields(points, "slurm_license").items()


@pytest.mark.parametrize(
    ("start", "end", "active"),
    [(NOW + 1, NOW + 9, 0), (NOW, NOW + 1, 1), (NOW - 9, NOW, 0), (NOW - 9, "None", 1)],
)
def test_a_reservation_is_active_from_its_start_until_its_end(tmp_path, start, end, active):
    rest = (RECORDINGS / "26.05/reservations.txt").read_text().strip().partition(" Duration=")[2]
    row = f"ReservationName=r StartTime={start} EndTime={end} Duration={rest}"
    points = replay(stage(tmp_path, reservations=[row]), sections="reservations")
    assert fields(points, "slurm_reservation")["active"] == active
