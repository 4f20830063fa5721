import json
import os
import shutil
import subprocess
import sys

import pytest

from slurm_collectors import formats

from ..staging import fake_commands, job, node, stage
from ..support import PROJECT, column, fields, replay, run_cli, write_config

EXAMPLES = PROJECT / "examples"


def test_the_site_metric_sorts_running_jobs_by_size(tmp_path):
    rows = [job(tres=f"cpu={n}") for n in (1, 1, 2, 16, 17)] + [job("PENDING", "cpu=64")]
    points = replay(stage(tmp_path, jobs=rows), plugins=[str(EXAMPLES / "site_metric.py")])
    sizes = [fields(points, "slurm_job_size", size=size) for size in ("serial", "small", "large")]
    assert [(each["jobs"], each["cpus"]) for each in sizes] == [(2, 2), (2, 18), (1, 17)]
    assert fields(points, "slurm_collector", section="site_metric")["up"] == 1


def test_the_site_section_runs_on_a_host_outside_run_on_with_no_slurm(tmp_path):
    keys = {"cluster": "c", "run_on": "elsewhere", "node_name": "n7"}
    config = write_config(tmp_path, plugins=[str(EXAMPLES / "scratch.py")], **keys)
    scratch, health = json.loads(run_cli("collect", "--config", config, "--format", "json").stdout)
    disk = os.statvfs("/tmp")
    assert scratch["tags"] == {"cluster": "c", "node": "n7"}
    assert scratch["fields"]["size_bytes"] == disk.f_blocks * disk.f_frsize
    assert health["tags"] == {"cluster": "c", "section": "scratch", "node": "n7"}
    assert (health["fields"]["up"], health["fields"]["rows"]) == (1, 1)


def test_doctor_knows_that_the_site_section_runs_outside_run_on(tmp_path):
    keys = {"cluster": "c", "run_on": "elsewhere", "sections": ["scratch"], "local_jobs": {}}
    config = write_config(tmp_path, plugins=[str(EXAMPLES / "scratch.py")], **keys)
    report = " ".join(run_cli("doctor", "--config", config).stdout.split())
    assert "so this host collects only scratch" in report and "warning" not in report


def test_priorities_are_those_of_a_real_sprio(reference, tmp_path):
    def by_sprio():
        highest = {}
        for line in reference.run("sprio --noheader -o '%.30u %.20Y'").splitlines():
            user, priority = line.split()
            highest[user] = max(int(priority), highest.get(user, 0))
        return highest

    keys = {"plugins": [str(EXAMPLES / "priorities.py")], "sections": ["priorities"]}
    # The lab has a wrapper for each command that the core runs, and sprio is none of them.
    bin_dir = shutil.copytree(reference.bin_dir, tmp_path / "bin")
    (bin_dir / "sprio").write_text((bin_dir / "squeue").read_text().replace("squeue", "sprio"))
    (bin_dir / "sprio").chmod(0o755)
    cli = {**reference.config["cli"], "bin_dir": str(bin_dir)}
    config = write_config(tmp_path, **keys, cli=cli)
    before = by_sprio()
    run_cli("record", tmp_path / "recording", "--config", config)
    after = by_sprio()
    highest = column(
        replay(tmp_path / "recording", **keys), "slurm_user_priority", "user", "highest"
    )
    assert highest and highest.keys() == before.keys()
    # slurmctld computes the priorities anew now and then.
    assert all(highest[user] in (before[user], after[user]) for user in highest)


@pytest.mark.parametrize("name", formats.NAMES)
@pytest.mark.slow
def test_a_plugins_metric_reaches_every_format(tmp_path, name):
    config = write_config(tmp_path, plugins=[str(EXAMPLES / "site_metric.py")])
    recording = stage(tmp_path, jobs=[job(tres="cpu=4711")])
    text = run_cli("collect", "--config", config, "--replay", recording, "--format", name).stdout
    assert [x for x in text.splitlines() if "job_size" in x and "large" in x and "4711" in x]


def check(config, *options):
    argv = [sys.executable, EXAMPLES / "check_slurm_nodes.py", "--config", config, *options]
    done = subprocess.run(argv, capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize(
    ("options", "status", "word"),
    [(["-w3"], 0, "OK"), (["-w2"], 1, "WARNING"), (["-c2"], 2, "CRITICAL")],
)
@pytest.mark.slow
def test_the_check_counts_nodes_out_of_service(tmp_path, options, status, word):
    rows = [node("n1"), node("n2", "DOWN+NOT_RESPONDING"), node("n3", "IDLE+DRAIN")]
    recording = stage(tmp_path, nodes=rows)
    commands = fake_commands(tmp_path)
    script = tmp_path / "bin/scontrol"
    script.write_text(script.read_text().replace("\ncase", f"\nANSWERS='{recording}'\ncase"))
    expected = f"SLURM NODES {word}: 2 of 3 nodes are out of service | out=2\n"
    assert check(write_config(tmp_path, **commands), *options) == (status, expected)


def test_the_check_is_unknown_in_an_outage(tmp_path):
    commands = fake_commands(tmp_path, scontrol="echo 'no controller' >&2; exit 1")
    status, text = check(write_config(tmp_path, **commands))
    assert status == 3
    assert text.startswith("SLURM NODES UNKNOWN") and "no controller" in text
