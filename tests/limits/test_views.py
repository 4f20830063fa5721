"""Which limits bind a user, an account and a job, in Slurm's order of precedence."""

import pytest

from slurm_collectors.cli.show.limits import blocking_limit
from slurm_collectors.model.blocking_limits import named_limit
from slurm_collectors.model.controller import Settings
from slurm_collectors.model.limits import JobRequest
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands.limit_holders import parse_holders
from slurm_collectors.sources.commands.nodes import parse_partitions
from slurm_collectors.sources.commands.qos_options import parse_qos_options

from ..show.screens import piped, table
from ..staging import job, partition
from ..support import RECORDINGS, run_cli, snapshot_of
from .rows import association, member, options, qos, recording

LAB = [
    association("science", GrpTRES="cpu=500(50)", MaxJobs="9(2)"),
    association("lab", parent="science", GrpTRESMins="cpu=1000(30)", MaxJobs="2(2)"),
    association("lab", "ann", MaxJobs="2(2)", MaxWallPJ="90", MaxTRESPJ="cpu=16"),
    association("lab", "bob", GrpJobs="4(1)"),
    qos("normal"),
    qos("high", users=[member("ann", "PU", "5(2)", "cpu=8(6)")], MaxTRESPJ="cpu=32"),
]


def view(folder, *subject, rows=LAB, in_qos="normal", qos_options=None, **more):
    qos_options = qos_options or [options("normal"), options("high")]
    staged = recording(folder, rows, qos_options, [job(account="lab", qos=in_qos)], **more)
    return piped("--replay", staged, *subject)


def test_a_user_meets_own_limits_and_the_group_limits_above(tmp_path):
    lines = view(tmp_path, "--user", "ann")
    assert table(lines, "Limits") == [
        "user ann in lab MaxJobs 2 2 - reached",
        "user ann in lab MaxWall 01:30:00 - -",
        "user ann in lab MaxTRES cpu 16 - -",
        "account lab GrpTRESMins cpu 1,000 30 0",
        "account science GrpTRES cpu 500 50 -",
        "Other QOS have limits too, for jobs that use them: high.",
    ]


def test_a_qos_overrides_even_a_stricter_limit_of_the_association(tmp_path):
    text = " ".join(view(tmp_path, "--user", "ann", in_qos="high"))
    assert "QOS high MaxTRESPerUser cpu 8 6 " in text
    assert "MaxJobs 2 2 - overridden" in text
    assert "MaxTRES cpu 16 - - overridden" in text
    assert "For its jobs, QOS high overrides MaxJobs, MaxTRES cpu." in text


@pytest.mark.parametrize(
    ("flags", "row"),
    [
        ("", "QOS high MaxTRES cpu 32 - - overridden"),
        ("OverPartQOS", "QOS part MaxTRES cpu 4 - - overridden"),
    ],
)
def test_the_partitions_qos_comes_first_unless_overpartqos(tmp_path, flags, row):
    more = {"rows": [*LAB, qos("part", MaxTRESPJ="cpu=4")], "partition_qos": "part"}
    more["qos_options"] = [options("high", flags), options("part")]
    assert row in view(tmp_path, "--user", "ann", in_qos="high", **more)


def test_a_qos_that_nobody_has_used_has_its_limits_per_user(tmp_path):
    qos_options = [options("normal", tres_per_user="mem=20G"), options("high")]
    lines = view(tmp_path, "--user", "ann", qos_options=qos_options)
    assert "QOS normal MaxTRESPerUser mem 20G 0 -" in lines


def test_an_account_has_its_limits_and_the_group_limits_below(tmp_path):
    lines = view(tmp_path, "--account", "lab")
    assert "account lab MaxJobs 2 2 - for each user" in lines
    assert "account science GrpTRES cpu 500 50 -" in lines
    assert table(lines, "Limits below") == [
        "user ann in lab MaxJobs 2 2 reached",
        "user bob in lab GrpJobs 4 1",
    ]


def test_a_released_recording_says_what_it_lacks():
    text = " ".join(piped("--replay", RECORDINGS / "format-1", "--account", "arts"))
    assert "account arts GrpTRES cpu 100 0" in text
    assert "The flags and factors of QOS, such as OverPartQOS, are left out" in text


def test_an_anonymized_recording_has_the_same_limits(tmp_path):
    staged = recording(tmp_path, LAB, [options("high")], [job(account="lab", qos="high")])
    run_cli("record", tmp_path / "out", "--anonymize", "--replay", staged)
    limits = (tmp_path / "out/limits.txt").read_text()
    for name in ("ann", "bob", "lab", "science"):
        assert name not in limits
    (row,) = [line for line in limits.splitlines() if "MaxWallPJ=90" in line]
    user = row.partition("UserName=")[2].partition("(")[0]
    text = " ".join(piped("--replay", tmp_path / "out", "--user", user))
    assert "MaxTRESPerUser cpu 8 6 " in text
    assert "GrpTRES cpu 500 50 " in text


