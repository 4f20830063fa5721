"""The entries of `outputs`, told apart by `type`."""

import re
from typing import Annotated, Literal, Optional, Union

from .values import Block, SchemaName, Secret, option, seconds, size

_HOST = r"\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+"
_CARBON_PORTS = {"pickle": 2004, "plaintext": 2003}

Schemas = Annotated[
    Optional[tuple[SchemaName, ...]], option("This output's sets of names. Else `schemas`.")
]


class _Output(Block, frozen=True, kw_only=True, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def check(self) -> None:
        if getattr(self, "schemas", None) == ():
            raise ValueError("schemas: name at least one, or remove the key")


class PushedOutput(_Output, frozen=True, kw_only=True):
    timeout: Annotated[float, seconds("The deadline of each try to send a batch.", le=3600)] = 30
    queue_size: Annotated[
        int, size("Memory for compressed collections that wait. Past it, the oldest are dropped.")
    ] = 64 << 20


class PrometheusOutput(_Output, frozen=True, kw_only=True, tag="prometheus"):
    listen: Annotated[
        str, option("`address:port`. `0.0.0.0:9341` or `[::]:9341` serves other hosts too.")
    ] = "127.0.0.1:9341"
    schemas: Schemas = None
    cert_file: Annotated[Optional[str], option("A PEM certificate chain, to serve HTTPS.")] = None
    key_file: Annotated[Optional[str], option("Its key, unless `cert_file` holds that too.")] = None
    stale_after: Annotated[
        float, seconds("Older values are withdrawn. 0 is twice `interval`, plus `timeout`.", ge=0)
    ] = 0

    @property
    def address(self) -> tuple[str, int]:
        """A port alone is on loopback. `:port` is on every address, as in other exporters."""
        parts = re.fullmatch(rf"(?:({_HOST})?(:))?([0-9]{{1,5}})", self.listen)
        if not parts or not 0 < int(parts[3]) < 65536:
            raise ValueError("listen must look like 127.0.0.1:9341, with a port from 1 to 65535")
        host = parts[1] or ("0.0.0.0" if parts[2] else "127.0.0.1")
        return host.strip("[]"), int(parts[3])

    def check(self) -> None:
        super().check()
        if self.address and self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")


class CarbonOutput(PushedOutput, frozen=True, kw_only=True, tag="carbon"):
    host: Annotated[str, option("The name or address of carbon, or of a relay.")] = "127.0.0.1"
    port: Annotated[
        int, option("0 is 2004 for pickle, and 2003 for plaintext.", ge=0, le=65535)
    ] = 0
    protocol: Annotated[
        Literal["pickle", "plaintext"], option("Which of carbon's listeners `port` is.")
    ] = "pickle"
    schemas: Schemas = None

    @property
    def address(self) -> tuple[str, int]:
        return self.host.strip("[]"), self.port or _CARBON_PORTS[self.protocol]

    def check(self) -> None:
        super().check()
        if not re.fullmatch(rf"{_HOST}|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*", self.host):
            raise ValueError("host must be a name or an address alone; the port goes in `port`")
        if self.port in _CARBON_PORTS.values() and self.port != _CARBON_PORTS[self.protocol]:
            # carbon would discard every message without a word to the sender.
            other = "plaintext" if self.protocol == "pickle" else "pickle"
            raise ValueError(f"port {self.port} is carbon's {other} port; set protocol: {other}")


class InfluxOutput(PushedOutput, frozen=True, kw_only=True, tag="influxdb"):
    url: Annotated[str, option("`http://host:port` or `https://host:port`.")] = (
        "http://127.0.0.1:8086"
    )
    database: Annotated[Optional[str], option("The database, for the 1.x API.")] = None
    retention_policy: Annotated[Optional[str], option("Else the database's default.")] = None
    username: Annotated[Optional[str], option("The user, for the 1.x API.")] = None
    password: Annotated[Optional[Secret], option("That user's password.")] = None
    password_file: Annotated[Optional[str], option("A file that holds it instead.")] = None
    bucket: Annotated[Optional[str], option("The bucket, for the 2.x API.")] = None
    org: Annotated[Optional[str], option("The organization that owns it.")] = None
    token: Annotated[Optional[Secret], option("An API token.")] = None
    token_file: Annotated[Optional[str], option("A file that holds it instead.")] = None
    ca_file: Annotated[Optional[str], option("CA certificates to trust. Else the system's.")] = None
    verify_tls: Annotated[bool, option("Whether to check the server's certificate.")] = True
    schemas: Schemas = None

    def check(self) -> None:
        super().check()
        parts = re.fullmatch(rf"(?i:https?)://(?:{_HOST})(?::([0-9]+))?(/[^@\s?#]*)?", self.url)
        if not parts or int((parts[1] or "0")[:6]) > 65535:
            raise ValueError("url must look like http://host:8086, with no credentials in it")
        if bool(self.database) == bool(self.bucket):
            raise ValueError("give either database, for InfluxDB 1.x, or bucket, for 2.x")
        if self.org and not self.bucket:
            raise ValueError("org needs bucket")
        if self.retention_policy and not self.database:
            raise ValueError("retention_policy needs database")
        secrets = [self.password, self.password_file, self.token, self.token_file]
        if sum(map(bool, secrets)) > 1:
            raise ValueError("give only one of password, password_file, token and token_file")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs username")


class MonsterOutput(PushedOutput, frozen=True, kw_only=True, tag="monster"):
    dsn: Annotated[Secret, option("A libpq connection string or URI. `~/.pgpass` works too.")]
    layout: Annotated[
        Literal["omnia", "monster"],
        option("How new tables hold states: as Omnia's do, or as arrays, like later MonSter's."),
    ] = "omnia"
    hostnames: Annotated[
        dict[str, str],
        option("Slurm's name of a node, to its name or address in the table `nodes`."),
    ] = {}
    add_nodes: Annotated[
        bool,
        option("Add missing nodes to a site's own `nodes` table, instead of leaving them out."),
    ] = False


OutputConfig = Union[PrometheusOutput, CarbonOutput, InfluxOutput, MonsterOutput]
