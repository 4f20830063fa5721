"""Slurm's settings, from slurm.conf or from anything else that lists them by name."""

from __future__ import annotations

import glob
import os
import pwd
import re
from collections.abc import Mapping, Sequence
from typing import Callable

from msgspec.structs import replace

from ..config import Config
from ..model.controller import Settings
from ..sections import PRIVATE_DATA

# The last is where slurmd and sackd keep it on a configless cluster.
_PLACES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
# What each key means when the file does not have it.
_DEFAULTS = {
    "accountingstoragetres": "",
    "accountingstoragetype": "",
    "grestypes": "",
    "preemptmode": "",
    "preempttype": "",
    "privatedata": "",
    "slurmuser": "root",
}
# These two have defaults that differ between releases, and the file does not name its release.
_BY_RELEASE = ("prioritytype", "selecttypeparameters")
NODE_KEYS = ("proctracktype", "taskplugin", "jobacctgathertype", "prologflags")
_KEYS = (*_DEFAULTS, *_BY_RELEASE, *NODE_KEYS, "clustername", "priorityflags")
_SETTING = re.compile(rf'(?:^|\s)({"|".join(_KEYS)})\s*=\s*"?([^\s"]+)', re.IGNORECASE)
_PREEMPT_TYPES = ("partition_prio", "qos")
_CONTROLLER = re.compile(r"(?im)^[ \t]*(?:SlurmctldHost|ControlMachine|BackupController)[ \t]*=")
MAX_BYTES = 64 << 20
MAX_FILES = 100


def settings_from(values: Mapping[str, str]) -> Settings:
    """`values` has lower-case keys."""

    def words(key: str) -> list[str] | None:
        text = values[key].lower() if key in values else None
        return None if text is None else [w for w in text.split(",") if w not in ("", "(null)")]

    select, storage = values.get("selecttypeparameters"), values.get("accountingstoragetype")
    priority, flags = values.get("prioritytype"), set(words("priorityflags") or ())
    preemption = values.get("preempttype")
    return Settings(
        # Slurm lowers the name that slurm.conf gives.
        cluster=values.get("clustername", "").lower() or None,
        version=values.get("slurm_version"),
        memory_scheduled=None if select is None else "memory" in select.lower(),
        tres=words("accountingstoragetres"),
        gres_types=words("grestypes"),
        accounting=None if storage is None else "slurmdbd" in storage,
        fairshare=None if priority is None else "basic" not in priority,
        fair_tree=not flags & {"no_fair_tree", "depth_oblivious"},
        preempt_type=preemption
        and next((x for x in _PREEMPT_TYPES if x in preemption.lower()), ""),
        preempt_mode=values.get("preemptmode", "").lower(),
    )


def hidden_from(user: str, values: Mapping[str, str], is_operator: Callable[[], bool]) -> list[str]:
    """The words of PrivateData that hide data from a user, who is given by name or by uid."""
    private = values.get("privatedata", "").lower()
    # Slurm looks for each word, in the singular, anywhere in the value.
    words = [word for word in PRIVATE_DATA if word.rstrip("s") in private or "all" in private]
    exempt = ("0", _uid_of(values.get("slurmuser", "")))
    return [] if not words or _uid_of(user) in exempt or is_operator() else words


def _uid_of(user: str) -> str:
    """scontrol gives `slurm(64030)`; slurm.conf, a name or a number. An unknown name stays."""
    try:
        return str(pwd.getpwnam(user).pw_uid)
    except (KeyError, ValueError):
        return user.rstrip(")").rpartition("(")[2]


def says_all(values: Mapping[str, str]) -> bool:
    """Whether `local_values` gave every setting, so that the controller need not be asked."""
    return all(key in values for key in (*_DEFAULTS, *_BY_RELEASE))


def local_settings(config: Config) -> Settings:
    return settings_from(local_values(config))


def local_values(config: Config) -> dict[str, str]:
    return read_conf(_places(config))[0]


def controller_count(config: Config) -> int | None:
    values, texts = read_conf(_places(config))
    is_whole = "partitionname" in values
    return sum(len(_CONTROLLER.findall(text)) for text in texts.values()) if is_whole else None


def slurmd_places(config: Config) -> Sequence[str]:
    """Where this host's own slurmd may have its slurm.conf, whatever the source serves."""
    named = config.cli.slurm_conf or os.environ.get("SLURM_CONF")
    return [named] if named else [*_places(replace(config, source="cli")), *_PLACES]


def read_conf(places: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The first slurm.conf's settings, with lower-case keys, and each file's text by its path.

    A file that defines no partition, or includes one that cannot be read, is not the controller's
    whole configuration. It gives the cluster's name at most.
    """
    files = [path for path in places if os.path.isfile(path)][:1]
    values: dict[str, str] = {}
    texts: dict[str, str] = {}
    is_complete = True
    for path in files:
        try:
            with open(path, errors="replace") as file:
                text = texts[path] = file.read(MAX_BYTES).replace("\\\n", "")
        except OSError:
            is_complete = False
            continue
        # Nearly all of a large file is node lines, which a regular expression skips fastest.
        for raw_line in re.findall(r"\n(?!NodeName=)(.+)", "\n" + text):
            line = raw_line.partition("#")[0].strip()
            start = line[:13].lower()
            if start == "partitionname":
                values["partitionname"] = ""
            elif start.split()[:1] == ["include"] and len(files) < MAX_FILES:
                name = line[7:].strip().replace("%c", values.get("clustername", "").lower())
                pattern = os.path.join(os.path.dirname(files[0]), name)
                files += sorted(glob.glob(pattern)) or [pattern]
            elif not start.startswith("nodename"):
                values.update((key.lower(), value) for key, value in _SETTING.findall(line))
    if is_complete and "partitionname" in values:
        return {**_DEFAULTS, **values}, texts
    return {key: value for key, value in values.items() if key == "clustername"}, texts


def _places(config: Config) -> Sequence[str]:
    named, bin_dir = config.cli.slurm_conf or os.environ.get("SLURM_CONF"), config.cli.bin_dir
    if named:
        return [named]
    # slurmrestd, or commands from a folder of their own, may serve another cluster than ours.
    if config.source == "rest":
        return []
    if bin_dir and os.path.normpath(bin_dir) != "/usr/bin":
        return [os.path.join(bin_dir, "../etc/slurm.conf")]
    return _PLACES
