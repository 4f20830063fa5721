"""The deb on a booted Debian with no network, and the rpm's files."""

import csv
import email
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
# It opens a device file from inside the service, as the GPU driver's library does.
DEVICE_PLUGIN = """
import os
from slurm_collectors.plugin import count_field, metric, section

@section("device", "A device file.", scope="node")
def device(context):
    try:
        os.close(os.open("/dev/lab-gpu", os.O_RDWR | os.O_NOCTTY))
    except OSError:
        return 0
    return 1

@metric("slurm_device", "A device file.", tags=("node",), sections=("device",),
        fields=(count_field("opened", "Whether it could be opened."),))
def opened(view):
    yield ("node1",), {"opened": view.snapshot.records(device)}
"""


def build(kind, folder, *options):
    argv = [sys.executable, "-m", "packages", kind, "--output", folder, *options]
    subprocess.run(argv, cwd=PROJECT, check=True)
    (package,) = folder.glob(f"*.{kind}")
    return package


def test_the_debs_life(tmp_path):
    conf = {**booted.SLURM_CONF, "AccountingStorageType": "accounting_storage/slurmdbd"}
    conf |= {"AccountingStorageTRES": "gres/gpu", "PriorityType": "priority/multifactor"}
    del conf["Prolog"]
    files = {
        "lab/device.py": DEVICE_PLUGIN,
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
        "manual 3",
        "run 7",
        "timer success",
        "collectd 2.000000",
        "upgraded 2 active",
        "printed sees owner user1 and device 1",
        "tighter sees owner _unknown and device 0",
        "running 0",
        "left /var/lib/slurm-collectors /var/lib/slurm-collectors-named",
    ]
    before, after = ((tmp_path / f"{name}.csv").read_text() for name in ("before", "after"))
    assert before == after
    assert [row["jobs_completed"] for row in csv.DictReader(after.splitlines())] == ["1"]


@pytest.fixture(scope="module")
def rpm(tmp_path_factory):
    return build("rpm", tmp_path_factory.mktemp("rpm"))


@pytest.fixture(scope="module")
def root(rpm, tmp_path_factory):
    """The rpm's files."""
    folder = tmp_path_factory.mktemp("root")
    archive = subprocess.check_output(["rpm2archive", "-"], input=rpm.read_bytes())
    subprocess.run(["tar", "-xz", "-C", folder], input=archive, check=True)
    return folder


def rpm_check(rpm, folder, provides):
    """Has rpm resolve the dependencies on a system that has only these packages, and the tools."""
    files = "/bin/sh /usr/bin/find /usr/sbin/useradd /usr/sbin/groupadd"
    spec = folder / "system.spec"
    spec.write_text(
        "Name: system\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\nBuildArch: noarch\n"
        f"Provides: {provides} {files}\n%description\n%files\n"
    )
    subprocess.run(["rpmbuild", "--quiet", "-bb", f"--define=_topdir {folder}", spec], check=True)
    (system,) = folder.glob("RPMS/noarch/*.rpm")
    argv = ["rpm", "--root", folder / "system", "--install", "--test", system, rpm]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.parametrize(
    "provides",
    [
        pytest.param("shadow python3 = 3.6.15 python311", id="SLES 15"),
        pytest.param("shadow-utils python3 = 3.6.8 python3.11", id="Enterprise Linux 8"),
        pytest.param("shadow-utils python3 = 3.9.18", id="Enterprise Linux 9"),
    ],
)
def test_the_rpms_dependencies_are_met_by_each_systems_names(rpm, tmp_path, provides):
    done = rpm_check(rpm, tmp_path, provides)
    assert done.returncode == 0, done.stderr


def test_the_rpm_refuses_a_system_whose_python_is_too_old(rpm, tmp_path):
    done = rpm_check(rpm, tmp_path, "shadow python3 = 3.6.15")
    assert done.returncode != 0
    assert "python311" in done.stderr


def test_the_licences_cover_all_that_is_bundled(rpm, root):
    field = subprocess.check_output(["rpm", "-qp", "--qf", "%{LICENSE}", rpm], text=True)
    assert set(field.split(" AND ")) >= {
        "GPL-2.0-or-later",  # ours
        "LGPL-3.0-or-later",  # pygal
        "MPL-2.0",  # certifi
        "MIT",  # rich
        "BSD-3-Clause",  # click
        "BSD-2-Clause",  # Pygments
        "PSF-2.0",  # typing-extensions
        "Apache-2.0",  # importlib-metadata
    }
    # The deb is made of the same tree.
    text = (root / "usr/share/doc/slurm-collectors/copyright").read_text()
    assert text == (root / "usr/share/licenses/slurm-collectors/copyright").read_text()
    _header, _ours, *others = map(email.message_from_string, text.split("\n\n"))
    covered = {path.removesuffix("/*") for each in others for path in each["Files"].split()}
    site = root / "opt/slurm-collectors/lib/site-packages"
    bundled = {str(path.relative_to(root)) for path in site.iterdir()}
    ours = ("slurm_collectors", "__pycache__")
    assert {path for path in bundled - covered if not Path(path).name.startswith(ours)} == set()
    assert {each["License"].splitlines()[0] for each in others} <= set(field.split(" AND "))
    assert "NVIDIA Corporation.  All rights reserved." in text


def test_the_rpms_files_work_when_unpacked(root):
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
