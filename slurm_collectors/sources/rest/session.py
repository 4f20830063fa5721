"""The requests of one collection, which share a token and an API version.

A version is a number here: 42 stands for v0.0.42.
"""

from __future__ import annotations

import contextlib
import logging
import re
import threading
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Callable, Generic, TypeVar

from msgspec import Raw, Struct

from ...config import Config
from ...config.rest import NEWEST_API, OLDEST_API
from ...errors import SourceError
from ...state.cache import StateCache
from ..io import Chunks
from .decode import Envelope, cause_in, envelope, is_usable, read_member
from .tokens import Token, Tokens, redact
from .transport import StatusError, Transport

T = TypeVar("T")

VERSION_KEPT_FOR = 3600
# Only one answer of more bytes than this is in memory at a time.
LARGE_ANSWER = 4 * 1024 * 1024
# The statuses that a bad token can cause. Up to Slurm 24.05 it gives 500 and "Unspecified error".
_BAD_TOKEN_STATUSES = (401, 403, 500, 511)
# A path in slurmrestd's OpenAPI specification, such as `/slurm/v0.0.42/jobs/`.
_VERSIONED_PATH = re.compile(r"/slurm/v0\.0\.(?P<version>[0-9]{1,3})/")

log = logging.getLogger(__name__)


class NotFoundError(SourceError):
    """slurmrestd does not serve that path."""


class _CachedVersion(Struct):
    """The API version that was discovered, and when. It is kept in the state file."""

    time: int
    version: int


class _Once(Generic[T]):
    """A step that the first thread to need it takes for all, whether it works or fails."""

    _result: T

    def __init__(self, step: Callable[[], T]) -> None:
        self._step = step
        self._lock = threading.Lock()
        self._is_done = False
        self._failure: str | None = None

    def __call__(self) -> T:
        with self._lock:
            if not self._is_done:
                try:
                    self._result = self._step()
                except SourceError as error:
                    self._failure = str(error)
                self._is_done = True
        if self._failure is not None:
            raise SourceError(self._failure)
        return self._result


