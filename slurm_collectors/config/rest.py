"""The `rest` block."""

import re
import shlex
from typing import Annotated, Optional
from urllib.parse import urlsplit

from .values import Block, option, size

# The N of slurmrestd's API versions v0.0.N that we can read.
OLDEST_API = 38
NEWEST_API = 45


class Rest(Block, frozen=True):
    url: Annotated[
        str, option("`https://host:6820`, `http://host:6820` or `unix:///path/to/socket`.")
    ] = "http://localhost:6820"
    user: Annotated[Optional[str], option("The Slurm user to ask as. Default: the token's.")] = None
    token_file: Annotated[
        Optional[str], option("A file that holds the token. Default: the token in `$SLURM_JWT`.")
    ] = None
    token_command: Annotated[
        Optional[str],
        option("A command that prints a token, such as `scontrol token`. It runs without a shell."),
    ] = None
    ca_file: Annotated[
        Optional[str], option("CA certificates to trust. Default: the system's.")
    ] = None
    api_version: Annotated[
        Optional[str],
        option(
            "The API version to use, such as `v0.0.42`. Default: the newest that both sides"
            " support."
        ),
    ] = None
    max_answer: Annotated[int, size("The largest response to accept from slurmrestd.")] = 256 << 20

    def check(self) -> None:
        if not (self.socket_path or _is_web_address(self.url)):
            raise ValueError(
                "url must look like https://host:6820 or unix:///run/slurmrestd.socket,"
                " with no credentials or query in it"
            )
        if re.search(r"/slurm/v0\.0\.\d+", self.url):
            raise ValueError("url must end before /slurm/v0.0.N; api_version pins a version")
        if self.user and not self.user.isprintable():
            raise ValueError("user must be one line of text")
        self._check_token_source()
        if self.api_version and (self.pinned_version or 0) < OLDEST_API:
            raise ValueError(f"api_version must be v0.0.{OLDEST_API} or later, written like that")

    def _check_token_source(self) -> None:
        if self.token_file and self.token_command:
            raise ValueError("give token_file or token_command, not both")
        if self.token_command is None:
            return
        try:
            words = shlex.split(self.token_command)
        except ValueError as error:
            raise ValueError(f"token_command is not a command line: {error}") from None
        if not words:
            raise ValueError("token_command is not a command line: it is blank")

    @property
    def socket_path(self) -> Optional[str]:
        """The path in `unix:///path`, or in `unix:/path` as slurmrestd writes it."""
        found = re.fullmatch(r"unix:(?://)?(/.+)", self.url, re.IGNORECASE)
        return found[1] if found else None

    @property
    def pinned_version(self) -> Optional[int]:
        """The N of `api_version: v0.0.N`, if that is given."""
        found = re.fullmatch(r"[vV]?0\.0\.([0-9]{2,3})", self.api_version or "")
        return int(found[1]) if found else None


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_complete = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_complete and url.isprintable() and not re.search(r"[@?#\s]", url)
