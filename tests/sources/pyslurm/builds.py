"""Real builds of pyslurm, and what they gave on the reference cluster.

SLURM_PYSLURM_ROOTS lists, with colons between, folders like the lab's, each with a Slurm and a
/usr/bin/python3 that imports its pyslurm. `python -m tests.sources.pyslurm.builds` records anew.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.io import RecordingIO

from ...lab.daemon import wait_for
from ...lab.mariadb import MariaDB
from ...lab.reference import reference_cluster
from ...lab.roots import Root
from ...support import RECORDINGS, isolated
from ..agreement import SECTIONS

VARIABLE = "SLURM_PYSLURM_ROOTS"
# Every difference from the commands. docs/reference/sources.md lists the same.
_ALWAYS = ["slurm_*fairshare.*", "slurm_collector.* * fairshare", "slurm_license.reserved"]
FORCED = {
    "24.11": [*_ALWAYS, "slurm_scheduler.*", "slurm_rpc*", "slurm_collector.* * scheduler"],
    "25.11": [*_ALWAYS, "slurm_scheduler.job_states_timestamp_seconds"],
}


def root_of(release):
    for path in filter(None, os.environ.get(VARIABLE, "").split(":")):
        root = Root(Path(path))
        if f" {release}." in subprocess.check_output(
            root.command("/usr/sbin/slurmd", "-V"), text=True
        ):
            root.link_to_itself()
            return root
    return None


def python_of(root, folder):
    """Stands for the root's Python. A script's path is not valid in there, so it goes by stdin."""
    command = shlex.join(root.command("/usr/bin/python3", "-"))
    (path := folder / "python").write_text(f'#!/bin/sh\ns=$1; shift; exec {command} "$@" < "$s"\n')
    path.chmod(0o755)
    return mock.patch.object(sys, "executable", str(path))


def pyslurm_keys(cluster, folder):
    """With no commands to fall back on."""
    keys = isolated(folder, source="pyslurm", node_name="a3")
    keys["cli"]["slurm_conf"] = str(cluster.conf)
    return keys


def wait_for_statistics(cluster):
    wanted = ("Mean table size", "Cycles per minute")
    wait_for(lambda: all(map(cluster.run("sdiag").__contains__, wanted)), wanted, 120, 1)


def _record(keys, folder):
    folder.mkdir()
    recorder = RecordingIO(folder)
    recorder.host = keys["node_name"]
    config = from_mapping({**keys, "sections": [*SECTIONS, "local_node"]})
    snapshot = Collector(config, recorder).collect().snapshot
    recorder.finish(config.source, snapshot.cluster, snapshot.time)


def record(release, database, scratch):
    """What pyslurm gave, and inside it what the commands gave just before and just after."""
    root, folder = root_of(release), RECORDINGS / f"pyslurm-{release}"
    with reference_cluster(root, database) as cluster, python_of(root, scratch):
        wait_for_statistics(cluster)
        keys = pyslurm_keys(cluster, scratch)
        commands = {**keys, **cluster.config, "source": "cli"}
        for name, each in (("warm", keys), ("up", commands), ("before", commands), ("it", keys)):
            _record(each, scratch / name)
        _record(commands, scratch / "it/after")
        shutil.move(scratch / "before", scratch / "it")
        shutil.rmtree(folder, ignore_errors=True)
        shutil.move(scratch / "it", folder)


if __name__ == "__main__":
    with MariaDB() as server:
        for name in FORCED:
            with tempfile.TemporaryDirectory() as temporary:
                record(name, server, Path(temporary))
