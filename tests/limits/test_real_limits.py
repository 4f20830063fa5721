"""Limits on real daemons. Usage is charged once a day here, so every figure stands still."""

import math

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping

from ..doctor.reports import doctor
from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import ALL_RELEASES
from ..show.screens import piped
from ..support import fields, isolated, replay, run_cli, write_config

LAYOUT = [
    node("n1", cpus=128, memory=256000),
    "PartitionName=main Nodes=n1 Default=YES",
    "PartitionName=narrow Nodes=n1",
]
SETTINGS = {
    "AccountingStorageEnforce": "safe,qos",
    "PriorityCalcPeriod": 1440,
    "PriorityDecayHalfLife": "7-0",
    "SchedulerParameters": "sched_interval=1,bf_interval=1,batch_sched_delay=0",
}
ACCOUNTING = (
    "add qos part MaxTRESPerUser=cpu=2",
    "add qos capped MaxTRESPerUser=cpu=5",
    "add qos over MaxTRESPerUser=cpu=4 Flags=OverPartQOS",
    "add qos roomy MaxJobsPerUser=3",
    "add qos dear UsageFactor=2 GrpTRESMins=cpu=48000 Flags=NoDecay",
    "add account grant GrpTRESMins=cpu=10000",
    "add account science GrpTRES=cpu=20 GrpTRESMins=cpu=60000",
    "add account optics parent=science",
    "add account fewjobs MaxJobs=1",
    "add account commons,endless",
    "add user user6 account=endless",
    "add user user1 account=grant",
    "add user user2 account=optics qos=normal,dear defaultqos=normal",
    "add user user3 account=fewjobs qos=normal,roomy defaultqos=normal",
    "add user user4,user5 account=commons qos=capped,over defaultqos=capped",
)
RUNNING = (
    ("user1", "-n10 -t 1000"),
    ("user2", "-n6 -t 600"),
    ("user2", "-n12 -t 600 --qos=dear"),
    ("user3", "-t 600"),
    # That these two start shows that Slurm lets the QOS override the stricter limit.
    ("user3", "-t 600 --qos=roomy"),
    ("user5", "-n3 -t 600 -p narrow --qos=over"),
    ("user4", "-n2 -t 600 -p narrow"),
    ("user6", "-n2"),
)
# By Reason and job name: the user, the job's options, and the row of its blocking limit.
WAITING = {
    "AssocGrpCPUMinutesLimit minutes": (
        "user1",
        "-n2 -t 30",
        "account grant GrpTRESMins cpu 10,000 0 10,000 60",
    ),
    "AssocGrpCPUMinutesLimit behind": (
        "user6",
        "-t 30",
        "account endless GrpTRESMins cpu 777 0 UNLIMITED 30",
    ),
    "AssocGrpCpuLimit cpus": ("user2", "-n3 -t 30", "account science GrpTRES cpu 20 18 3"),
    "AssocMaxJobsLimit jobs": ("user3", "-t 30", "user user3 in fewjobs MaxJobs 1 2 1"),
    "QOSMaxCpuPerUserLimit own": ("user4", "-n4 -t 30", "QOS capped MaxTRESPerUser cpu 5 2 4"),
    "QOSMaxCpuPerUserLimit part": (
        "user4",
        "-n1 -t 30 -p narrow",
        "QOS part MaxTRESPerUser cpu 2 2 1",
    ),
    "QOSMaxCpuPerUserLimit over": (
        "user5",
        "-n2 -t 30 -p narrow --qos=over",
        "QOS over MaxTRESPerUser cpu 4 3 2",
    ),
}


@pytest.fixture(scope="module", params=ALL_RELEASES)
def cluster(request, database, tmp_path_factory):
    with Cluster(ALL_RELEASES[request.param], database, LAYOUT, "limits", SETTINGS) as cluster:
        for command in ACCOUNTING:
            cluster.run(f"sacctmgr -i {command}")
        wait_for(lambda: "user5" in cluster.run("sshare -na"), "the associations")
        cluster.run("scontrol update partition=narrow qos=part")
        for user, options in RUNNING:
            cluster.start_job(user, options)
        cluster.run("sacctmgr -i modify account endless set GrpTRESMins=cpu=777")
        wait_for(lambda: "cpu=777(" in cluster.run("scontrol show assoc_mgr"), "the new limit")
        for label, (user, options, _) in WAITING.items():
            cluster.queue_job(user, f"-J {label.split()[1]} {options}")

        def queue():
            return cluster.run("squeue -h -t PD -o '%r %j'")

        wait_for(lambda: set(queue().splitlines()) == WAITING.keys(), queue, 180, 0.5)
        folder = tmp_path_factory.mktemp("limits")
        cluster.ours = ["--config", write_config(folder, **cluster.config)]
        cluster.plain = folder / "plain"
        cluster.anonymized = folder / "anonymized"
        run_cli("record", cluster.plain, *cluster.ours)
        run_cli("record", cluster.anonymized, "--anonymize", *cluster.ours)
        yield cluster


