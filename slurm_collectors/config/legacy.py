"""slurm-influxdb's own config.yaml, read as ours."""

from __future__ import annotations

import logging

from ..errors import ConfigError
from .advice import nearest, safe_to_show
from .convert import convert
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
    """Return the settings with slurm-influxdb's keys, if they have any, turned into ours.

    Any of our own keys may stand beside the old ones. `groups` means the same in both.
    """
    if not any(key in settings for key in KEYS if key.startswith("influxdb_")):
        return settings
    ours = {key: value for key, value in settings.items() if key not in KEYS}
    for key in ours:
        if key.startswith(("influxdb_", "ldap_")):
            shown = safe_to_show(key)
            raise ConfigError(f"{shown}: unknown key; {nearest(shown, KEYS)}")
    old = {key: settings[key] for key in KEYS if settings.get(key) not in (None, "")}
    # Half a login is no login to the old tool, whose file must have every key.
    if "influxdb_username" not in old and old.pop("influxdb_password", None):
        log.warning("config: influxdb_password is not used without influxdb_username")
    if "ldap_password" not in old:
        old.pop("ldap_username", None)
    outputs = ours.get("outputs") or []
    if not isinstance(outputs, list):
        outputs = [outputs]
    ours["outputs"] = [*outputs, _influxdb_output(old)]
    ours.setdefault("schemas", ["slurm-influxdb"])
    if convert(old.get("user_lookup", False), bool, "user_lookup"):
        ours.setdefault("ldap", _ldap_block(old))
    return ours


def _influxdb_output(old: dict[str, object]) -> dict[str, object]:
    is_tls: bool = convert(old.get("influxdb_ssl", False), bool, "influxdb_ssl")
    port: int = convert(old.get("influxdb_port", 8086), int, "influxdb_port")
    scheme = "https" if is_tls else "http"
    output = {
        "type": "influxdb",
        "url": f"{scheme}://{_host(old, 'influxdb_host')}:{port}",
        "database": _required(old, "influxdb_database"),
        **_renamed(old, _INFLUXDB),
    }
    verify = old.get("influxdb_verify_ssl", True)
    # Its HTTP library takes a file of certificates here too.
    if isinstance(verify, str) and "/" in verify:
        return {**output, "ca_file": verify}
    return {**output, "verify_tls": convert(verify, bool, "influxdb_verify_ssl")}


def _ldap_block(old: dict[str, object]) -> dict[str, object]:
    url = f"ldaps://{_host(old, 'ldap_hostname')}:636"
    return {"url": url, "base": _required(old, "ldap_userbase"), **_renamed(old, _LDAP)}


def _renamed(old: dict[str, object], names: dict[str, str]) -> dict[str, object]:
    """Return the old keys that are among `names`, under our names for them."""
    renamed: dict[str, object] = {}
    for old_key, our_key in names.items():
        if old_key in old:
            # Any of them may be a secret, of which no space may be cut off.
            renamed[our_key] = convert(old[old_key], Secret, old_key).reveal()
    return renamed


def _required(old: dict[str, object], key: str) -> str:
    if key not in old:
        raise ConfigError(f"{key}: is required; add it")
    return convert(old[key], str, key)


def _host(old: dict[str, object], key: str) -> str:
    """Return a host as it stands in a URL, where an IPv6 address needs brackets."""
    host = _required(old, key).strip("[]")
    if "/" in host or "@" in host or host.count(":") == 1:
        raise ConfigError(f"{key}: must be a name or an address alone")
    return f"[{host}]" if ":" in host else host
