"""`version` in `slurm_daemon`, where slurm.conf spares the request for slurmctld's settings."""

import pytest

from slurm_collectors import collect

from ..staging import fake_commands, settings, stage
from ..support import column, fields, isolated, replay

SLURM_CONF = """ClusterName=Lab
PriorityType=priority/multifactor
SelectTypeParameters=CR_Core
PartitionName=p Nodes=ALL
"""


def keys_with(folder, show_cluster, slurmdbd="UP"):
    """`show_cluster` is the script that answers `sacctmgr show cluster`."""
    sacctmgr = f"""[ "$1" = ping ] && echo "slurmdbd(primary) at head is {slurmdbd}" && exit
        echo >> {folder}/asked; {show_cluster}"""
    keys = fake_commands(folder, sacctmgr=sacctmgr)
    (folder / "slurm.conf").write_text(SLURM_CONF)
    keys["cli"]["slurm_conf"] = str(folder / "slurm.conf")
    (folder / "state").mkdir()
    return isolated(folder, sections=["daemons"], **keys)


def test_the_release_is_this_clusters_and_is_cached(tmp_path):
    keys = keys_with(tmp_path, r"printf 'Welcome\nalpha|9728\nlab|10752\nmylab|11520\n'")
    for _ in range(2):
        points = collect(keys)
        assert fields(points, "slurm_daemon", daemon="slurmctld")["version"] == "24.11"
        assert fields(points, "slurm_daemon", daemon="slurmdbd") == {"up": 1}
    assert (tmp_path / "asked").read_text() == "\n"


@pytest.mark.parametrize("answer", ["echo 'lab|0'", "echo 'lab|65280'", "true", "exit 1"])
def test_with_no_known_release_there_is_no_version_and_no_failure(tmp_path, answer):
    points = collect(keys_with(tmp_path, answer))
    assert fields(points, "slurm_daemon", daemon="slurmctld") == {"up": 1, "active": 1}
    health = fields(points, "slurm_collector")
    assert (health["up"], health["partial"]) == (1, 0)


def test_a_slurmdbd_that_is_down_is_not_asked(tmp_path):
    points = collect(keys_with(tmp_path, "echo 'lab|10752'", slurmdbd="DOWN"))
    assert "version" not in fields(points, "slurm_daemon", daemon="slurmctld")
    assert not (tmp_path / "asked").exists()


def test_the_settings_version_is_that_of_the_controller_in_control(tmp_path):
    daemons = ['["slurmctld","primary",false,false]', '["slurmctld","backup",true,true]']
    points = replay(stage(tmp_path, daemons=daemons, settings=settings(SLURM_VERSION="25.05.3")))
    assert column(points, "slurm_daemon", "role", "version") == {"backup": "25.05.3"}
