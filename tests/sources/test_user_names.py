"""One person is one `user`, whatever the capitals."""

import grp
import pwd
from types import SimpleNamespace

from slurm_collectors.config import from_mapping
from slurm_collectors.directory import unix_groups
from slurm_collectors.metrics.view import View
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands.jobs import parse_jobs
from slurm_collectors.state.cache import StateCache

from ..staging import job, stage
from ..support import column, replay, run_cli, select, snapshot_of

SHARES = ["root||||0|9||1||", " lab|||1|1|9|1|1||1", "  lab|annlee||1|1|9|1|1|0.250000|1"]


def test_two_spellings_are_one_series_that_joins_with_fair_share(tmp_path):
    jobs = [job(user="AnnLee"), job(user="ANNLEE", uid=1001, tres="cpu=2")]
    folder = stage(tmp_path, jobs=jobs, shares=SHARES)
    points = replay(folder, sections=["jobs", "fairshare"])
    assert column(points, "slurm_user", "user", "cpus_running") == {"annlee": 3}
    assert column(points, "slurm_fairshare", "user", "fairshare") == {"annlee": 0.25}
    shown = run_cli("show", "--replay", folder, "--only", "jobs,fairshare").stdout
    (row,) = [line for line in shown.splitlines() if line.startswith("annlee")]
    assert row.split()[-1] == "0.25"


def test_associations_that_differ_only_in_case_stay_apart(tmp_path):
    shares = [*SHARES, "  lab|AnnLee||1|1|9|1|1|0.500000|1", "  lab|Bob||1|1|9|1|1|0.750000|1"]
    points = replay(stage(tmp_path, shares=shares), sections=["fairshare"])
    users = [point.tags["user"] for point in select(points, "slurm_fairshare")]
    assert users == ["annlee", "AnnLee", "bob"]


def test_directories_are_asked_with_the_logins_own_spelling(monkeypatch):
    passwd = {"AnnLee": SimpleNamespace(pw_gid=7), "Bob": SimpleNamespace(pw_gid=8)}
    monkeypatch.setattr(pwd, "getpwnam", passwd.__getitem__)
    monkeypatch.setattr(grp, "getgrnam", lambda _: SimpleNamespace(gr_gid=7, gr_mem=["bob"]))
    jobs = parse_jobs([job(user="AnnLee"), job(user="Bob"), job(user="cy")], SectionStatus())
    config = from_mapping({"groups": ["lab"]})
    context = SimpleNamespace(
        config=config, cache=StateCache(), status=SectionStatus(), snapshot=snapshot_of(jobs=jobs)
    )
    snapshot = snapshot_of(jobs=jobs, groups=unix_groups.read(context), ldap={"AnnLee": "physics"})
    view = View(snapshot, config)
    assert [group.user for group in view.jobs_by_group["lab"]] == ["AnnLee", "Bob"]
    assert [group.user for group in view.jobs_by_ldap["physics"]] == ["AnnLee"]
