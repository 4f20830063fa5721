"""The section `ldap`: one attribute of each user, over verified TLS, cached in the state file.

python-ldap runs in a child process, because libldap waits without end for a TLS handshake with a
frozen server.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from ..config.ldap import Ldap
from ..config.values import Secret
from ..errors import SourceError
from ..files import read_secret
from ..sources.io import lines_of
from ..sources.process import python_command, stream
from ..sources.readers import Context

UNKNOWN = "unknown"
# A value outlives its refresh by this long, so that it can serve while the directory is down.
KEPT_FOR = 30 * 86400


def read(context: Context) -> dict[str, str]:
    """While the directory is down, this gives the cached users and sets the status's error."""
    config, status, now = context.config.ldap, context.status, context.snapshot.time
    assert config
    users = sorted({group.user for group in context.snapshot.jobs or ()})
    key = f"ldap {config.base} {config.user_attribute} {config.attribute}"
    known = context.cache.get(key, dict[str, tuple[str, int]]) or {}
    due = [u for u in users if u not in known or not 0 <= now - known[u][1] < config.refresh]
    try:
        if due:
            for user, value in search(config, due, context.deadline):
                known[user] = (value or UNKNOWN, now)
    except SourceError as error:
        status.error = str(error)
    limit = config.refresh + KEPT_FOR
    context.cache.put(key, {user: entry for user, entry in known.items() if now - entry[1] < limit})
    values = {user: known[user][0] for user in users if user in known}
    if status.error and values:
        status.partial = f"the cache serves {len(values):,} of {len(users):,} users"
    status.rows = len(values)
    return values


# Carries the settings to the child, since anyone can read a command line.
VARIABLE = "SLURM_COLLECTORS_LDAP"
BATCH = 100


def search(config: Ldap, users: Sequence[str], deadline: float) -> Iterator[tuple[str, str]]:
    """Each user, with the first value of the attribute or else the empty string."""
    settings = json.dumps(asdict(config), default=Secret.reveal)
    argv = python_command(__name__, *users)
    chunks = stream(argv, {**os.environ, VARIABLE: settings}, deadline, name="the search")
    try:
        with contextlib.closing(chunks):
            for line in lines_of(chunks):
                user, value = json.loads(line)
                yield user, value
    except SourceError as error:
        raise SourceError(f"LDAP at {config.url}: {error}") from None


def _search(config: Ldap, users: Sequence[str]) -> Iterator[tuple[str, str]]:
    try:
        import ldap
    except ImportError:
        raise SourceError(
            "python-ldap is not installed; install slurm-collectors with its `ldap` extra"
        ) from None
    try:
        connection = ldap.initialize(config.url)
        try:
            _bind(ldap, connection, config)
            for start in range(0, len(users), BATCH):
                yield from _batch(ldap, connection, config, users[start : start + BATCH])
        finally:
            with contextlib.suppress(ldap.LDAPError):
                connection.unbind_ext()
    except (ldap.LDAPError, OSError, ValueError) as error:
        details = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
        cause = ": ".join(str(details[key]) for key in ("desc", "info") if details.get(key))
        raise SourceError(
            f"{cause or type(error).__name__};"
            " check that it is up, and ldap.ca_file, ldap.bind_dn and ldap.base"
        ) from None


def _bind(ldap: Any, connection: Any, config: Ldap) -> None:
    options = {
        # A referral would be followed to a server that the config does not name.
        ldap.OPT_REFERRALS: 0,
        ldap.OPT_X_TLS_REQUIRE_CERT: ldap.OPT_X_TLS_DEMAND,
    }
    # A connection's own TLS context starts with none of ldap.conf's certificates.
    for option in (ldap.OPT_X_TLS_CACERTFILE, ldap.OPT_X_TLS_CACERTDIR):
        if not config.ca_file and ldap.get_option(option):
            options[option] = ldap.get_option(option)
    if config.ca_file:
        if not os.access(config.ca_file, os.R_OK):
            raise SourceError(f"cannot read ldap.ca_file, {config.ca_file}")
        options[ldap.OPT_X_TLS_CACERTFILE] = config.ca_file
    for option, value in options.items():
        connection.set_option(option, value)
    connection.set_option(ldap.OPT_X_TLS_NEWCTX, 0)
    if config.url.startswith("ldap://"):
        connection.start_tls_s()
    password = config.password.reveal() if config.password else ""
    if config.password_file:
        password = read_secret("ldap.password_file", config.password_file, SourceError)
    connection.simple_bind_s(config.bind_dn or "", password)


def _batch(ldap: Any, connection: Any, config: Ldap, users: Sequence[str]) -> list[tuple[str, str]]:
    from ldap.filter import escape_filter_chars

    terms = "".join(f"({config.user_attribute}={escape_filter_chars(user)})" for user in users)
    wanted = [config.user_attribute, config.attribute]
    found: dict[str, str] = {}
    for dn, entry in connection.search_s(config.base, ldap.SCOPE_SUBTREE, f"(|{terms})", wanted):
        if dn is None:  # A referral.
            continue
        # The server matches, and spells, names of users and attributes in any case.
        texts = {k.lower(): [v.decode(errors="backslashreplace") for v in entry[k]] for k in entry}
        for login in texts.get(config.user_attribute.lower(), ()):
            found.setdefault(login.lower(), texts.get(config.attribute.lower(), [""])[0])
    return [(user, found.get(user.lower(), "")) for user in users]


def main() -> None:
    settings = json.loads(os.environ[VARIABLE])
    settings["password"] = settings["password"] and Secret(settings["password"])
    try:
        for pair in _search(Ldap(**settings), sys.argv[1:]):
            print(json.dumps(pair), flush=True)
    except SourceError as error:
        sys.exit(str(error))
