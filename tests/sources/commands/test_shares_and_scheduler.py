import re

from ...staging import stage
from ...support import RECORDINGS, column, fields, replay, select


def shares_of(folder, *rows):
    return replay(stage(folder, shares=rows), sections=["fairshare"])


def test_parent_shares_follow_a_chain(tmp_path):
    points = shares_of(
        tmp_path,
        "root||||0.000000|9||1.000000||",
        " top|||70|0.7|9|1.0|1.0||0.7",
        "  middle|||parent|0.7|9|1.0|1.0||",
        "   low|||parent|0.7|9|1.0|1.0||",
        "    low|ann||parent|0.7|9|1.0|1.0|0.250000|",
        " next|||30|0.3|0|0.0|0.0||inf",
        "  next|ann||2|1.0|0|0.0|0.0|1.000000|inf",
    )
    assert column(points, "slurm_fairshare", "account", "raw_shares") == {"low": 70, "next": 2}
    parents = {
        p.tags["account"]: p.tags["parent"] for p in select(points, "slurm_account_fairshare")
    }
    assert parents == {"root": "", "top": "root", "middle": "top", "low": "middle", "next": "root"}
    assert fields(points, "slurm_account_fairshare", account="next") == {
        "raw_shares": 30,
        "norm_shares": 0.3,
        "raw_usage": 0,
        "norm_usage": 0,
        "effective_usage": 0,
        "cluster_share_ratio": 0.3,
        "share_used_ratio": 0,
    }


def test_a_bad_account_row_gives_its_children_no_wrong_parent(tmp_path):
    rows = "root||||0|9||1||", " a|||1|1|0|0|0||", " b|||1|oops|0|0|0||", "  c|||1|1|0|0|0||"
    points = shares_of(tmp_path, *rows)
    assert select(points, "slurm_account_fairshare", account="c")[0].tags["parent"] == "b"
    assert fields(points, "slurm_collector")["rows_rejected"] == 1


SDIAG = """\
sdiag output at Fri Jan 15 08:00:00 2027 (1800000000)
Data since      Fri Jan 15 00:00:00 2027 (1799971200)
Server thread count:  3
DBD Agent queue size: 41

Jobs submitted: 65

Main schedule statistics (microseconds):
\tLast cycle:   2500
\tTotal cycles: 12
\tMean cycle:   1500
\tCycles per minute: 30

Main scheduler exit:
\tEnd of job queue:11

Backfilling stats (WARNING: data obtained in the middle of backfilling execution.)
\tTotal cycles: 0
\tLast cycle when: N/A
\tLast cycle: 0

Backfill exit
\tEnd of job queue: 4

Remote Procedure Call statistics by message type
\tREQUEST_JOB_INFO                        ( 2003) count:4      ave_time:500    total_time:2000 \
        queued:1      cycle_last:2      cycle_max:3      dropped:5

Remote Procedure Call statistics by user
\ta_name_longer_than_sixteen(    1001) count:2      ave_time:250000 total_time:500000
\tnobody          (    7001) count:1      ave_time:10     total_time:10

Pending RPC statistics
\tREQUEST_TERMINATE_JOB                   ( 6011) count:7

Pending RPCs
\t 1: REQUEST_TERMINATE_JOB                n[1-7]"""


def test_sdiag(tmp_path):
    points = replay(stage(tmp_path, scheduler=[SDIAG]), sections=["scheduler"])
    assert fields(points, "slurm_scheduler") == {
        "reset_timestamp_seconds": 1799971200,
        "server_threads": 3,
        "dbd_agent_queue_size": 41,
        "jobs_submitted_total": 65,
        "main_cycle_last_seconds": 0.0025,
        "main_cycles_total": 12,
        "main_cycle_mean_seconds": 0.0015,
        "main_cycle_rate": 0.5,
        "main_exit_end_of_queue_total": 11,
        "backfill_active": 1,
        "backfill_cycles_total": 0,
        "backfill_cycle_last_seconds": 0,
        "backfill_exit_end_of_queue_total": 4,
    }
    assert fields(points, "slurm_rpc", type="REQUEST_JOB_INFO") == {
        "calls_total": 4,
        "time_seconds_total": 0.002,
        "time_mean_seconds": 0.0005,
        "pending": 0,
        "queued": 1,
        "cycle_last": 2,
        "cycle_max": 3,
        "dropped_total": 5,
    }
    assert fields(points, "slurm_rpc", type="REQUEST_TERMINATE_JOB")["pending"] == 7
    times = column(points, "slurm_rpc_user", "user", "time_seconds_total")
    assert times == {"a_name_longer_than_sixteen": 0.5, "7001": 0.00001}
    assert fields(points, "slurm_collector")["partial"] == 0


def test_every_figure_of_a_real_sdiag_becomes_a_declared_field(any_release):
    text = (RECORDINGS / any_release / "scheduler.txt").read_text().partition("Remote Procedure")[0]
    figures = [line for line in text.splitlines() if re.search(r"\d(\)| microseconds)?$", line)]
    (point,) = select(replay(any_release, sections=["scheduler"]), "slurm_scheduler")
    # The time of the output is left out, and `backfill_active` comes from a heading.
    assert len(point.fields) == len(figures)
    assert (point.fields["jobs_pending"], point.fields["jobs_running"]) == (57, 8)
    for name, value in point.fields.items():
        assert type(value) is point.declaration.fields[name].type, name
