"""The JWT for slurmrestd: where it comes from, and when it is renewed. It is never stored."""

from __future__ import annotations

import logging
import os
import re
import shlex
import time
from typing import NamedTuple

from ...config import Config
from ...config.values import Secret
from ...errors import SourceError
from ...files import MAX_SECRET, decode_text, read_secret
from ..identity import claims_of
from ..process import stream

# For the clocks of this host and the controller, which may differ.
EXPIRY_MARGIN = 60

# The token alone, or as `scontrol token` prints it, or as a shell would export it:
#   eyJhb.eyJle.c2ln
#   SLURM_JWT=eyJhb.eyJle.c2ln
#   export SLURM_JWT="eyJhb.eyJle.c2ln";  # monitor
_TOKEN_LINE = re.compile(
    r"""
    (?: (?:export\s+)? SLURM_JWT \s*=\s* )?
    (?P<quote>["']?) (?P<token>[\w.~+/-]+=*) (?P=quote)
    ;? (?:\s+\#.*)?
    """,
    re.ASCII | re.VERBOSE,
)
# Every JWT starts with `eyJ`, which is `{"` in Base64.
_ANY_JWT = re.compile(r"eyJ[\w-]+\.[\w.-]+")

log = logging.getLogger(__name__)


class Token(NamedTuple):
    """A token, with the user and the expiry time that it states, if it does."""

    text: Secret
    user: str | None = None
    expires: float | None = None


class Tokens:
    """Gives each collection its token, and keeps that of `rest.token_command` while it is valid."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._from_command: Token | None = None

    def current(self, deadline: float) -> Token | None:
        """Return a token that should outlast one collection, or None if none is configured."""
        token = self._from_command
        if token is None:
            return self.fresh(deadline)
        if token.expires is None:
            return token
        seconds_left = token.expires - time.time()
        if seconds_left > self._config.timeout + EXPIRY_MARGIN:
            return token
        try:
            return self.fresh(deadline)
        except SourceError as error:
            if seconds_left <= 0:
                raise
            log.warning("%s; the last token serves for %d s more", error, seconds_left)
            return token

    def fresh(self, deadline: float) -> Token | None:
        """Return a token from its origin: run the command, or read the file or the variable."""
        command = self._config.rest.token_command
        if not command:
            return standing_token(self._config)
        output = _run_token_command(command, self._config, deadline)
        self._from_command = _parse_token(output, "token_command's output")
        return self._from_command


def standing_token(config: Config) -> Token | None:
    """Return the token that `rest.token_file`, or else `$SLURM_JWT`, holds at this moment."""
    path = config.rest.token_file
    if path:
        return _parse_token(read_secret("rest.token_file", path, SourceError), path)
    text = os.environ.get("SLURM_JWT")
    if text:
        return _parse_token(text, "$SLURM_JWT")
    return None


def redact(text: str, token: Token | None = None) -> str:
    """Return what a server or a command said, without this token and without any other JWT."""
    if token:
        text = text.replace(token.text.reveal(), "<token>")
    return _ANY_JWT.sub("<token>", text)


def _run_token_command(command: str, config: Config, deadline: float) -> str:
    """Return what the command prints. It finds scontrol and slurm.conf as the `cli` block says."""
    env = dict(os.environ)
    # scontrol would log in with SLURM_JWT, which may be what has expired.
    env.pop("SLURM_JWT", None)
    search_path = (config.cli.bin_dir, env.get("PATH", os.defpath))
    env["PATH"] = os.pathsep.join(part for part in search_path if part)
    if config.cli.slurm_conf:
        env["SLURM_CONF"] = config.cli.slurm_conf
    try:
        output = b"".join(stream(shlex.split(command), env, deadline, MAX_SECRET))
        return decode_text(output, "replace")
    except SourceError as error:
        raise SourceError(f"rest.token_command failed: {redact(str(error))}") from None


def _parse_token(text: str, origin: str) -> Token:
    """Return the one token in a text, which may also have blank lines and comments."""
    stripped = [line.strip() for line in text.splitlines()]
    lines = [line for line in stripped if line and not line.startswith("#")]
    match = _TOKEN_LINE.fullmatch(lines[0]) if len(lines) == 1 else None
    # A token may end in `=`, so the pattern takes an empty assignment for one.
    if match is None or match["token"] == "SLURM_JWT=":
        raise SourceError(f"{origin} is not one token; it should be what `scontrol token` prints")
    claims = claims_of(match["token"])
    return Token(Secret(match["token"]), claims.user, claims.exp or None)
