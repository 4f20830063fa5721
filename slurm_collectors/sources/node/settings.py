"""What this host's slurm.conf and cgroup.conf say about its jobs' cgroups and GPUs."""

from __future__ import annotations

import contextlib
import os
import re

from ... import hostlists
from ...config import Config
from ...model.local_jobs import NodeSettings
from ..slurm_conf import NODE_KEYS, read_conf, slurmd_places

_KEPT = (*NODE_KEYS, "clustername", "selecttypeparameters")
_CGROUP_KEY = re.compile(r'(?i)\b(constrain\w+|allowedramspace|cgroupmountpoint)\s*=\s*"?([^\s"]+)')
_NODE_GRES = re.compile(r"(?im)^\s*nodename=([^\s#]+)[^\n#]*\sgres=([^\s#]+)")
_SHARING = re.compile(r"(?i)\b(shard|mps)\b")


def read_settings(config: Config) -> tuple[NodeSettings, str | None]:
    """With the cluster's name, which even a part of slurm.conf may give."""
    places = [path for path in slurmd_places(config) if os.path.isfile(path)][:1]
    values, texts = read_conf(places)
    settings = NodeSettings(is_unreadable=bool(places) and "partitionname" not in values)
    if "partitionname" in values:
        settings.slurm = {key: values[key].lower() for key in _KEPT if key in values}
    for path in places:
        beside = os.path.join(os.path.dirname(path), "cgroup.conf")
        try:
            pairs = [(key.lower(), value) for key, value in _CGROUP_KEY.findall(_whole(beside))]
            settings.cgroup = {k: v if v.startswith("/") else v.lower() for k, v in pairs}
        except (OSError, RecursionError):
            settings.is_unreadable |= os.path.lexists(beside)
    if _SHARING.search(values.get("grestypes", "")):
        lines = [line for text in texts.values() for line in _NODE_GRES.findall(text)]
        settings.whole_gpu_nodes = [names for names, gres in lines if not _SHARING.search(gres)]
    return settings, values.get("clustername", "").lower() or None


def _whole(path: str) -> str:
    """A file's text, with what it includes and without its comments."""
    with open(path, errors="replace") as file:
        text = re.sub("#.*", "", file.read(1 << 20))
    folder = os.path.dirname(path)
    return re.sub(r"(?im)^\s*include\s+(\S+)", lambda m: _whole(os.path.join(folder, m[1])), text)


def may_share_gpus(settings: NodeSettings, node: str) -> bool:
    """Slurm tells a Prolog the same of a job with one shard as of a job with that whole card."""
    for names in settings.whole_gpu_nodes or ():
        with contextlib.suppress(ValueError):
            if node in (hostlists.expand(names) if "[" in names else names.split(",")):
                return False
    return settings.whole_gpu_nodes is not None


def allocated_memory(settings: NodeSettings, limit: int | None) -> int | None:
    """What Slurm allotted to a job whose cgroup has this limit."""
    is_scheduled = "memory" in (settings.slurm or {}).get("selecttypeparameters", "memory")
    if limit is None or not is_scheduled or settings.constrains("constrainramspace") is False:
        return None
    try:
        percent = float((settings.cgroup or {}).get("allowedramspace", 100))
        # The kernel rounds a limit to pages, and Slurm allots whole MiB.
        return limit if percent == 100 else round(limit * 100 / percent / (1 << 20)) << 20
    except (ArithmeticError, ValueError):
        return None
