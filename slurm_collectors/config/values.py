"""Building blocks for config keys."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from ..errors import ConfigError, InvalidValueError

DAY = 86400
SchemaName = Literal[
    "native",
    "slurm-influxdb",
    "cluster-util",
    "sshare",
    "gpu-hours",
    "vpenso",
    "fasrc-lsload",
    "fasrc-sdiag",
]
SectionName = Annotated[str, Meta(extra={"units": "name"})]


class Block(Struct, frozen=True, kw_only=True):
    """A mapping in the file. One that is built in code is converted and checked in the same way."""

    def __post_init__(self) -> None:
        # msgspec lists the defaults of only the last fields, which are those that have one.
        defaults = dict(zip(reversed(self.__struct_fields__), reversed(self.__struct_defaults__)))
        try:
            for name in self.__struct_fields__:
                value = getattr(self, name)
                if name in defaults and value in (defaults[name], {}):
                    continue
                # Imported late, so that a host with no config does not pay for it.
                from .convert import convert_field

                force_setattr(self, name, convert_field(type(self), name, value))
            self.check()
        except (ConfigError, ValueError) as error:
            raise InvalidValueError(str(error)) from None

    def check(self) -> None:
        """Raise ValueError for values that are wrong in a way that their types do not show."""


class Secret:
    """Text that no message, log or repr shows."""

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)


def option(description: str, ge: float | None = None, le: float | None = None) -> Meta:
    """Describe a key for the reference page, and give the range of a number."""
    return Meta(description=description, ge=ge, le=le)


def seconds(description: str, ge: float = 0.001, le: float = 30 * DAY) -> Meta:
    """Describe a key that holds a time, which may be written 90, 90s, 1.5m, 2h or 1d."""
    return Meta(description=description, ge=ge, le=le, extra={"units": "seconds"})


def size(description: str) -> Meta:
    """Describe a key that holds bytes, written 512M, 512MiB or 2G, in powers of 1024."""
    return Meta(description=description, ge=0, extra={"units": "bytes"})
