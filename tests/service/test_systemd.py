import re
import shutil
import subprocess

import pytest

from slurm_collectors.service.systemd import units

from ..lab.roots import ENVIRONMENT, TRIXIE


def files(text):
    parts = re.split(r"(?m)^# /etc/systemd/system/(\S+)\n", text)
    return dict(zip(parts[1::2], parts[2::2]))


def test_the_commands():
    found = files(units("/opt/sc/bin/slurm-collectors", '/etc/my "100%" $site.yaml'))
    config = r'--config "/etc/my \x22100%%\x22 $$site.yaml"'
    assert {name: re.findall("ExecStart=(.*)", text) for name, text in found.items()} == {
        "slurm-collectors.service": [f"/opt/sc/bin/slurm-collectors run {config}"],
        "slurm-collectors-usage.service": [f"/opt/sc/bin/slurm-collectors usage sync {config}"],
        "slurm-collectors-usage.timer": [],
    }
    assert "--config" not in units("/usr/bin/slurm-collectors", None)


@pytest.mark.lab
def test_systemd_accepts_them_and_finds_them_hardened():
    def analyze(*argv):
        command = TRIXIE.daemon_command("systemd-analyze", "--man=no", *argv)
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)

    folder = TRIXIE.new_folder("units")
    paths = {folder / name: text for name, text in files(units("/bin/true", "/a b")).items()}
    try:
        for path, text in paths.items():
            path.write_text(text)
        verified = analyze("verify", *paths)
        rated = analyze("security", "--offline=yes", "--threshold=25", *list(paths)[:2])
    finally:
        shutil.rmtree(folder)
    assert (verified.returncode, verified.stderr) == (0, "")
    assert rated.returncode == 0, rated.stdout + rated.stderr
