"""The child process that searches LDAP, over verified TLS, for the users on its command line.

It is a process of its own because libldap waits without end for a TLS handshake with a frozen
server. python-ldap is optional, so each function is handed the module as `ldap`.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ..config.ldap import Ldap
from ..config.values import Secret
from ..errors import SourceError
from ..files import read_secret

# Carries the config's `ldap` block to this process, since anyone can read a command line.
CONFIG_VARIABLE = "SLURM_COLLECTORS_LDAP"
USERS_PER_SEARCH = 100


def main() -> None:
    """Print a line of JSON for each user, or exit with the cause of the failure."""
    keys = json.loads(os.environ[CONFIG_VARIABLE])
    if keys["password"]:
        keys["password"] = Secret(keys["password"])
    try:
        for user, value in _look_up(Ldap(**keys), sys.argv[1:]):
            print(json.dumps([user, value]), flush=True)
    except SourceError as error:
        sys.exit(str(error))


def _look_up(config: Ldap, users: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each user with the attribute's value, over one connection."""
    try:
        import ldap
    except ImportError:
        raise SourceError(
            "python-ldap is not installed; install slurm-collectors with its `ldap` extra"
        ) from None
    try:
        connection = ldap.initialize(config.url)
        try:
            # A referral would be followed to a server that the config does not name.
            connection.set_option(ldap.OPT_REFERRALS, 0)
            _require_tls(ldap, connection, config)
            connection.simple_bind_s(config.bind_dn or "", _password(config))
            for start in range(0, len(users), USERS_PER_SEARCH):
                batch = users[start : start + USERS_PER_SEARCH]
                yield from _search(ldap, connection, config, batch)
        finally:
            with contextlib.suppress(ldap.LDAPError):
                connection.unbind_ext()
    except (ldap.LDAPError, OSError, ValueError) as error:
        raise SourceError(
            f"{_cause_of(error)}; check that it is up, and ldap.ca_file, ldap.bind_dn and ldap.base"
        ) from None


def _require_tls(ldap: Any, connection: Any, config: Ldap) -> None:
    """Make the connection verify the server's certificate, and start TLS on an `ldap://` URL."""
    connection.set_option(ldap.OPT_X_TLS_REQUIRE_CERT, ldap.OPT_X_TLS_DEMAND)
    if config.ca_file:
        if not os.access(config.ca_file, os.R_OK):
            raise SourceError(f"cannot read ldap.ca_file, {config.ca_file}")
        connection.set_option(ldap.OPT_X_TLS_CACERTFILE, config.ca_file)
    else:
        # A connection's own TLS context starts with none of ldap.conf's certificates.
        for option in (ldap.OPT_X_TLS_CACERTFILE, ldap.OPT_X_TLS_CACERTDIR):
            path = ldap.get_option(option)
            if path:
                connection.set_option(option, path)
    # libldap applies the TLS options only when it makes a new context.
    connection.set_option(ldap.OPT_X_TLS_NEWCTX, 0)
    if config.url.startswith("ldap://"):
        connection.start_tls_s()


def _password(config: Ldap) -> str:
    """Return the password to bind with, which is empty for an anonymous bind."""
    if config.password_file:
        return read_secret("ldap.password_file", config.password_file, SourceError)
    if config.password:
        return config.password.reveal()
    return ""


def _search(
    ldap: Any, connection: Any, config: Ldap, users: Sequence[str]
) -> list[tuple[str, str]]:
    """Return each user with the first value of the attribute, or with "", from one search.

    An entry's attributes: `{"uid": [b"ann"], "departmentNumber": [b"Physics"]}`.
    """
    from ldap.filter import escape_filter_chars

    terms = "".join(f"({config.user_attribute}={escape_filter_chars(user)})" for user in users)
    wanted = [config.user_attribute, config.attribute]
    entries = connection.search_s(config.base, ldap.SCOPE_SUBTREE, f"(|{terms})", wanted)

    # The server matches, and spells, names of users and attributes in any case.
    value_by_login: dict[str, str] = {}
    for dn, raw_attributes in entries:
        is_referral = dn is None
        if is_referral:
            continue
        attributes = {}
        for name, values in raw_attributes.items():
            attributes[name.lower()] = [value.decode(errors="backslashreplace") for value in values]
        texts = attributes.get(config.attribute.lower(), [""])
        for login in attributes.get(config.user_attribute.lower(), ()):
            value_by_login.setdefault(login.lower(), texts[0])
    return [(user, value_by_login.get(user.lower(), "")) for user in users]


def _cause_of(error: Exception) -> str:
    """Return libldap's words for an error, or else the name of its class.

    python-ldap raises, for one, `INVALID_CREDENTIALS({"desc": "Invalid credentials"})`.
    """
    words = []
    if error.args and isinstance(error.args[0], dict):
        details = error.args[0]
        words = [str(details[key]) for key in ("desc", "info") if details.get(key)]
    return ": ".join(words) or type(error).__name__
