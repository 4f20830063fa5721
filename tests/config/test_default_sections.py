"""The word `default` in `sections`."""

import json
import re

import pytest

from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError

from ..extending.plugins import saved, section_that
from ..support import RECORDINGS, column, replay, run_cli, write_config

DEFAULT = {"nodes", "jobs", "fairshare", "scheduler", "licenses", "reservations", "daemons"}


def collected(**keys):
    return set(column(replay("26.05", **keys), "slurm_collector", "section", "up"))


def test_it_stands_for_what_is_collected_without_the_key():
    assert collected() == collected(sections=["default"]) == DEFAULT
    assert collected(sections=["limits", "default", "jobs"]) == DEFAULT | {"limits"}


def test_it_follows_the_schemas():
    config = from_mapping({"sections": ["default", "limits", "default"]})
    assert config.chosen_sections(["fairshare"]) == ["fairshare", "limits"]
    assert replay("26.05", schemas=["sshare"], sections=["default"])


def test_a_misspelling_is_named():
    with pytest.raises(ConfigError, match=r"'defaults' is not known.*default"):
        from_mapping({"sections": ["defaults"]})


@pytest.mark.slow
def test_the_commands_take_it(tmp_path):
    config = write_config(tmp_path, sections=["default", "local_jobs"])
    screen = run_cli("show", "--demo", "--config", config).stdout
    assert "Cluster lab: 12 nodes" in screen
    assert "(node)" in screen
    replayed = ("--replay", RECORDINGS / "26.05", "--config", config)
    lines = run_cli("collect", "--only", "default,limits", *replayed).stdout
    assert "section=limits" in lines
    assert "section=daemons" in lines
    run_cli("record", tmp_path / "out", "--config", config, status=1)
    manifest = json.loads((tmp_path / "out/recording.json").read_text())
    assert {"nodes.txt", "jobs.txt", "shares.txt"} <= manifest["failures"].keys()


@pytest.mark.slow
def test_each_command_has_its_own_defaults_with_those_of_plugins(tmp_path):
    usual = section_that("return 7", "usual")
    rare = section_that("return 8", "rare", more="default=False")
    config = write_config(tmp_path, plugins=saved(tmp_path, first=usual, second=rare))
    options = ("--only", "default,limits", "--demo", "--config", config)
    lines = run_cli("collect", *options).stdout
    sections = set(re.findall(r"slurm_collector,.*section=(\w+)", lines))
    assert sections - {"first", "second"} == DEFAULT | {"limits", "usual"}
    screen = run_cli("show", *options).stdout
    assert "slurm_usual" in screen
    assert "slurm_rare" not in screen
    assert "Scheduler" not in screen
    assert "Scheduler" in run_cli("show", "--only", "scheduler", "--demo").stdout
