"""Slurm's settings, from slurm.conf or from anything else that lists them by name."""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from typing import Callable

from ..config import Config
from ..model.controller import Settings
from ..sections import PRIVATE_DATA
from .conf_file import ConfFile, read_slurm_conf

# The last is where slurmd and sackd keep it on a configless cluster.
_PLACES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
# What each key means when the file does not have it.
_DEFAULTS = {
    "accountingstorageenforce": "",
    "accountingstoragetres": "",
    "accountingstoragetype": "",
    "grestypes": "",
    "preemptmode": "",
    "preemptparameters": "",
    "preempttype": "",
    "prioritydecayhalflife": "7-0",
    "priorityusageresetperiod": "none",
    "privatedata": "",
    "slurmuser": "root",
}
# These two have defaults that differ between releases, and the file does not name its release.
_BY_RELEASE = ("prioritytype", "selecttypeparameters")
# The seconds in each number of a time, by its separators. 7-12 is days and hours, and 90 minutes.
_TIME_UNITS = {
    "": (60,),
    ":": (60, 1),
    "::": (3600, 60, 1),
    "-": (86400, 3600),
    "-:": (86400, 3600, 60),
    "-::": (86400, 3600, 60, 1),
}


def settings_from(values: Mapping[str, str]) -> Settings:
    """Return the Settings in `values`, whose keys are in lower case. A missing one is unknown."""
    settings = Settings(
        # Slurm lowers the name that slurm.conf gives.
        cluster=values.get("clustername", "").lower() or None,
        version=values.get("slurm_version"),
        controller_version=values.get("slurm_version") or None,
        preempt_mode=values.get("preemptmode", "").lower(),
    )
    if "selecttypeparameters" in values:
        settings.memory_scheduled = "memory" in values["selecttypeparameters"].lower()
    if "accountingstoragetres" in values:
        settings.tres = _words(values["accountingstoragetres"])
    if "grestypes" in values:
        settings.gres_types = _words(values["grestypes"])
    if "accountingstoragetype" in values:
        settings.accounting = "slurmdbd" in values["accountingstoragetype"]
    if "prioritytype" in values:
        settings.fairshare = "basic" not in values["prioritytype"]
    priority_flags = _words(values.get("priorityflags", ""))
    if "no_fair_tree" in priority_flags or "depth_oblivious" in priority_flags:
        settings.fair_tree = False
    if "preempttype" in values:
        settings.preempt_type = _preempt_type(values["preempttype"])
    if "preemptparameters" in values:
        settings.preempt_parameters = values["preemptparameters"].lower()
    if "accountingstorageenforce" in values:
        settings.enforce = _enforced(values["accountingstorageenforce"])
    if "prioritydecayhalflife" in values:
        settings.decay_half_life = _seconds(values["prioritydecayhalflife"])
    if "priorityusageresetperiod" in values:
        settings.usage_reset_period = values["priorityusageresetperiod"].lower()
    return settings


def _enforced(text: str) -> list[str]:
    """Return which of `limits` and `safe` a value of AccountingStorageEnforce turns on."""
    words = _words(text)
    if "safe" in words or "all" in words:
        return ["limits", "safe"]
    if "limits" in words or "2" in words:
        return ["limits"]
    return []


def _seconds(text: str) -> int | None:
    """Return a time of slurm.conf, such as `7-0`, in seconds. None if it is not one."""
    if not re.fullmatch("[0-9]{1,9}(?:[-:][0-9]{1,9}){0,3}", text):
        return None
    units = _TIME_UNITS.get(re.sub("[0-9]", "", text))
    if units is None:
        return None
    numbers = re.split("[-:]", text)
    return sum(int(number) * unit for number, unit in zip(numbers, units))


def _words(text: str) -> list[str]:
    """Return the items of a list with commas, in lower case. scontrol prints none as `(null)`."""
    return [word for word in text.lower().split(",") if word not in ("", "(null)")]


def _preempt_type(plugin: str) -> str:
    """Return `qos` for `preempt/qos`, and so on, or nothing if the cluster does not preempt."""
    for name in ("partition_prio", "qos"):
        if name in plugin.lower():
            return name
    return ""


def hidden_from(user: str, values: Mapping[str, str], is_operator: Callable[[], bool]) -> list[str]:
    """The words of PrivateData that hide data from a user, who is given by name or by uid."""
    private = values.get("privatedata", "").lower()
    # Slurm looks for each word, in the singular, anywhere in the value.
    words = [word for word in PRIVATE_DATA if word.rstrip("s") in private or "all" in private]
    if not words:
        return []
    exempt_uids = ("0", _uid_of(values.get("slurmuser", "")))
    if _uid_of(user) in exempt_uids or is_operator():
        return []
    return words


def _uid_of(user: str) -> str:
    """Return the uid of `slurm`, `64030` or scontrol's `slurm(64030)`. An unknown name stays."""
    try:
        return str(pwd.getpwnam(user).pw_uid)
    except (KeyError, ValueError):
        return user.rstrip(")").rpartition("(")[2]


def says_all(values: Mapping[str, str]) -> bool:
    """Return whether `local_values` gave every setting, so that slurmctld need not be asked."""
    return all(key in values for key in (*_DEFAULTS, *_BY_RELEASE))


def local_settings(config: Config) -> Settings:
    """Return what this host's slurm.conf says about the cluster, at no cost to slurmctld."""
    return settings_from(local_values(config))


def local_values(config: Config) -> dict[str, str]:
    """Return the settings in the slurm.conf that Slurm's commands use, by lower-case key.

    Of a file that is not the controller's whole configuration, only ClusterName is believed.
    """
    conf = _commands_conf(config)
    if conf is None:
        return {}
    if _is_whole(conf):
        return {**_DEFAULTS, **conf.values}
    if "clustername" in conf.values:
        return {"clustername": conf.values["clustername"]}
    return {}


def controller_count(config: Config) -> int | None:
    """Return how many controllers slurm.conf names, or None if it cannot tell."""
    conf = _commands_conf(config)
    if conf is None or not _is_whole(conf):
        return None
    if conf.slurmctld_hosts:
        return len(conf.slurmctld_hosts)
    # Slurm takes the older keys only where there is no SlurmctldHost.
    return len(conf.values.keys() & {"controlmachine", "backupcontroller"})


def _commands_conf(config: Config) -> ConfFile | None:
    for path in _places(config):
        if os.path.isfile(path):
            return read_slurm_conf(path)
    return None


def _is_whole(conf: ConfFile) -> bool:
    """Return False for a file with no partition, such as a stub that only names the controller."""
    return conf.has_partitions and not conf.problem


def _places(config: Config) -> Sequence[str]:
    """Return where Slurm's commands look for slurm.conf, in their order."""
    named = config.cli.slurm_conf or os.environ.get("SLURM_CONF")
    if named:
        return [named]
    # slurmrestd, or commands from a folder of their own, may serve another cluster than ours.
    if config.source == "rest":
        return []
    bin_dir = config.cli.bin_dir
    if bin_dir and os.path.normpath(bin_dir) != "/usr/bin":
        return [os.path.join(bin_dir, "../etc/slurm.conf")]
    return _PLACES
