"""One subject fits one screen on a cluster of 5,000 users and 100,000 jobs."""

import random

import pytest

from ..staging import NOW, node, stage
from .screens import on_terminal, queued, table, waiting

pytestmark = pytest.mark.slow

SCREEN_LINES = 60
REASONS = [
    "Priority",
    "Resources",
    "Dependency",
    "JobHeldUser",
    "BeginTime",
    "AssocMaxJobsLimit",
    "QOSMaxGRESPerUser",
    "AssocGrpCPUMinutesLimit",
]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """250 accounts have 20 users each. user0 is in 12 of them, with jobs in each."""
    shares = ["root||||0|5011000||1||"]
    jobs = []
    for account in range(250):
        members = [20 * account + n for n in range(20)]
        if 0 < account < 12:
            members.append(0)
        shares.append(f" lab{account}|||1|0.004|{1000 * len(members)}|0.004|0.004||1")
        for user in members:
            shares.append(f"  lab{account}|user{user}||1|0.05|1000|0.0002|0.05|0.5|1")
            owner = {"user": f"user{user}", "account": f"lab{account}"}
            first_id = 1_000_000 + len(jobs)
            chance = random.Random(first_id)
            jobs.append(queued(first_id, tres=f"cpu={chance.randint(1, 64)},mem=8G", **owner))
            jobs.append(waiting(f"{first_id + 1}_[1-19]", chance.choice(REASONS), **owner))
    nodes = [node(f"c{n}") for n in range(2000)]
    nodes += [node(f"d{n}", "DOWN", tail=f" Reason=dimm {n} [root@{NOW}]") for n in range(50)]
    return stage(tmp_path_factory.mktemp("large"), jobs=jobs, shares=shares, nodes=nodes)


@pytest.mark.parametrize(
    ("option", "name", "title", "column", "total"),
    [
        ("--user", "user0", "Running in", -5, 12),
        ("--account", "root", "Users", -1, 5011 * 19),
        ("--partition", "p", "Users", -1, 5011 * 19),
    ],
)
def test_a_view_fits_and_its_rows_add_up(recording, option, name, title, column, total):
    lines = on_terminal(80, "--replay", recording, option, name)
    assert len(lines) <= SCREEN_LINES, "\n".join(lines)
    assert max(map(len, lines)) <= 80
    *rows, others = [row.replace(",", "").split() for row in table(lines, title)]
    assert others[1] == "others)"
    # The row of the others has no job ids.
    in_others = int(others[max(column, -4)])
    assert sum(int(row[column]) for row in rows) + in_others == total
