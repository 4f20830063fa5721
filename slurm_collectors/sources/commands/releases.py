"""`sacctmgr show cluster`: the release of slurmctld, at no RPC to slurmctld.

Only `scontrol show config` has slurmctld's whole version, and it costs two RPCs. But slurmctld
tells slurmdbd its protocol version whenever it starts, and each release has a new one.
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterable
from functools import partial

from ...config import Config
from ...errors import SourceError
from ...model.trouble import Daemon
from ...state.cache import StateCache
from ..daemons import DATABASE
from ..dbd_cache import cached_query
from ..io import lines_of
from ..readers import ProbeDeadline
from ..slurm_conf import local_values, says_all
from . import runner

CLUSTERS = ("sacctmgr", "-nP", "show", "cluster", "format=Cluster,RPC")
# As sacctmgr prints them: 256 times the number in Slurm's slurm_protocol_common.h.
_RELEASE_BY_PROTOCOL = {
    "9216": "20.11",
    "9472": "21.08",
    "9728": "22.05",
    "9984": "23.02",
    "10240": "23.11",
    "10496": "24.05",
    "10752": "24.11",
    "11008": "25.05",
    "11264": "25.11",
    "11520": "26.05",
}
_CLUSTER_ROW = re.compile(r"(?P<name>[^|]+)\|(?P<protocol>[0-9]+)")


def add_release(
    daemons: list[Daemon], config: Config, cache: StateCache, probe_deadline: ProbeDeadline
) -> None:
    """Give the slurmctld that is in control its release, if slurmdbd is up and knows it."""
    # A frozen slurmdbd would hold up the collection, even if its backup answers.
    databases_up = [daemon.up for daemon in daemons if daemon.name == DATABASE]
    if not databases_up or not all(databases_up):
        return
    ask = partial(_ask_slurmdbd, config, probe_deadline.deadline)
    query = partial(probe_deadline.answer, ask, DATABASE)
    for daemon in daemons:
        if not daemon.active:
            continue
        # Whether the daemons are up is known all the same.
        with contextlib.suppress(SourceError):
            release = cached_query(cache, "slurmctld release", str, int(time.time()), query)
            daemon.release = release or None


def _ask_slurmdbd(config: Config, deadline: float) -> str:
    values = local_values(config)
    if not says_all(values) or "clustername" not in values:
        # Then slurmctld is asked for its settings, and the whole version is among them.
        return ""
    with contextlib.closing(runner.run(config.cli, CLUSTERS, deadline)) as chunks:
        return parse_release(lines_of(chunks), values["clustername"].lower())


# lab|10752
def parse_release(lines: Iterable[str], cluster: str) -> str:
    """Return the cluster's release, such as `24.11`, or nothing if it is not known."""
    release = ""
    for line in lines:
        row = _CLUSTER_ROW.fullmatch(line)
        if row and row["name"] == cluster:
            release = _RELEASE_BY_PROTOCOL.get(row["protocol"], "")
    return release
