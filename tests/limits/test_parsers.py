"""The parsers of limits on random and damaged answers, and what an anonymized answer keeps."""

import random

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands.anonymize_limits import limit_rows
from slurm_collectors.sources.commands.limit_holders import parse_holders
from slurm_collectors.sources.commands.limits import parse_limits
from slurm_collectors.sources.commands.qos_options import parse_qos_options
from slurm_collectors.sources.stand_ins import StandIns

from .rows import association, member, options, qos

TRES = ("cpu", "mem", "node", "gres/gpu", "gres/gpu:1g.10gb", "license/x@db", "bb/datawarp")
# scontrol's name, sacctmgr's, the seconds in its unit, and whether it shows a use.
ON_TRES = (
    ("GrpTRES", "GrpTRES", 1, True),
    ("GrpTRESMins", "GrpTRESMins", 60, True),
    ("GrpTRESRunMins", "GrpTRESRunMins", 60, True),
    ("MaxTRESPJ", "MaxTRES", 1, False),
    ("MaxTRESPN", "MaxTRESPerNode", 1, False),
    ("MaxTRESMinsPJ", "MaxTRESMins", 60, False),
)
ON_JOBS = (
    ("GrpJobs", "GrpJobs", 1, True),
    ("GrpWall", "GrpWall", 60, True),
    ("MaxJobs", "MaxJobs", 1, True),
    ("MaxSubmitJobs", "MaxSubmitJobs", 1, True),
    ("MaxWallPJ", "MaxWall", 60, False),
)
COMMENTS = ("(null)", "secret MaxJobs=7(7)", "secret GrpTRES=cpu=1(1) ParentAccount=x(1) Lft=2")


def random_name(rng):
    return "secret" + "".join(rng.choices("az09._- é(", k=rng.randrange(5))) + "z"


def random_association(rng):
    """A row, its account and user, and its limits as {(name, TRES): (limit, used)}."""
    cells, expected = {}, {}
    for key, name, seconds, has_use in rng.sample(ON_TRES + ON_JOBS, rng.randrange(6)):
        items = []
        for tres in rng.sample(TRES, rng.randint(1, 3)) if "TRES" in key else [""]:
            limit, used = (rng.randrange(10 ** rng.randrange(1, 8)) for _ in range(2))
            scale = seconds * (2**20 if tres in ("mem", "bb/datawarp") else 1)
            expected[name, tres] = (limit * scale, used * scale if has_use else None)
            cell = f"{limit}({used})" if has_use else str(limit)
            items.append(f"{tres}={cell}" if tres else cell)
        cells[key] = ",".join(items)
    account, user = random_name(rng), rng.choice(["", random_name(rng)])
    return (
        association(account, user, comment=rng.choice(COMMENTS), **cells),
        account,
        user,
        expected,
    )


def figures(rules):
    return {(rule.name, rule.tres): (rule.limit, rule.used) for rule in rules}


def test_every_limit_that_is_printed_is_read():
    rng = random.Random(1)
    for _ in range(500):
        row, account, user, expected = random_association(rng)
        (holder,) = parse_holders([row], SectionStatus())
        assert (holder.account, holder.user, figures(holder.rules)) == (account, user, expected)
        assert holder.parent == ("" if user else "root")
        of_groups = [pair for (name, _), pair in expected.items() if name.startswith("Grp")]
        limits = parse_limits([row], SectionStatus())
        assert sorted((limit.limit, limit.used) for limit in limits) == sorted(of_groups)


def test_an_anonymized_row_has_the_figures_and_no_name():
    rng = random.Random(2)
    for _ in range(300):
        row, _, _, expected = random_association(rng)
        (rewritten,) = limit_rows([row], StandIns())
        assert "secret" not in rewritten
        assert "@db" not in rewritten
        (holder,) = parse_holders([rewritten.replace("@server-1", "@db")], SectionStatus())
        assert figures(holder.rules) == expected


BUSY_QOS = qos(
    "high",
    [member("secret lab", "PA", "3(1)", "cpu=N(4)"), member("secret2", "PA", "3(2)")],
    [member("ann", "PU", tres="cpu=8(4),mem=2048(1024)")],
    GrpTRES="cpu=N(4)",
    GrpTRESMins="cpu=100(1)",
)


@pytest.mark.parametrize("user", ["ann(1000)", "1000"])
def test_a_qos_has_the_use_of_each_user_and_account(user):
    (holder,) = parse_holders([BUSY_QOS.replace("ann(1000)", user)], SectionStatus())
    assert figures(holder.by_account["secret lab"]) == {("MaxJobsPerAccount", ""): (3, 1)}
    assert figures(holder.by_account["secret2"]) == {("MaxJobsPerAccount", ""): (3, 2)}
    assert figures(holder.by_user["1000"]) == {
        ("MaxTRESPerUser", "cpu"): (8, 4),
        ("MaxTRESPerUser", "mem"): (2**31, 2**30),
    }


def test_a_damaged_row_is_read_or_rejected_and_leaks_no_name():
    rng = random.Random(3)
    for _ in range(2000):
        row = rng.choice([BUSY_QOS, random_association(rng)[0]])
        start = rng.randrange(len("ClusterName="), len(row))
        end = start + rng.choice([0, 1, 5, 50, len(row)])
        row = row[:start] + rng.choice(["", " ", "(", ")", "=", "{", "}", ",", "."]) + row[end:]
        status = SectionStatus()
        holders = parse_holders([row], status)
        assert len(holders) + status.rejected == 1, row
        (rewritten,) = limit_rows([row], StandIns())
        # A cut may join a name to a figure. Short of that, none survives.
        if end - start <= 1:
            assert "secret" not in rewritten, row


def test_the_options_of_a_qos_with_and_without_limit_factor():
    row = options("high", "OverPartQOS,NoDecay", 2.5, "1.500000", "cpu=64,mem=20G")
    for line, limit_factor in ((row, 1.5), (row.rpartition("|")[0], None)):
        (high,) = parse_qos_options(["a wrapper's notice", line], SectionStatus()).values()
        assert (high.usage_factor, high.limit_factor) == (2.5, limit_factor)
        assert high.flags == ["overpartqos", "nodecay"]
        assert high.member_limits == {"MaxTRESPerUser": {"cpu": 64, "mem": 20 * 2**30}}


@pytest.mark.parametrize(
    ("lines", "message"),
    [([], "lists no QOS"), ([options("high", tres_per_user="cpu=many")], "cannot be read")],
)
def test_unreadable_options_are_an_error(lines, message):
    with pytest.raises(SourceError, match=message):
        parse_qos_options(lines, SectionStatus())
