"""The token for slurmrestd: where it comes from, and when it is renewed. It is never stored."""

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

# The token alone, or as `scontrol token` prints it, or as a shell would export it.
_LINE = re.compile(
    r"""(?:(?:export\s+)?SLURM_JWT\s*=\s*)?(["']?)([\w.~+/-]+=*)\1;?(?:\s+#.*)?""", re.ASCII
)
_ANY_JWT = re.compile(r"eyJ[\w-]+\.[\w.-]+")

log = logging.getLogger(__name__)


class Token(NamedTuple):
    text: Secret
    user: str | None = None
    expires: float | None = None


class Tokens:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._issued: Token | None = None

    def current(self, deadline: float) -> Token | None:
        """A token that should outlast one collection, or None where none is configured."""
        held = self._issued
        if held is None:
            return self.fresh(deadline)
        left = float("inf") if held.expires is None else held.expires - time.time()
        if left > self._config.timeout + EXPIRY_MARGIN:
            return held
        try:
            return self.fresh(deadline)
        except SourceError as error:
            if left <= 0:
                raise
            log.warning("%s; the last token serves for %d s more", error, left)
            return held

    def fresh(self, deadline: float) -> Token | None:
        rest = self._config.rest
        if rest.token_command:
            self._issued = _token(self._run(rest.token_command, deadline), "token_command's output")
            return self._issued
        return standing_token(self._config)

    def _run(self, command: str, deadline: float) -> str:
        cli = self._config.cli
        # scontrol would log in with SLURM_JWT, which may be what has expired.
        env = {name: value for name, value in os.environ.items() if name != "SLURM_JWT"}
        env["PATH"] = os.pathsep.join(filter(None, (cli.bin_dir, env.get("PATH", os.defpath))))
        if cli.slurm_conf:
            env["SLURM_CONF"] = cli.slurm_conf
        try:
            output = b"".join(stream(shlex.split(command), env, deadline, MAX_SECRET))
            return decode_text(output, "replace")
        except SourceError as error:
            raise SourceError(f"rest.token_command failed: {redact(str(error))}") from None


def standing_token(config: Config) -> Token | None:
    """The token in token_file or `$SLURM_JWT` at this moment."""
    path = config.rest.token_file
    if not path:
        text = os.environ.get("SLURM_JWT")
        return _token(text, "$SLURM_JWT") if text else None
    return _token(read_secret("rest.token_file", path, SourceError), path)


def redact(text: str, token: Token | None = None) -> str:
    """For words of a server or a command, which may repeat a token."""
    return _ANY_JWT.sub("<token>", text.replace(token.text.reveal(), "<token>") if token else text)


def _token(text: str, origin: str) -> Token:
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    found = _LINE.fullmatch(lines[0]) if len(lines) == 1 else None
    if not found or found[2] == "SLURM_JWT=":
        raise SourceError(f"{origin} is not one token; it should be what `scontrol token` prints")
    claims = claims_of(found[2])
    return Token(Secret(found[2]), claims.user, claims.exp or None)