def with_decay(minutes, cpus):
    """The seconds in which `cpus` use that many minutes from none, with a half-life of 7 days."""
    mean_life = 10_080 / math.log(2)
    return -mean_life * math.log(1 - minutes / (cpus * mean_life)) * 60


def test_the_forecast(cluster):
    points = replay(cluster.plain, sections=["limits"])
    assert fields(points, "slurm_limit", account="grant") == {
        "limit": 10_000 * 60,
        "used": 0,
        "used_ratio": 0,
        "committed": 10 * 1000 * 60,
        "used_and_committed_ratio": 1,
        "exhausted_in_seconds": pytest.approx(with_decay(10_000, 10)),
    }
    science = fields(points, "slurm_limit", account="science", kind="tres_seconds")
    assert science["committed"] == (6 + 12 * 2) * 600 * 60
    assert science["exhausted_in_seconds"] == pytest.approx(with_decay(60_000, 6 + 12 * 2))
    dear = fields(points, "slurm_limit", qos="dear")
    assert dear["committed"] == 12 * 2 * 600 * 60
    assert dear["exhausted_in_seconds"] == 48_000 / (12 * 2) * 60


@pytest.mark.parametrize("cluster", ["26.05"], indirect=True)
def test_the_forecast_is_the_same_through_slurmrestd(cluster, tmp_path):
    token = tmp_path / "token"
    token.write_text(cluster.token())
    token.chmod(0o600)
    rest = {"url": cluster.rest_url(), "token_file": str(token)}
    keys = isolated(tmp_path, source="rest", rest=rest, sections=["limits"], **cluster.config)
    points = Collector(from_mapping(keys)).collect().points()
    science = fields(points, "slurm_limit", account="science", kind="tres_seconds")
    assert science["exhausted_in_seconds"] == pytest.approx(with_decay(60_000, 6 + 12 * 2))


def test_a_plain_show_names_the_account_that_can_start_nothing(cluster, tmp_path):
    assert "! account grant has 1 job held back by GrpTRESMins" in piped(*cluster.ours)
    config = write_config(tmp_path, sections=["default", "limits"], **cluster.config)
    text = " ".join(piped("--config", config))
    assert "endless has spent 0% of GrpTRESMins cpu, and a running job has no time limit" in text
    assert (
        "! account grant has spent 0% of GrpTRESMins cpu, and running jobs may use 100% more;"
        " no job that needs it can start"
    ) in text


@pytest.mark.parametrize("label", WAITING)
def test_the_limit_that_blocks_a_job(cluster, label):
    job_id = cluster.run(f"squeue -h -o %i -n {label.split()[1]}").strip()
    lines = piped(*cluster.ours, "--job", job_id)
    (heading,) = [index for index, line in enumerate(lines) if line.startswith("Blocking limit")]
    assert lines[heading + 1] == WAITING[label][2]
    assert not lines[heading + 2].startswith(("QOS", "account", "user"))


def test_an_inherited_limit_that_a_qos_overrides(cluster):
    text = " ".join(piped(*cluster.ours, "--user", "user3"))
    assert "user user3 in fewjobs MaxJobs 1 2 reached; partly overridden" in text
    assert "QOS roomy MaxJobsPerUser 3 1" in text


def test_an_anonymized_recording_has_the_figures_and_no_name(cluster):
    def figures(recording):
        points = replay(recording, sections=["limits"])
        return [point.fields for point in points if point.measurement == "slurm_limit"]

    assert len(figures(cluster.plain)) == 5
    assert figures(cluster.anonymized) == figures(cluster.plain)
    text = "".join(path.read_text() for path in cluster.anonymized.iterdir())
    for name in ("grant", "science", "optics", "fewjobs", "commons", "user1", "user4", "(3004)"):
        assert name not in text
    assert "3004={" not in text


def test_doctor_says_that_the_section_is_off(cluster, tmp_path):
    findings = doctor(tmp_path, status=0, **cluster.config)
    assert any("has group limits (5), and the section is off" in text for text in findings)
