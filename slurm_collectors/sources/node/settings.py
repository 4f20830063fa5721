"""Chooses the slurm.conf that rules a slurmd, and reads what it says of the node's jobs."""

from __future__ import annotations

import os

from ...config import Config
from ...model.local_jobs import NodeSettings
from ..conf_file import ConfFile, read_cgroup_conf, read_slurm_conf
from .host import number_in
from .slurmd import SlurmdProcess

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

    def __init__(self, path: str, is_slurmds_word: bool) -> None:
        self.slurm = read_slurm_conf(path)
        self.problem = self.slurm.problem
        """Why nothing can be said of the node's jobs, if so."""
        if not (self.problem or self.slurm.has_partitions or is_slurmds_word):
            self.problem = f"{path} defines no partition, so it is not the cluster's slurm.conf"
        self.cgroup = read_cgroup_conf(os.path.join(os.path.dirname(path), "cgroup.conf"))

    @property
    def cluster(self) -> str:
        """Slurm lowers the name that slurm.conf gives."""
        return self.slurm.values.get("clustername", "").lower()


class ConfChooser:
    """Reads each slurm.conf once, however many slurmds it rules."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._root = config.local_jobs.root.rstrip("/")
        self._read: dict[str, SlurmdConf] = {}

    def named(self, path: str, process: SlurmdProcess | None = None) -> SlurmdConf:
        """Return the file that slurmd calls `path`. If we cannot see it, no other is guessed."""
        places = self._views_of(path)
        if process:
            # Only root may look into a container in this way.
            folder = "root" if os.path.isabs(path) else "cwd"
            inside = f"{self._root}/proc/{process.pid}/{folder}/{path.lstrip('/')}"
            places.insert(0, inside)
        found = _first_file(places)
        if found:
            return self._conf(found, is_slurmds_word=True)
        return self._conf(os.environ.get("SLURM_CONF") or path)

    def configured(self) -> SlurmdConf | None:
        path = self._config.cli.slurm_conf
        return self._conf(path) if path else None

    def of_process(self, process: SlurmdProcess | None) -> SlurmdConf:
        """Follow slurmd's own order: --conf-server, -f, the usual file, and a server in DNS."""
        cache = self._cache_path()
        if process and process.has_conf_server:
            return self.named(cache or f"{_CACHE_LINK}/slurm.conf", process)
        if process and process.slurm_conf:
            return self.named(process.slurm_conf, process)
        # The link shows that slurmd fetched its files, unless the one that runs was not told to.
        if cache and not process:
            return self.named(cache)
        usual = os.environ.get("SLURM_CONF") or _first_file(self._usual_places())
        if cache and not usual:
            return self.named(cache, process)
        return self._conf(usual or _USUAL_PLACES[0])

    def _cache_path(self) -> str:
        """Return the configless slurm.conf's path on the host, or nothing if there is no cache."""
        link = self._root + _CACHE_LINK
        try:
            return os.path.join(os.path.dirname(_CACHE_LINK), os.readlink(link), "slurm.conf")
        except OSError:
            return f"{_CACHE_LINK}/slurm.conf" if os.path.isfile(f"{link}/slurm.conf") else ""

    def _usual_places(self) -> list[str]:
        places = []
        bin_dir = self._config.cli.bin_dir
        if bin_dir and os.path.normpath(bin_dir) != "/usr/bin":
            places.append(os.path.join(bin_dir, "../etc/slurm.conf"))
        for place in _USUAL_PLACES:
            places += self._views_of(place)
        return places

    def _views_of(self, path: str) -> list[str]:
        """An agent in a container may have a file of the host's below `root`, or at its place."""
        if not os.path.isabs(path):
            return []
        return [self._root + path, path]

    def _conf(self, path: str, is_slurmds_word: bool = False) -> SlurmdConf:
        if path not in self._read:
            self._read[path] = SlurmdConf(path, is_slurmds_word)
        return self._read[path]


def _first_file(paths: list[str]) -> str:
    return next(filter(os.path.isfile, paths), "")


def node_settings(conf: SlurmdConf, line: dict[str, str] | None) -> NodeSettings:
    """Return what the files say of a node. `line` has the node's own settings, if known."""
    if conf.problem:
        return NodeSettings(problem=conf.problem)
    settings = NodeSettings(slurm=_lowered(conf.slurm, _SLURM_KEYS))
    if not conf.cgroup.problem:
        settings.cgroup = _lowered(conf.cgroup, _CGROUP_KEYS)
    elif os.path.lexists(conf.cgroup.path):
        settings.problem = conf.cgroup.problem
    if not _has_shared_gres(conf.slurm.values.get("grestypes", "")):
        settings.has_shards = False
    elif line is not None:
        settings.has_shards = _has_shared_gres(line.get("gres", ""))
    if line is not None:
        settings.real_memory_mib = number_in(line.get("realmemory"))
        settings.reserved_memory_mib = number_in(line.get("memspeclimit")) or 0
    return settings


def _lowered(conf: ConfFile, keys: tuple[str, ...]) -> dict[str, str]:
    return {key: conf.values[key].lower() for key in keys if key in conf.values}


def _has_shared_gres(gres_list: str) -> bool:
    """Read GresTypes or a node's Gres, such as `gpu:a100:2,shard:8`."""
    names = {gres.partition(":")[0] for gres in gres_list.lower().split(",")}
    return "shard" in names or "mps" in names
