"""The deb on a booted Debian with no network, and the rpm's files."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from slurm_collectors import __version__

from ..lab import booted
from ..lab.roots import BOOTED, ENVIRONMENT
from ..support import PROJECT

pytestmark = pytest.mark.lab

SLURMDBD = (
    "DbdHost=node1\nSlurmUser=slurm\nStorageType=accounting_storage/mysql\nStorageUser=slurm\n"
)


def build(kind, folder, *options):
    argv = [sys.executable, "-m", "packages", kind, "--output", folder, *options]
    subprocess.run(argv, cwd=PROJECT, check=True)
    (package,) = folder.glob(f"*.{kind}")
    return package


def test_the_debs_life(tmp_path):
    conf = {**booted.SLURM_CONF, "AccountingStorageType": "accounting_storage/slurmdbd"}
    conf |= {"AccountingStorageTRES": "gres/gpu", "PriorityType": "priority/multifactor"}
    files = {
        "lab/main": Path(__file__).with_name("lifecycle.sh").read_bytes(),
        "lab/first.deb": build("deb", tmp_path / "1", "--release", "1").read_bytes(),
        "lab/second.deb": build("deb", tmp_path / "2", "--release", "2").read_bytes(),
        "etc/slurm/slurm.conf": "".join(f"{key}={value}\n" for key, value in conf.items()),
        # Over TLS, Debian 13's libmariadb refuses slurmdbd's first query with error 5027.
        "etc/mysql/conf.d/plain.cnf": "[mysqld]\nskip-ssl\n",
        "etc/slurm/slurmdbd.conf": SLURMDBD + "PidFile=/run/slurmdbd/slurmdbd.pid\n",
    }
    steps = booted.boot(BOOTED["24.11"], files, tmp_path, "steps")
    assert steps.splitlines() == [
        "over pip 1",
        f"installed slurm-collectors, version {__version__}",
        "manual 2",
        "run 7",
        "timer success",
        "collectd 2.000000",
        "upgraded 2 active",
        "running 0",
        "left /var/lib/slurm-collectors /var/lib/slurm-collectors-named",
    ]
    before, after = ((tmp_path / f"{name}.csv").read_text() for name in ("before", "after"))
    assert before == after
    assert [row["jobs_completed"] for row in csv.DictReader(after.splitlines())] == ["1"]


def test_the_rpms_files_work_when_unpacked(tmp_path):
    package, root = build("rpm", tmp_path), tmp_path / "root"
    root.mkdir()
    archive = subprocess.check_output(["rpm2archive", "-"], input=package.read_bytes())
    subprocess.run(["tar", "-xz", "-C", root], input=archive, check=True)

    def run(*argv, program="slurm-collectors"):
        return subprocess.check_output(
            [root / "usr/bin" / program, *argv], env=ENVIRONMENT, text=True
        )

    prefix = root / "opt/slurm-collectors"
    assert "cpus_free=229i" in run("--once", "--demo", program="slurm-telegraf")
    assert "<svg" in run("usage", "review", "--demo")
    assert f'"{prefix}/share/slurm-collectors/collectd"' in run("setup", "collectd")
    assert (prefix / "share/slurm-collectors/dashboards/grafana/prometheus.json").exists()
    assert len(list(root.glob("usr/lib/systemd/system/*"))) == 6
    assert len(list(prefix.glob("lib/site-packages/msgspec/_core*.so"))) == 6
