import contextlib
import sqlite3

import pytest

import slurm_collectors
from slurm_collectors import state

from .staging import fake_commands
from .support import fields, isolated, run_cli, write_config


def newer(path):
    with contextlib.closing(state.connect(str(path.parent))) as connection:
        connection.execute(f"PRAGMA user_version = {state.FORMAT_VERSION + 1}")


def foreign(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE theirs (x)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b"not SQLite at all" * 99), "damaged"),
        (newer, "newer release"),
        (foreign, "another program"),
    ],
)
@pytest.mark.slow
def test_an_unusable_state_file_is_left_alone_and_live_metrics_carry_on(tmp_path, spoil, cause):
    path = tmp_path / "state" / state.FILE_NAME
    path.parent.mkdir()
    spoil(path)
    before, commands = path.read_bytes(), fake_commands(tmp_path)
    points = slurm_collectors.collect(isolated(tmp_path, **commands))
    assert fields(points, "slurm_cluster")["cpus_allocated"] == 127
    assert cause in run_cli("doctor", "--config", write_config(tmp_path, **commands)).stdout
    assert path.read_bytes() == before


def test_the_name_comes_from_config_then_slurm_conf_then_slurm_then_the_last_run(tmp_path):
    def name(scripts=None, **keys):
        config = isolated(tmp_path, **fake_commands(tmp_path, **(scripts or {})), **keys)
        return slurm_collectors.collect(config)[0].tags["cluster"]

    assert name({"scontrol": "exit 1"}) == "unknown"
    assert name() == "lab"
    assert name({"scontrol": "exit 1"}) == "lab"
    (tmp_path / "no-slurm.conf").write_text("#ClusterName=old\nInclude more.conf\n")
    (tmp_path / "more.conf").write_text("clustername=Beta # since 2020\n")
    assert name() == "beta"
    assert name(cluster="Gamma") == "Gamma"
