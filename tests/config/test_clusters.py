"""Several clusters from one host, by name."""

import re

import pytest
from click.testing import CliRunner

from slurm_collectors import config
from slurm_collectors.cli import commands
from slurm_collectors.errors import ConfigError
from slurm_collectors.service import systemd


@pytest.fixture
def clusters(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CLUSTERS", str(tmp_path))
    (tmp_path / "a.yaml").write_text("cluster: first\n")
    (tmp_path / "b.yaml").write_text("state_dir: /srv/b state\n")
    return tmp_path


def run(*argv):
    return CliRunner().invoke(commands, list(map(str, argv)), catch_exceptions=False)


def test_a_name_gives_a_config_and_a_state_folder(clusters):
    found = [config.load(config.path_of_cluster(name)).state_dir for name in "ab"]
    assert found == ["/var/lib/slurm-collectors-a", "/srv/b state"]
    assert "cluster=first" in run("collect", "--demo", "--cluster", "a").output
    assert "not both" in run("collect", "--cluster", "a", "--config", "x").output
    for name, message in (("../a", "is not a name"), ("", "is not a name"), ("c", "c.yaml")):
        with pytest.raises(ConfigError, match=message):
            run("usage", "report", "--cluster", name)


@pytest.mark.parametrize(
    ("agent", "file"),
    [
        ("collectd", "slurm-a.conf"),
        ("telegraf", "slurm-a.conf"),
        ("diamond", "SlurmCollector a.conf"),
    ],
)
def test_setup_for_each_agent(clusters, agent, file):
    block = run("setup", agent, "--cluster", "a").output
    assert re.search(r"\n##   install -d -m 750 -o USER /\S+/slurm-collectors-a\n", block)
    assert file in block
    assert re.search(rf'(?m)^[^#]*"{clusters}/a.yaml"', block)


def test_templates_are_written_with_each_clusters_state_folder(clusters):
    units = clusters / "units"
    for name in "ab":
        run("setup", "systemd", "--cluster", name, "--output", units)
    written = {str(p.relative_to(units)): p.read_text() for p in units.rglob("*") if p.is_file()}
    assert sorted(written) == [
        "slurm-collectors-usage@.service",
        "slurm-collectors-usage@.timer",
        "slurm-collectors-usage@b.service.d/state.conf",
        "slurm-collectors@.service",
        "slurm-collectors@b.service.d/state.conf",
    ]
    assert " run --cluster %i\n" in written["slurm-collectors@.service"]
    assert "StateDirectory=slurm-collectors-%i\n" in written["slurm-collectors-usage@.service"]
    assert written["slurm-collectors@b.service.d/state.conf"].endswith('="/srv/b state"\n')


def test_the_units_allow_the_configs_state_dir():
    ours = systemd.units("/x", None, "/var/lib/slurm-collectors/a/")
    assert ours.count("StateDirectory=slurm-collectors/a\n") == 2
    for folder in ("/srv/sc", "/var/lib/slurm", "/var/lib/slurm-collectors/../slurm"):
        text = systemd.units("/x", None, folder)
        assert text.count(f"ReadWritePaths={folder}\n") == 2 and "StateDirectory=" not in text
    with pytest.raises(ConfigError, match="needs a full path"):
        systemd.units("/x", None, "state")
