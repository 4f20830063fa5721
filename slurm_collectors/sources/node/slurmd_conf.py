"""Chooses the slurm.conf that rules a slurmd, and reads what it says of the node's jobs."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...config import Config
from ...model.local_jobs import NodeSettings
from ..conf_file import ConfFile, read_cgroup_conf, read_slurm_conf
from .host import parse_number

if TYPE_CHECKING:
    from .slurmd_process import SlurmdProcess

_USUAL_PLACES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
)
# A configless slurmd links this to its cache. On a login node, sackd makes it a folder.
_CACHE_LINK = "/run/slurm/conf"
_SLURM_KEYS = (
    "proctracktype",
    "taskplugin",
    "jobacctgathertype",
    "prologflags",
    "selecttype",
    "selecttypeparameters",
)
_CGROUP_KEYS = (
    "constraincores",
    "constrainramspace",
    "constraindevices",
    "allowedramspace",
    "minramspace",
    "maxrampercent",
)


class SlurmdConf:
    """One slurm.conf with the cgroup.conf beside it."""

    def __init__(self, path: str, is_named_by_slurmd: bool) -> None:
        self.slurm = read_slurm_conf(path)
        self.problem = self.slurm.problem
        """Why slurm.conf cannot be used, if so."""
        is_complete = self.slurm.has_partitions or is_named_by_slurmd
        if not self.problem and not is_complete:
            self.problem = f"{path} defines no partition, so it is not the cluster's slurm.conf"
        self.cgroup = read_cgroup_conf(os.path.join(os.path.dirname(path), "cgroup.conf"))

    @property
    def cluster(self) -> str:
        """ClusterName in lower case, as Slurm uses it."""
        return self.slurm.values.get("clustername", "").lower()


class ConfChooser:
    """Finds each slurmd's slurm.conf, and reads it once, however many slurmds it rules."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._root = config.local_jobs.root.rstrip("/")
        self._confs_by_path: dict[str, SlurmdConf] = {}

    def configured(self) -> SlurmdConf | None:
        """Return the file that `cli.slurm_conf` names, if it is set."""
        path = self._config.cli.slurm_conf
        return self._read_once(path) if path else None

    def named_by_slurmd(self, path: str, slurmd: SlurmdProcess | None = None) -> SlurmdConf:
        """Return the file that slurmd calls `path`.

        If we cannot see it, only our own $SLURM_CONF may stand in. No usual place is tried.
        """
        places = []
        if slurmd:
            # Only root may look into a container in this way.
            start = "root" if os.path.isabs(path) else "cwd"
            places.append(f"{self._root}/proc/{slurmd.pid}/{start}/{path.lstrip('/')}")
        places += self._places_of_host_file(path)
        if visible_path := _first_file(places):
            return self._read_once(visible_path, is_named_by_slurmd=True)
        return self._read_once(os.environ.get("SLURM_CONF") or path)

    def of_slurmd(self, slurmd: SlurmdProcess | None) -> SlurmdConf:
        """Return the file that rules a slurmd, or one that we cannot see running.

        slurmd's own order is --conf-server, -f, the usual file, and then a server named in DNS.
        """
        cached_path = self._cache_path()
        if slurmd and slurmd.has_conf_server:
            return self.named_by_slurmd(cached_path or f"{_CACHE_LINK}/slurm.conf", slurmd)
        if slurmd and slurmd.slurm_conf:
            return self.named_by_slurmd(slurmd.slurm_conf, slurmd)
        # The link shows that slurmd fetched its files, unless the one that runs was not told to.
        if cached_path and not slurmd:
            return self.named_by_slurmd(cached_path)
        usual_path = os.environ.get("SLURM_CONF") or _first_file(self._usual_places())
        if cached_path and not usual_path:
            return self.named_by_slurmd(cached_path, slurmd)
        return self._read_once(usual_path or _USUAL_PLACES[0])

    def _cache_path(self) -> str:
        """Return the configless slurm.conf's path on the host, or nothing if there is no cache."""
        link = self._root + _CACHE_LINK
        try:
            cache_dir = os.readlink(link)
        except OSError:
            return f"{_CACHE_LINK}/slurm.conf" if os.path.isfile(f"{link}/slurm.conf") else ""
        return os.path.join(os.path.dirname(_CACHE_LINK), cache_dir, "slurm.conf")

    def _usual_places(self) -> list[str]:
        places = []
        bin_dir = self._config.cli.bin_dir
        if bin_dir and os.path.normpath(bin_dir) != "/usr/bin":
            places.append(os.path.join(bin_dir, "../etc/slurm.conf"))
        for place in _USUAL_PLACES:
            places += self._places_of_host_file(place)
        return places

    def _places_of_host_file(self, path: str) -> list[str]:
        """Return where a container may see a host's file: below `root`, or at its own path."""
        if not os.path.isabs(path):
            return []
        return [self._root + path, path]

    def _read_once(self, path: str, is_named_by_slurmd: bool = False) -> SlurmdConf:
        if path not in self._confs_by_path:
            self._confs_by_path[path] = SlurmdConf(path, is_named_by_slurmd)
        return self._confs_by_path[path]


def _first_file(paths: list[str]) -> str:
    for path in paths:
        if os.path.isfile(path):
            return path
    return ""


def node_settings(conf: SlurmdConf, node_line: dict[str, str] | None) -> NodeSettings:
    """Return what the files say of a node. `node_line` is its NodeName line, if that is known."""
    if conf.problem:
        return NodeSettings(problem=conf.problem)
    settings = NodeSettings(slurm=_lower_case_values(conf.slurm, _SLURM_KEYS))
    if not conf.cgroup.problem:
        settings.cgroup = _lower_case_values(conf.cgroup, _CGROUP_KEYS)
    elif os.path.lexists(conf.cgroup.path):
        settings.problem = conf.cgroup.problem
    if not _has_shared_gres(conf.slurm.values.get("grestypes", "")):
        settings.has_shards = False
    elif node_line is not None:
        settings.has_shards = _has_shared_gres(node_line.get("gres", ""))
    if node_line is not None:
        settings.real_memory_mib = parse_number(node_line.get("realmemory"))
        settings.reserved_memory_mib = parse_number(node_line.get("memspeclimit")) or 0
    return settings


def _lower_case_values(conf: ConfFile, keys: tuple[str, ...]) -> dict[str, str]:
    return {key: conf.values[key].lower() for key in keys if key in conf.values}


def _has_shared_gres(gres_list: str) -> bool:
    """Return whether GresTypes or a node's Gres, like `gpu:a100:2,shard:8`, has shards or MPS."""
    names = {gres.partition(":")[0] for gres in gres_list.lower().split(",")}
    return "shard" in names or "mps" in names
