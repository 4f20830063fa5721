"""The one YAML file: where it is, and how it becomes a checked Config."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Union

from msgspec.structs import replace

from ..errors import ConfigError
from .keys import Config

__all__ = ["Config", "ConfigLike", "find", "from_mapping", "load", "resolve"]

ConfigLike = Union[Config, Mapping[str, object], str, "os.PathLike[str]", None]
DEFAULT_PATH = "/etc/slurm-collectors/config.yaml"
_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
VARIABLE = "SLURM_COLLECTORS_CONFIG"
CLUSTERS = "/etc/slurm-collectors/clusters"


def path_of_cluster(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise ConfigError(f"--cluster: {name[:40]!r} is not a name of letters, digits, _ . and -")
    return f"{CLUSTERS}/{name}.yaml"


def cluster_of(path: str | None) -> str | None:
    """The name under which a config lies in CLUSTERS, if it does."""
    found = path and re.fullmatch(rf"{re.escape(CLUSTERS)}/({_NAME})\.yaml", os.path.abspath(path))
    return found[1] if found else None


def state_dir_of(cluster: str) -> str:
    return f"{Config().state_dir}-{cluster}"


def find(path: str | None = None) -> str | None:
    """The file to read, or None where there is none and the defaults apply."""
    named = path or os.environ.get(VARIABLE)
    return named or (DEFAULT_PATH if os.path.lexists(DEFAULT_PATH) else None)


def load(path: str | None = None) -> Config:
    found = find(path)
    if found is None:
        return Config()
    from .legacy import translate
    from .yaml_file import read

    try:
        settings = dict(translate(read(found)))
        if (cluster := cluster_of(found)) and not settings.get("state_dir"):
            settings["state_dir"] = state_dir_of(cluster)
        return replace(from_mapping(settings), path=found)
    except ConfigError as error:
        raise ConfigError(f"{found}: {error}") from None


def from_mapping(settings: Mapping[str, object]) -> Config:
    from .convert import convert

    return convert(settings, Config)


def resolve(config: ConfigLike) -> Config:
    if isinstance(config, Config):
        return config
    if isinstance(config, Mapping):
        return from_mapping(config)
    return load(None if config is None else os.fspath(config))