def blocked(rows, reason, tres="cpu=4,node=1", minutes=60, is_safe=True, **normal):
    """The rows of the table for a job of ann's, and the sentence below it."""
    status = SectionStatus()
    snapshot = snapshot_of(
        limit_holders=parse_holders(rows, status),
        qos_options=parse_qos_options([options("normal", **normal)], status),
        partitions=parse_partitions([partition()], status),
    )
    snapshot.settings = Settings(enforce=["limits", "safe"] if is_safe else ["limits"])
    request = JobRequest("ann", "lab", "normal", ("p",), reason, tres, minutes and minutes * 60)
    found, sentence = blocking_limit(snapshot, request)
    lines = [" ".join(cell for cell in row if cell) for row in found.rows]
    return [found.headings[0], *lines], sentence


def test_the_account_that_blocks_is_told_from_those_with_room():
    rows = [
        association("science", GrpTRES="cpu=50(47),mem=1024(1024)"),
        association("lab", parent="science", GrpTRES="cpu=10(6)"),
        association("lab", "ann", GrpTRES="cpu=20(6)"),
    ]
    lines, sentence = blocked(rows, "AssocGrpCpuLimit")
    assert lines == ["Blocking limit", "account science GrpTRES cpu 50 47 4"]
    assert "once enough of the running jobs" in sentence


def test_the_association_for_the_jobs_partition_counts():
    rows = [
        association("lab", "ann", MaxJobs="9(9)"),
        association("lab", "ann", partition="p", MaxJobs="1(1)"),
    ]
    assert blocked(rows, "AssocMaxJobsLimit")[0][1:] == ["user ann in lab (p) MaxJobs 1 1 1"]


def test_a_limit_per_user_has_this_users_use_of_the_gres_that_is_short():
    ann = member("ann", "PU", tres="gres/gpu=8(1),gres/gpu:a100=2(1)")
    bob = member("bob", "PU", tres="gres/gpu=8(8),gres/gpu:a100=2(2)")
    rows = [association("lab", "ann"), qos("normal", users=[bob, ann])]
    lines, _ = blocked(rows, "QOSMaxGRESPerUser", "cpu=1,gres/gpu=2,gres/gpu:a100=2")
    assert lines == ["Blocking limit", "QOS normal MaxTRESPerUser gres/gpu:a100 2 1 2"]


def test_limit_factor_scales_the_associations_limit():
    rows = [association("lab", GrpTRES="cpu=20(8)"), qos("normal")]
    lines, _ = blocked(rows, "AssocGrpCpuLimit", limit_factor="0.5")
    assert lines[1:] == ["account lab GrpTRES cpu 10 8 4 with LimitFactor 0.5"]


MINUTES = [association("lab", GrpTRESMins="cpu=1000(30)", GrpTRESRunMins="cpu=N(730)")]


@pytest.mark.parametrize(
    ("more", "title", "asks", "words"),
    [
        ({"minutes": 61}, "Blocking limit", " 244", "nor committed, which come to 240."),
        ({"minutes": 60}, "Limit of that Reason", " 240", "leave room"),
        ({"minutes": 251}, "Blocking limit", " 1,004", "The job alone is over"),
        ({"minutes": 61, "is_safe": False}, "Limit of that Reason", " 244", "leave room"),
        ({"minutes": None}, "Limit of that Reason", "", "no time limit"),
        ({"usage_factor": 2}, "Limit of that Reason", " 240", "leave room"),
        ({"usage_factor": 2, "flags": "UsageFactorSafe"}, "Blocking limit", " 480", "come to 240."),
    ],
)
def test_grptresmins_holds_the_whole_time_limit_against_what_is_left(more, title, asks, words):
    lines, sentence = blocked(MINUTES, "AssocGrpCPUMinutesLimit", **more)
    assert lines == [title, f"account lab GrpTRESMins cpu 1,000 30 730{asks}"]
    assert words in sentence


@pytest.mark.parametrize(
    ("reason", "named"),
    [
        ("AssocGrpMemLimit", ("GrpTRES", False, "mem")),
        ("AssocGrpBillingRunMinutes", ("GrpTRESRunMins", False, "billing")),
        ("QOSMaxWallDurationPerJobLimit", ("MaxWall", True, None)),
        ("MaxGRESPerAccount", ("MaxTRESPerAccount", True, "gres/")),
        ("QOSMinCpuNotSatisfied", ("MinTRES", True, "cpu")),
        ("MaxMemPerLimit", None),
        ("Priority", None),
    ],
)
def test_the_limit_that_a_reason_names(reason, named):
    assert named_limit(reason) == named
