import os
import pwd

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.io import LiveIO

from .staging import fake_commands, settings, stage
from .support import RECORDINGS, column, fields, isolated, replay, run_cli, write_config


def partial_for(uid, folder, slurm_conf=None, **scripts):
    answers = LiveIO()
    answers.uid = uid
    if slurm_conf:
        (folder / "no-slurm.conf").write_text(f"ClusterName=c\n{slurm_conf}\nPartitionName=p\n")
    keys = isolated(folder, sections="jobs,fairshare,scheduler", **fake_commands(folder, **scripts))
    points = Collector(from_mapping(keys), answers).collect().points()
    return {
        name
        for name, flag in column(points, "slurm_collector", "section", "partial").items()
        if flag
    }


@pytest.mark.parametrize(
    ("slurm_conf", "partial"),
    [
        ("PrivateData=jobs", {"jobs"}),
        ("SlurmUser=root privatedata=Usage,job # and more", {"jobs", "fairshare"}),
        ("PrivateData=\\\njobs", {"jobs"}),
        ("#PrivateData=jobs", set()),
        ("PrivateData=jobs SlurmUser=daemon", set()),
    ],
)
def test_private_data_as_slurm_conf_may_spell_it(tmp_path, slurm_conf, partial):
    slurm_conf += "\nAccountingStorageType=accounting_storage/slurmdbd"
    slurm_conf += "\nPriorityType=priority/multifactor SelectTypeParameters=CR_Core"
    assert partial_for(pwd.getpwnam("daemon").pw_uid, tmp_path, slurm_conf) == partial


@pytest.mark.parametrize(("uid", "partial"), [(0, set()), (1000, {"jobs", "fairshare"})])
def test_unknown_settings_leave_an_ordinary_users_answers_in_doubt(tmp_path, uid, partial):
    assert partial_for(uid, tmp_path, scontrol="exit 1") == partial


def test_priority_basic_has_no_fair_share(tmp_path):
    recording = stage(tmp_path, settings=settings(PriorityType="priority/basic"))
    assert [point.fields for point in replay(recording, sections="fairshare")] == [
        {"unsupported": 1}
    ]


@pytest.mark.parametrize("given", ["PriorityType=priority/multifactor", "SelectTypeParameters=x"])
def test_the_controller_is_asked_for_a_default_that_differs_by_release(tmp_path, given):
    (tmp_path / "no-slurm.conf").write_text(f"ClusterName=c\n{given}\nPartitionName=p\n")
    keys = isolated(tmp_path, sections="scheduler", **fake_commands(tmp_path))
    assert Collector(from_mapping(keys), LiveIO()).collect().snapshot.settings.version == "26.05.5"


@pytest.mark.slow
def test_a_slurm_conf_that_hangs_does_not_break_the_deadline(tmp_path):
    os.mkfifo(tmp_path / "stuck.conf")
    (tmp_path / "no-slurm.conf").write_text("Include stuck.conf\n")
    config = write_config(tmp_path, timeout=1, **fake_commands(tmp_path))
    assert " up=0i" in run_cli("collect", "--config", config, status=1, timeout=60).stdout


def test_a_reservations_comment_may_have_several_lines(tmp_path):
    row = (RECORDINGS / "26.05/reservations.txt").read_text().strip()
    points = replay(
        stage(tmp_path, reservations=[f"{row} Comment=one", "two"]), sections="reservations"
    )
    assert (
        fields(points, "slurm_reservation")["cpus"],
        fields(points, "slurm_collector")["partial"],
    ) == (32, 0)
