"""Slurm's settings, from slurm.conf or from anything else that lists them by name."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping

from ..config import Config
from ..model.controller import Settings

# The last is where slurmd and sackd keep it on a configless cluster.
_PLACES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
_LINE = re.compile(
    r'^[ \t]*(?:(ClusterName|SelectTypeParameters)[ \t]*=[ \t]*"?|(include)[ \t]+)([^\s#"]+)',
    re.IGNORECASE | re.MULTILINE,
)
MAX_BYTES = 64 << 20
MAX_FILES = 100


def settings_from(values: Mapping[str, str]) -> Settings:
    """`values` has lower-case keys."""

    def words(key: str) -> list[str] | None:
        text = values.get(key)
        return None if text is None else [w for w in text.split(",") if w not in ("", "(null)")]

    select, storage = values.get("selecttypeparameters"), values.get("accountingstoragetype")
    return Settings(
        # Slurm lowers the name that slurm.conf gives.
        cluster=values.get("clustername", "").lower() or None,
        version=values.get("slurm_version"),
        memory_scheduled=None if select is None else "memory" in select.lower(),
        tres=words("accountingstoragetres"),
        gres_types=words("grestypes"),
        accounting=None if storage is None else "slurmdbd" in storage,
    )


def local_settings(config: Config) -> Settings:
    """The cluster's name and whether it schedules memory, as far as this host's files say."""
    named = config.cli.slurm_conf or os.environ.get("SLURM_CONF")
    # Commands from a folder of their own, or slurmrestd, may serve another cluster than ours.
    guess = not config.cli.bin_dir and config.source != "rest"
    places = [named] if named else _PLACES if guess else ()
    files = [path for path in places if os.path.isfile(path)][:1]
    values: dict[str, str] = {}
    for path in files:
        try:
            with open(path, errors="replace") as file:
                text = file.read(MAX_BYTES)
        except OSError:
            continue
        for key, include, value in _LINE.findall(text):
            if not include:
                values[key.lower()] = value
            elif len(files) < MAX_FILES:
                pattern = value.replace("%c", values.get("clustername", ""))
                files += sorted(glob.glob(os.path.join(os.path.dirname(files[0]), pattern)))
    if values:
        values.setdefault("selecttypeparameters", "")
    return settings_from(values)
