"""The requests of one collection, which share a token and an API version."""

from __future__ import annotations

import contextlib
import logging
import re
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Callable, Generic, TypeVar

from msgspec import Raw, Struct

from ...config import Config
from ...config.rest import NEWEST_API, OLDEST_API
from ...errors import SourceError
from ...state.cache import StateCache
from ..io import Chunks
from .decode import Envelope, cause_in, envelope, is_usable, member
from .tokens import Token, Tokens, redact
from .transport import StatusError, Transport

T = TypeVar("T")

VERSION_KEPT_FOR = 3600
# Only one answer past this size is in memory at a time.
LARGE = 4 << 20
# Up to Slurm 24.05, a bad token gives 500 and "Unspecified error".
_REFUSALS = (401, 403, 500, 511)

log = logging.getLogger(__name__)


class _Found(Struct):
    time: int
    version: int


class _Once(Generic[T]):
    """A step that the first reader to need it takes for all, whether it works or fails."""

    def __init__(self, step: Callable[[], T]) -> None:
        self._step, self._lock = step, threading.Lock()
        self._outcome: tuple[T] | SourceError | None = None

    def __call__(self) -> T:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = (self._step(),)
                except SourceError as error:
                    self._outcome = error
        if isinstance(self._outcome, SourceError):
            raise SourceError(str(self._outcome))
        return self._outcome[0]


class NotFoundError(SourceError):
    """slurmrestd does not serve that path."""


class Session:
    def __init__(self, config: Config, tokens: Tokens, cache: StateCache, deadline: float) -> None:
        self._rest, self._cache, self._deadline = config.rest, cache, deadline
        self._transport = _Once(partial(Transport, config.rest))
        self._token = _Once(partial(tokens.current, deadline))
        self._renewed_token = _Once(partial(tokens.fresh, deadline))
        self._discovered = _Once(self._discover)
        self.version = _Once(self._version)
        self._room = threading.Lock()

    def user(self) -> str | None:
        token = self._token()
        return self._rest.user or (token.user if token else None)

    def get(self, path_of: Callable[[int], str]) -> Chunks:
        """`path_of` gives the path for an API version."""
        version = self.version()
        try:
            yield from self._get(path_of(version))
        except NotFoundError:
            # Slurm may have been upgraded since the version was found.
            if self._rest.pinned_version or self._discovered() == version:
                raise
            yield from self._get(path_of(self._discovered()))

    def members(self, api: str, path: str) -> contextlib.AbstractContextManager[Envelope]:
        """An answer that is not recorded."""
        return self.decoded(self.get(lambda version: f"/{api}/v0.0.{version}/{path}"))

    @contextlib.contextmanager
    def decoded(self, chunks: Chunks) -> Iterator[Envelope]:
        """The whole answer, which is let go at the end of the block."""
        with contextlib.ExitStack() as stack:
            body = bytearray()
            for chunk in chunks:
                if len(body) <= LARGE < len(body) + len(chunk):
                    if not self._room.acquire(timeout=max(0, self._deadline - time.monotonic())):
                        raise SourceError("another large answer took until the deadline")
                    stack.callback(self._room.release)
                body += chunk
            members = envelope(body)
            del body
            stack.callback(members.clear)
            yield members

    def _get(self, path: str) -> Chunks:
        token = self._token()
        try:
            yield from self._send(path, token)
            return
        except StatusError as error:
            refusal = error
        if refusal.status in _REFUSALS:
            try:
                renewed = self._renewed_token()
                if renewed != token:
                    token = renewed
                    yield from self._send(path, token)
                    return
            except StatusError as error:
                refusal = error
            except SourceError as error:
                raise SourceError(f"{self._failure(path, refusal, token)}; then {error}") from None
        raise self._failure(path, refusal, token)

    def _send(self, path: str, token: Token | None) -> Chunks:
        headers = {}
        if token:
            headers["X-SLURM-USER-TOKEN"] = token.text.reveal().encode()
            # Slurm 22.05 takes no token without a name.
            user = self._rest.user or token.user
            if user:
                headers["X-SLURM-USER-NAME"] = user.encode()
        try:
            yield from self._transport().get(path, headers, self._deadline)
        except StatusError as error:
            if error.status < 500 or not is_usable(error.body):
                raise
            yield error.body

    def _failure(self, path: str, refusal: StatusError, token: Token | None) -> SourceError:
        cause = redact(cause_in(refusal.body), token)[:200]
        message = f"{refusal} to {path}" + (f" ({cause})" if cause else "")
        if refusal.status == 404:
            return NotFoundError(f"{message}; check rest.url and rest.api_version")
        if refusal.status not in _REFUSALS:
            return SourceError(message)
        if token and token.expires and token.expires < time.time():
            advice = "the token has expired: replace it, or set rest.token_command"
        elif refusal.status == 500:
            advice = "check the token, and that slurmctld is up" if "Unspecified" in cause else ""
        elif token:
            advice = "check the token and rest.user"
        else:
            advice = "no token was sent: set rest.token_file, rest.token_command or $SLURM_JWT"
        return SourceError(f"{message}; {advice}" if advice else message)

    def _version(self) -> int:
        version, found = self._rest.pinned_version, self._cache.get("rest version", _Found)
        if not version:
            is_fresh = found and 0 <= time.time() - found.time < VERSION_KEPT_FOR
            version = found.version if found and is_fresh else self._discovered()
        if version > NEWEST_API and self._cache.get("rest warned", int) != version:
            self._cache.put("rest warned", version)
            log.warning(
                "trying slurmrestd's v0.0.%d, though this release knows only up to v0.0.%d;"
                " watch rows_rejected, and upgrade slurm-collectors",
                *(version, NEWEST_API),
            )
        return version

    def _discover(self) -> int:
        with self.decoded(self._get("/openapi/v3")) as members:
            paths = list(member(members, "paths", dict[str, Raw]))
        found = (re.match(r"/slurm/v0\.0\.([0-9]{1,3})/", path) for path in paths)
        served = sorted({int(each[1]) for each in found if each})
        usable = [version for version in served if version >= OLDEST_API]
        if not usable:
            raise SourceError(
                f"slurmrestd serves {', '.join(f'v0.0.{n}' for n in served) or 'no /slurm/ path'},"
                f" and v0.0.{OLDEST_API} or later is needed; check its -s and -d options"
            )
        # Of unknown versions, the oldest is the nearest to what we know.
        version = max((each for each in usable if each <= NEWEST_API), default=usable[0])
        self._cache.put("rest version", _Found(int(time.time()), version))
        return version