class Session:
    """Asks slurmrestd for one collection. The threads of all its readers share it."""

    def __init__(self, config: Config, tokens: Tokens, cache: StateCache, deadline: float) -> None:
        self._rest = config.rest
        self._cache = cache
        self._deadline = deadline
        self._transport = _Once(partial(Transport, config.rest))
        self._token = _Once(partial(tokens.current, deadline))
        self._renewed_token = _Once(partial(tokens.fresh, deadline))
        self._version = _Once(self._choose_version)
        self._discovered_version = _Once(self._discover_version)
        self._large_answer_lock = threading.Lock()

    def version(self) -> int:
        """Return the API version that this collection asks for."""
        return self._version()

    def user(self) -> str | None:
        """Return the user that the requests are made as, if the config or the token names one."""
        return self._user_of(self._token())

    def get(self, path_of: Callable[[int], str]) -> Chunks:
        """Yield the body of an answer. `path_of` returns the path to ask for in an API version."""
        version = self.version()
        try:
            yield from self._get(path_of(version))
        except NotFoundError:
            # Slurm may have been upgraded since the version was cached.
            if self._rest.pinned_version or self._discovered_version() == version:
                raise
            yield from self._get(path_of(self._discovered_version()))

    def fetch(self, api: str, endpoint: str) -> contextlib.AbstractContextManager[Envelope]:
        """Return an answer that no recording keeps. `api` is `slurm` or `slurmdb`."""
        return self.decoded(self.get(lambda version: f"/{api}/v0.0.{version}/{endpoint}"))

    @contextlib.contextmanager
    def decoded(self, chunks: Chunks) -> Iterator[Envelope]:
        """Read a whole answer and yield its envelope. Its memory is freed as the block ends."""
        with contextlib.ExitStack() as cleanup:
            body = bytearray()
            is_large = False
            for chunk in chunks:
                if not is_large and len(body) + len(chunk) > LARGE_ANSWER:
                    is_large = True
                    self._acquire_large_answer_lock()
                    cleanup.callback(self._large_answer_lock.release)
                body += chunk
            answer = envelope(body)
            # The envelope alone refers to the bytes from here, so clearing it frees them.
            del body
            cleanup.callback(answer.clear)
            yield answer

    def _acquire_large_answer_lock(self) -> None:
        seconds_left = max(0, self._deadline - time.monotonic())
        if not self._large_answer_lock.acquire(timeout=seconds_left):
            raise SourceError("another large answer took until the deadline")

    def _user_of(self, token: Token | None) -> str | None:
        if self._rest.user:
            return self._rest.user
        return token.user if token else None

    def _get(self, path: str) -> Chunks:
        """Yield the body of an answer. If the token may be at fault, try once with a new one."""
        token = self._token()
        try:
            yield from self._send(path, token)
            return
        except StatusError as error:
            failure = _explain_status(error, path, token)
            if error.status not in _BAD_TOKEN_STATUSES:
                raise failure from None

        renewed_token = token
        try:
            renewed_token = self._renewed_token()
            if renewed_token != token:
                yield from self._send(path, renewed_token)
                return
        except StatusError as error:
            raise _explain_status(error, path, renewed_token) from None
        except SourceError as error:
            raise SourceError(f"{failure}; then {error}") from None
        raise failure

    def _send(self, path: str, token: Token | None) -> Chunks:
        """Make one request, and yield the body if it is usable, whatever its status."""
        headers = {}
        if token:
            headers["X-SLURM-USER-TOKEN"] = token.text.reveal().encode()
            # Slurm 22.05 takes no token without a name.
            user = self._user_of(token)
            if user:
                headers["X-SLURM-USER-NAME"] = user.encode()
        try:
            yield from self._transport().get(path, headers, self._deadline)
        except StatusError as error:
            if error.status < 500 or not is_usable(error.body):
                raise
            yield error.body

    def _choose_version(self) -> int:
        """Return `rest.api_version`, or else the cached version, or else ask slurmrestd."""
        version = self._rest.pinned_version or self._cached_version() or self._discovered_version()
        if version > NEWEST_API and self._cache.get("rest warned", int) != version:
            self._cache.put("rest warned", version)
            log.warning(
                "trying slurmrestd's v0.0.%d, though this release knows only up to v0.0.%d;"
                " watch rows_rejected, and upgrade slurm-collectors",
                version,
                NEWEST_API,
            )
        return version

    def _cached_version(self) -> int | None:
        cached = self._cache.get("rest version", _CachedVersion)
        if cached and 0 <= time.time() - cached.time < VERSION_KEPT_FOR:
            return cached.version
        return None

    def _discover_version(self) -> int:
        """Ask slurmrestd which versions it serves, and return and cache the best one."""
        with self.decoded(self._get("/openapi/v3")) as answer:
            paths = list(read_member(answer, "paths", dict[str, Raw]))
        version = _best_version(_served_versions(paths))
        self._cache.put("rest version", _CachedVersion(int(time.time()), version))
        return version


def _served_versions(paths: Iterable[str]) -> list[int]:
    """Return the versions that the OpenAPI specification has paths for, oldest first."""
    versions = set()
    for path in paths:
        match = _VERSIONED_PATH.match(path)
        if match:
            versions.add(int(match["version"]))
    return sorted(versions)


def _best_version(served: list[int]) -> int:
    """Return the newest version that this release knows, or else the oldest of the later ones."""
    known = [version for version in served if OLDEST_API <= version <= NEWEST_API]
    if known:
        return max(known)
    later = [version for version in served if version > NEWEST_API]
    if later:
        return min(later)
    names = ", ".join(f"v0.0.{version}" for version in served) or "no /slurm/ path"
    raise SourceError(
        f"slurmrestd serves {names}, and v0.0.{OLDEST_API} or later is needed;"
        " check its -s and -d options"
    )


def _explain_status(error: StatusError, path: str, token: Token | None) -> SourceError:
    """Return the error to report for an HTTP status, with slurmrestd's cause and what to try."""
    cause = redact(cause_in(error.body), token)[:200]
    message = f"{error} to {path}"
    if cause:
        message += f" ({cause})"
    if error.status == 404:
        return NotFoundError(f"{message}; check rest.url and rest.api_version")
    advice = _token_advice(error.status, cause, token)
    if advice:
        message += f"; {advice}"
    return SourceError(message)


def _token_advice(status: int, cause: str, token: Token | None) -> str | None:
    """Return what to do about the token, or None if the failure does not point at it."""
    if status not in _BAD_TOKEN_STATUSES:
        return None
    if token and token.expires and token.expires < time.time():
        return "the token has expired: replace it, or set rest.token_command"
    if status == 500:
        return "check the token, and that slurmctld is up" if "Unspecified" in cause else None
    if token:
        return "check the token and rest.user"
    return "no token was sent: set rest.token_file, rest.token_command or $SLURM_JWT"
