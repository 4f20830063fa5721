"""Checks a `dsn`, and adds our defaults to it.

libpq's messages show the host, port, user and database. So a dsn is refused if a slip in it would
put a part of the password into one of those.
"""

from __future__ import annotations

import math
import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...errors import ConfigError

_MALFORMED = "dsn must look like `host=db dbname=metrics` or postgresql://db/metrics"
_SHOWN_IN_MESSAGES = ("host", "hostaddr", "user", "dbname", "sslmode")
# postgresql://me:pass/word@db/metrics
_SLASH_IN_PASSWORD = re.compile(r"\w+://[^/]*:[^/]*/[^?]*@")
# As in `host=db;password=x`, which libpq takes for one host name.
_PASSWORD_OR_URI = re.compile(r"(password|pwd)[=:]|://", re.IGNORECASE)


def complete_dsn(dsn: str, timeout: float) -> str:
    """Return the dsn with timeouts and keepalives, unless it sets them, and with UTF-8."""
    seconds = math.ceil(timeout)
    parameters: dict[str, str | int | None] = {
        "application_name": "slurm-collectors",
        "connect_timeout": seconds,
        "keepalives_idle": seconds,
        "keepalives_interval": seconds,
        "keepalives_count": 2,
    }
    parameters.update(_parse(dsn))
    parameters["client_encoding"] = "utf8"
    return make_conninfo("", **parameters)


# host=db dbname=metrics user=monster password=x
# postgresql://monster:x@db:5432/metrics
def _parse(dsn: str) -> dict[str, str]:
    try:
        parameters = {key: str(value) for key, value in conninfo_to_dict(dsn).items()}
    except (psycopg.Error, UnicodeError):
        # libpq's message quotes the text.
        raise ConfigError(_MALFORMED) from None
    host = parameters.get("host", "")
    port = parameters.get("port", "")
    if not _is_host(host) or not _is_list_of_ports(port) or _SLASH_IN_PASSWORD.match(dsn):
        raise ConfigError("dsn has a bad host or port; in a URI, write @ as %40 and / as %2F")
    for key in _SHOWN_IN_MESSAGES:
        if _PASSWORD_OR_URI.search(parameters.get(key, "")):
            raise ConfigError(_MALFORMED)
    return parameters


def _is_host(host: str) -> bool:
    """Return False for `word@db`, which is what an @ in a URI's password leaves as the host."""
    is_socket_folder = host.startswith("/")
    # An abstract socket's name starts with one.
    return is_socket_folder or "@" not in host.removeprefix("@")


def _is_list_of_ports(port: str) -> bool:
    return set(port) <= set("0123456789,")
