"""slurm-influxdb's own config.yaml, read as ours."""

from __future__ import annotations

import logging
import re

from ..errors import ConfigError
from .convert import convert, nearest
from .values import Secret

# Its keys that are ours under another name, in the output's block and in `ldap`.
_INFLUXDB = {"influxdb_username": "username", "influxdb_password": "password"}
_LDAP = {
    "ldap_username": "bind_dn",
    "ldap_password": "password",
    "ldap_username_attrib": "user_attribute",
    "ldap_grouping_attrib": "attribute",
}
KEYS = (
    *_INFLUXDB,
    *_LDAP,
    *("influxdb_host", "influxdb_port", "influxdb_database", "influxdb_ssl"),
    *("influxdb_verify_ssl", "user_lookup", "ldap_hostname", "ldap_userbase"),
)

log = logging.getLogger(__name__)


def translate(settings: dict[str, object]) -> dict[str, object]:
    """Any of our own keys may stand beside the old ones. `groups` means the same in both."""
    if not any(key in settings for key in KEYS if key.startswith("influxdb_")):
        return settings
    ours = {key: value for key, value in settings.items() if key not in KEYS}
    for key in ours:
        if key.startswith(("influxdb_", "ldap_")):
            # `influxdb_password:secret`, with no space, is one key to YAML.
            shown = re.split(r"[:=\s]", key)[0][:40]
            raise ConfigError(f"{shown}: unknown key; {nearest(shown, KEYS)}")
    old = {key: settings[key] for key in KEYS if settings.get(key) not in (None, "")}
    # Half a login is no login to the old tool, whose file must have every key.
    if "influxdb_username" not in old and old.pop("influxdb_password", None):
        log.warning("config: influxdb_password is not used without influxdb_username")
    if "ldap_password" not in old:
        old.pop("ldap_username", None)
    others = ours.get("outputs") or []
    ours["outputs"] = [*(others if isinstance(others, list) else [others]), _output(old)]
    ours.setdefault("schemas", ["slurm-influxdb"])
    if convert(old.get("user_lookup", False), bool, "user_lookup"):
        ours.setdefault("ldap", _directory(old))
    return ours


def _output(old: dict[str, object]) -> dict[str, object]:
    is_tls: bool = convert(old.get("influxdb_ssl", False), bool, "influxdb_ssl")
    port: int = convert(old.get("influxdb_port", 8086), int, "influxdb_port")
    output = {
        "type": "influxdb",
        "url": f"{'https' if is_tls else 'http'}://{_host(old, 'influxdb_host')}:{port}",
        "database": _required(old, "influxdb_database"),
        **_renamed(old, _INFLUXDB),
    }
    verify = old.get("influxdb_verify_ssl", True)
    # Its HTTP library takes a file of certificates here too.
    if isinstance(verify, str) and "/" in verify:
        return {**output, "ca_file": verify}
    return {**output, "verify_tls": convert(verify, bool, "influxdb_verify_ssl")}


def _directory(old: dict[str, object]) -> dict[str, object]:
    url = f"ldaps://{_host(old, 'ldap_hostname')}:636"
    return {"url": url, "base": _required(old, "ldap_userbase"), **_renamed(old, _LDAP)}


def _renamed(old: dict[str, object], names: dict[str, str]) -> dict[str, object]:
    return {
        new: convert(old[key], Secret, key).reveal() for key, new in names.items() if key in old
    }


def _required(old: dict[str, object], key: str) -> str:
    if key not in old:
        raise ConfigError(f"{key}: is required; add it")
    return convert(old[key], str, key)


def _host(old: dict[str, object], key: str) -> str:
    host = _required(old, key).strip("[]")
    if "/" in host or "@" in host or host.count(":") == 1:
        raise ConfigError(f"{key}: must be a name or an address alone")
    return f"[{host}]" if ":" in host else host
