"""Where Slurm's own answer is short or false. docs/reference/sources.md has the table."""

import json

import pytest

from slurm_collectors.collection.cycle_mean import correct_cycle_mean
from slurm_collectors.model.controller import Scheduler
from slurm_collectors.model.snapshot import SectionStatus, Snapshot
from slurm_collectors.sources.commands.scheduler import parse_scheduler
from slurm_collectors.sources.pyslurm import records
from slurm_collectors.sources.rest import controller as rest_controller
from slurm_collectors.sources.rest import scheduler as rest_scheduler
from slurm_collectors.sources.rest.decode import envelope
from slurm_collectors.sources.scheduler_statistics import names_in
from slurm_collectors.state.cache import StateCache

from ..staging import job, settings, stage
from ..support import column, fields, replay, snapshot_of


def rest_answer(**members):
    return envelope(bytearray(json.dumps(members).encode()))


def from_sdiag(types, users, status):
    def table(counts):
        return [
            f"\tname{n:<12}({n:>8}) count:{count:<6} ave_time:100    total_time:{count * 100}"
            for n, count in enumerate(counts)
        ]

    lines = ["Server thread count:  1", "Remote Procedure Call statistics by message type"]
    lines += [*table(types), "Remote Procedure Call statistics by user", *table(users)]
    return parse_scheduler(lines, status)


def from_rest(types, users, status):
    statistics = {
        "server_thread_count": 1,
        "rpcs_by_message_type": [
            {"message_type": f"name{n}", "count": count, "total_time": count * 100}
            for n, count in enumerate(types)
        ],
        "rpcs_by_user": [
            {"user": f"name{n}", "user_id": n, "count": count, "total_time": count * 100}
            for n, count in enumerate(users)
        ],
    }
    return rest_scheduler.parse_scheduler(rest_answer(statistics=statistics), status)


def from_pyslurm(types, users, status):
    def table(counts):
        queue = dict.fromkeys(("queued", "dropped", "cycle_last", "cycle_max"), 0)
        return {
            f"name{n}": {"count": count, "time": count * 100, "user_id": n, **queue}
            for n, count in enumerate(counts)
        }

    row = {"request_time": 1, "rpcs_pending": {}}
    row.update(rpcs_by_type=table(types), rpcs_by_user=table(users))
    for _, within, name in names_in("pyslurm"):
        (row.setdefault(within, {}) if within else row)[name] = 1
    return records.parse_scheduler([json.dumps(row).encode()], status)


def others(rpcs):
    return [(rpc.calls, rpc.seconds) for rpc in rpcs if rpc.name == "_other"]


@pytest.fixture(params=[from_sdiag, from_rest, from_pyslurm])
def read(request):
    return request.param


@pytest.mark.parametrize(
    ("types", "users", "other_types", "other_users"),
    [
        ([60_000, 40_000], [10] * 200, [], [(98_000, 9.8)]),
        ([2000], [10] * 200, [], []),
        ([1990], [10] * 199, [], []),
        ([10] * 100, [1500], [(500, 0.05)], []),
        # A controller that was built with a larger table.
        ([3000], [10] * 300, [], []),
    ],
)
def test_calls_that_a_full_table_left_out_are_other(read, types, users, other_types, other_users):
    status = SectionStatus()
    found = read(types, users, status)
    assert (others(found.rpc_types), others(found.rpc_users)) == (other_types, other_users)
    assert sum(rpc.calls for rpc in found.rpc_types) == sum(rpc.calls for rpc in found.rpc_users)
    assert not status.partial


@pytest.mark.parametrize(
    ("types", "users", "users_kept"),
    [
        ([20] * 100, [10] * 200, 200),
        # The count of the one type has wrapped round.
        ([5], [10] * 200, 200),
        # Three rows are the memory that follows the table.
        ([100_000], [10] * 200 + [77_000, 3, 1], 0),
    ],
)
def test_tables_that_cannot_be_made_whole_are_flagged(read, types, users, users_kept):
    status = SectionStatus()
    found = read(types, users, status)
    assert "sdiag --reset" in status.partial
    assert len(found.rpc_users) == users_kept


def rest_shares(*users):
    """Each user has normalized shares, a factor and a level."""
    rows = [
        {
            **{"name": f"u{n}", "parent": "lab", "partition": "", "type": ["USER"], "shares": 1},
            **{"usage": 9, "usage_normalized": 0.5, "effective_usage": 0.5},
            **{"shares_normalized": shares, "fairshare": {"factor": factor, "level": level}},
        }
        for n, (shares, factor, level) in enumerate(users)
    ]
    status = SectionStatus()
    shares = rest_controller.parse_shares(rest_answer(shares={"shares": rows}), status)
    return [(share.fairshare, share.level_fs) for share in shares], bool(status.partial)


