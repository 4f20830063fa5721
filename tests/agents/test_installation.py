"""The package outside the checkout: from a built wheel, and from a git URL."""

import shutil
import subprocess
import sys

import pytest

from ..lab.agent import replace_once
from ..support import PROJECT, write_config
from .agents import ALL, PLUGINS, each, side_by_side

pytestmark = pytest.mark.slow


def _run(*argv, cwd="/"):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def _wheel(source):
    # This builds it from the source archive, and so checks that too.
    _run(sys.executable, "-m", "build", cwd=source)
    return next((source / "dist").glob("*.whl"))


def _git_url(source):
    who = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for argv in (["init"], ["add", "."], [*who, "commit", "-m", "Test"]):
        _run("git", *argv, cwd=source)
    return f"git+file://{source}"


@pytest.fixture(scope="module", params=[_wheel, _git_url], ids=["wheel", "git"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "dist", "tests")
    source = shutil.copytree(PROJECT, folder / "source", ignore=unwanted)
    prefix = folder / "with a space"
    _run(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    _run(*pip, "install", "--no-compile", request.param(source))
    shutil.rmtree(source)
    return prefix


@pytest.fixture(scope="module")
def agents(prefix):
    config = write_config(prefix.parent, include=["slurm_cluster"])

    def make(kind):
        def edit(block):
            assert str(PROJECT) not in block
            return replace_once(r"^ *[Cc]ommand .*", "", block) if kind in PLUGINS else block

        return kind(config, 2, ["--demo"], bin_dir=prefix / "bin", edit=edit)

    with side_by_side(ALL, make) as agents:
        yield agents


def test_the_demo_works(prefix):
    assert "512" in _run(prefix / "bin/slurm-collectors", "show", "--demo")


def test_every_file_of_the_adapters_is_installed(prefix):
    share = prefix / "share/slurm-collectors"
    for agent in ("collectd", "diamond", "telegraf"):
        expected = {path.name for path in (PROJECT / agent).glob("*.*") if path.suffix != ".pyc"}
        assert {path.name for path in (share / agent).glob("*.*")} == expected
    assert len(list(share.glob("dashboards/grafana/*.json"))) == 6
    assert (share / "dashboards/prometheus-alerts.yml").exists()
    script = share / "telegraf/slurm_telegraf.py"
    assert "cpus_free=229i" in _run(prefix / "bin/python", script, "--once", "--demo")


@each(ALL)
def test_each_adapter_works_and_the_plugins_find_the_core_beside_them(agents, kind):
    agents[kind].wait_for_value(229, "slurm_cluster", "cpus_free", cluster="lab")
