"""The entries of `outputs`, told apart by `type`."""

import re
from typing import Annotated, Literal, Optional, Union

from .values import Block, SchemaName, Secret, option, seconds, size

_HOST = r"\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+"
_CARBON_PORTS = {"pickle": 2004, "plaintext": 2003}

Schemas = Annotated[
    Optional[tuple[SchemaName, ...]],
    option("The sets of metric names for this output. Default: `schemas`."),
]


class _Output(Block, frozen=True, kw_only=True, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def check(self) -> None:
        if getattr(self, "schemas", None) == ():
            raise ValueError("schemas: name at least one, or remove the key")


class PushedOutput(_Output, frozen=True, kw_only=True):
    timeout: Annotated[
        float, seconds("The time limit for each attempt to send a batch.", le=3600)
    ] = 30
    queue_size: Annotated[
        int,
        size(
            "Memory for collections that wait to be sent, which are compressed. When it is full,"
            " the oldest are dropped."
        ),
    ] = 64 << 20


class PrometheusOutput(_Output, frozen=True, kw_only=True, tag="prometheus"):
    listen: Annotated[
        str, option("`address:port`. `0.0.0.0:9341` or `[::]:9341` serves other hosts too.")
    ] = "127.0.0.1:9341"
    schemas: Schemas = None
    cert_file: Annotated[Optional[str], option("A PEM certificate chain, to serve HTTPS.")] = None
    key_file: Annotated[
        Optional[str], option("The certificate's key, unless `cert_file` holds it.")
    ] = None
    stale_after: Annotated[
        float,
        seconds(
            "Values older than this are not served. 0 means twice `interval`, plus `timeout`.", ge=0
        ),
    ] = 0

    @property
    def address(self) -> tuple[str, int]:
        """The address and the port to listen on."""
        return _parse_listen(self.listen)

    def check(self) -> None:
        super().check()
        _parse_listen(self.listen)
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")


def _parse_listen(listen: str) -> tuple[str, int]:
    """Split `127.0.0.1:9341`. `9341` is on loopback; `:9341` on every address, as in exporters."""
    parts = re.fullmatch(rf"(?:(?P<host>{_HOST})?:)?(?P<port>[0-9]{{1,5}})", listen)
    if not parts or not 1 <= int(parts["port"]) <= 65535:
        raise ValueError("listen must look like 127.0.0.1:9341, with a port from 1 to 65535")
    port = int(parts["port"])
    if parts["host"]:
        return parts["host"].strip("[]"), port
    if listen.startswith(":"):
        return "0.0.0.0", port
    return "127.0.0.1", port


class CarbonOutput(PushedOutput, frozen=True, kw_only=True, tag="carbon"):
    host: Annotated[str, option("The name or address of carbon, or of a relay.")] = "127.0.0.1"
    port: Annotated[
        int, option("The port. 0 means 2004 for pickle, and 2003 for plaintext.", ge=0, le=65535)
    ] = 0
    protocol: Annotated[
        Literal["pickle", "plaintext"], option("The protocol that carbon expects on `port`.")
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
    retention_policy: Annotated[
        Optional[str], option("The retention policy to write to. Default: the database's own.")
    ] = None
    username: Annotated[Optional[str], option("The user, for the 1.x API.")] = None
    password: Annotated[Optional[Secret], option("The password of `username`.")] = None
    password_file: Annotated[Optional[str], option("A file that holds the password.")] = None
    bucket: Annotated[Optional[str], option("The bucket, for the 2.x API.")] = None
    org: Annotated[Optional[str], option("The organization that owns the bucket.")] = None
    token: Annotated[Optional[Secret], option("An API token.")] = None
    token_file: Annotated[Optional[str], option("A file that holds the token.")] = None
    ca_file: Annotated[
        Optional[str], option("CA certificates to trust. Default: the system's.")
    ] = None
    verify_tls: Annotated[bool, option("Whether to check the server's certificate.")] = True
    schemas: Schemas = None

    def check(self) -> None:
        super().check()
        if not _is_influxdb_url(self.url):
            raise ValueError("url must look like http://host:8086, with no credentials in it")
        if len([name for name in (self.database, self.bucket) if name]) != 1:
            raise ValueError("give either database, for InfluxDB 1.x, or bucket, for 2.x")
        if self.org and not self.bucket:
            raise ValueError("org needs bucket")
        if self.retention_policy and not self.database:
            raise ValueError("retention_policy needs database")
        self._check_login()

    def _check_login(self) -> None:
        secrets = [self.password, self.password_file, self.token, self.token_file]
        if len([secret for secret in secrets if secret]) > 1:
            raise ValueError("give only one of password, password_file, token and token_file")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs username")


def _is_influxdb_url(url: str) -> bool:
    """Return whether it is like `https://host:8086/path`, with no credentials or query."""
    parts = re.fullmatch(
        rf"(?i:https?)://(?:{_HOST})(?::(?P<port>[0-9]{{1,6}}))?(/[^@\s?#]*)?", url
    )
    if not parts:
        return False
    return int(parts["port"] or "0") <= 65535


class MonsterOutput(PushedOutput, frozen=True, kw_only=True, tag="monster"):
    dsn: Annotated[Secret, option("A libpq connection string or URI. `~/.pgpass` works too.")]
    layout: Annotated[
        Literal["omnia", "monster"],
        option(
            "How newly created tables store states: `omnia` as Omnia does, or `monster` as arrays,"
            " like later MonSter releases."
        ),
    ] = "omnia"
    hostnames: Annotated[
        dict[str, str],
        option("Maps a NodeName to the node's name or address in the table `nodes`."),
    ] = {}
    add_nodes: Annotated[
        bool,
        option("Add missing nodes to a site's own `nodes` table, instead of leaving them out."),
    ] = False


OutputConfig = Union[PrometheusOutput, CarbonOutput, InfluxOutput, MonsterOutput]