def test_classic_factors_of_zero_are_left_out_and_flagged():
    assert rest_shares((0.5, 0, 0), (0.5, 0, 0)) == ([(None, None), (None, None)], True)


def test_a_user_with_no_factor_does_not_make_the_others_zeros_true():
    assert rest_shares((0.5, 0, 0), (0.5, None, 0)) == ([(None, None), (None, None)], True)


def test_classic_factors_from_25_11_are_kept_but_have_no_level():
    assert rest_shares((0.5, 0.5, 0), (0, 0, 0)) == ([(0.5, None), (0, None)], False)


def test_fair_tree_keeps_the_zeros_of_a_user_with_no_shares_or_no_rank_yet():
    found = rest_shares((0.5, 1.0, 1.0), (0, 0.5, 0), (0.5, 0, 0))
    assert found == ([(1.0, 1.0), (0.5, 0), (0, 0)], False)


def test_a_uid_that_squeue_prints_as_negative_is_the_true_one(tmp_path):
    points = replay(stage(tmp_path, jobs=[job(uid=-1294967296, user="nobody")]), sections="jobs")
    assert column(points, "slurm_user", "user", "jobs_running") == {"3000000000": 1}


MIDNIGHT = 1_799_971_200


def mean_cycle(cache, hours, cycles, seconds, longest=3.0, version=None, bits=32):
    """Our mean, or None, when the scheduler has run for `seconds` in all."""
    figures = {
        "reset_timestamp_seconds": MIDNIGHT,
        "main_cycles_total": cycles,
        "main_cycle_mean_seconds": seconds * 10**6 % 2**bits // cycles / 1e6,
        "main_cycle_max_seconds": longest,
    }
    snapshot = snapshot_of(MIDNIGHT + int(hours * 3600), scheduler=Scheduler(figures, [], []))
    snapshot.settings.version = version
    correct_cycle_mean(snapshot, cache)
    assert not snapshot.results.of(Snapshot.scheduler).status.partial
    return figures.get("main_cycle_mean_seconds")


@pytest.mark.parametrize("bits", [32, 64])
def test_the_mean_cycle_stays_right_through_a_day_of_overflows(bits):
    cache = StateCache()
    # A cycle of half a second every two seconds overflows five times a day.
    for minutes in range(10, 1440, 10):
        found = mean_cycle(cache, minutes / 60, minutes * 30, minutes * 15, bits=bits)
        assert found == pytest.approx(0.5, abs=2e-6), minutes


@pytest.mark.parametrize(("version", "mean"), [(None, None), ("24.11.5", None), ("25.11.0", 0.1)])
def test_a_first_look_late_in_a_busy_day_has_no_mean(version, mean):
    assert mean_cycle(StateCache(), 12, 20_000, 2000, version=version) == mean


def test_a_busy_scheduler_loses_only_its_mean(tmp_path):
    sdiag = [
        f"Data since      Fri Jan 15 00:00:00 2027 ({MIDNIGHT})",
        "Server thread count:  1",
        "Main schedule statistics (microseconds):",
        "\tMax cycle:    3000000",
        "\tTotal cycles: 20000",
        "\tMean cycle:   100000",
    ]
    for version, mean in (("24.11.5", None), ("25.11.0", 0.1)):
        folder = stage(tmp_path, scheduler=sdiag, settings=settings(SLURM_VERSION=version))
        points = replay(folder, sections="scheduler")
        assert fields(points, "slurm_collector")["partial"] == 0
        assert fields(points, "slurm_scheduler")["main_cycles_total"] == 20_000
        assert fields(points, "slurm_scheduler").get("main_cycle_mean_seconds") == mean


def test_the_mean_stays_where_the_answer_rules_an_overflow_out():
    assert mean_cycle(StateCache(), 12, 20_000, 2000, longest=0.3) == 0.1
    assert mean_cycle(StateCache(), 0.5, 20_000, 1000) == 0.05


def test_a_long_gap_between_collections_loses_the_mean():
    cache = StateCache()
    assert mean_cycle(cache, 1, 1800, 900) == 0.5
    assert mean_cycle(cache, 9, 16_200, 8100) is None
