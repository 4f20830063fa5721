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
    """Return the config file that `--cluster NAME` stands for."""
    if not re.fullmatch(_NAME, name):
        raise ConfigError(f"--cluster: {name[:40]!r} is not a name of letters, digits, _ . and -")
    return f"{CLUSTERS}/{name}.yaml"


def cluster_of(path: str | None) -> str | None:
    """Return NAME for the config file `clusters/NAME.yaml`, and None for any other."""
    if not path:
        return None
    found = re.fullmatch(rf"{re.escape(CLUSTERS)}/({_NAME})\.yaml", os.path.abspath(path))
    return found[1] if found else None


def state_dir_of(cluster: str) -> str:
    """Return the default `state_dir` of a cluster that has its config in `clusters/`."""
    return f"{Config().state_dir}-{cluster}"


def find(path: str | None = None) -> str | None:
    """Return the config file to read, or None where there is none and the defaults apply."""
    named = path or os.environ.get(VARIABLE)
    if named:
        return named
    if os.path.lexists(DEFAULT_PATH):
        return DEFAULT_PATH
    return None


def load(path: str | None = None) -> Config:
    """Read and check a config file, or the usual one. A mistake in it raises ConfigError."""
    found = find(path)
    if found is None:
        return Config()
    from .legacy import translate
    from .yaml_file import read

    try:
        settings = dict(translate(read(found)))
        cluster = cluster_of(found)
        if cluster and not settings.get("state_dir"):
            settings["state_dir"] = state_dir_of(cluster)
        return replace(from_mapping(settings), path=found)
    except ConfigError as error:
        raise ConfigError(f"{found}: {error}") from None


def from_mapping(settings: Mapping[str, object]) -> Config:
    """Check a mapping with a config file's keys, and return it as a Config."""
    from .convert import convert

    return convert(settings, Config)


def resolve(config: ConfigLike) -> Config:
    """Return the Config for whatever the Python API accepts as one."""
    if isinstance(config, Config):
        return config
    if isinstance(config, Mapping):
        return from_mapping(config)
    if config is None:
        return load()
    return load(os.fspath(config))
