"""The one YAML file: where it is, and how it becomes a checked Config."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Union

from msgspec.structs import replace

from ..errors import ConfigError
from .keys import Config

__all__ = ["Config", "ConfigLike", "find", "from_mapping", "load", "resolve"]

ConfigLike = Union[Config, Mapping[str, object], str, "os.PathLike[str]", None]
DEFAULT_PATH = "/etc/slurm-collectors/config.yaml"
VARIABLE = "SLURM_COLLECTORS_CONFIG"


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
        return replace(from_mapping(translate(read(found))), path=found)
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
