"""Sends to InfluxDB's write APIs, 1.x and 2.x."""

from __future__ import annotations

import base64
import re
import ssl
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple, NoReturn

import httpx
import msgspec

from .. import __version__
from ..config import Config
from ..config.outputs import InfluxOutput
from ..errors import CollectorError, ConfigError
from ..files import client_tls, read_secret
from ..formats import influx
from ..model.snapshot import Snapshot
from ..points import Point
from ..watchdog import Watchdog
from .sink import (
    Batch,
    PermanentWriteError,
    RetryableWriteError,
    ServerUnavailableError,
    batches_of,
)

# How many bytes of an answer are read, and how many characters of it a message quotes.
MAX_ERROR_BODY = 4096
MAX_LISTING = 1 << 20
MAX_EXCERPT = 300

_BAD_BATCH_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
_UNAVAILABLE_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "check the credentials",
    HTTPStatus.FORBIDDEN: "let this user or token write there",
    HTTPStatus.NOT_FOUND: "check url, and create the database or bucket",
}
# {"error":"partial write: field type conflict: input field \"n\" on measurement ... dropped=2"}
_PARTIAL_WRITE = re.compile(r"partial write.* dropped=([0-9]{1,9})")
_PRINTABLE_ASCII_WORD = re.compile("[!-~]+")


class UnconfirmedError(CollectorError):
    """The server answers, but only a write would show whether it takes the points."""


class _Credentials(NamedTuple):
    authorization: str
    """The header's value. Empty if the output has no user and no token."""
    secrets: list[str]
    """The password or token, in each form in which an answer might quote it."""


class _Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes
    text: str
    """The body on one line and without our secrets, so that a message may quote it."""

    def describe(self, url: str) -> str:
        return f"{url} answered {self.status} ({self.text[:MAX_EXCERPT]})"


class InfluxDB:
    """The sink of an `influxdb` output: 1.x if it has a `database`, and 2.x if a `bucket`."""

    def __init__(self, output: InfluxOutput, config: Config) -> None:
        self._output = output
        self._config = config
        self._base_url = output.url.rstrip("/")
        self._verify: ssl.SSLContext | bool = False
        if output.verify_tls and output.url.lower().startswith("https"):
            self._verify = client_tls("ca_file", output.ca_file, ConfigError)
        # So that an unreadable secret is a mistake in the config, and not in each write.
        _read_credentials(output)

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        return list(batches_of(influx.lines(points, self._config)))

    def send(self, batch: Batch) -> None:
        output = self._output
        if output.database:
            url = f"{self._base_url}/write"
            query = {"db": output.database, "rp": output.retention_policy}
        else:
            url = f"{self._base_url}/api/v2/write"
            query = {"bucket": output.bucket, "org": output.org}
        answer = self._request(url, query, batch.payload)
        if not httpx.codes.is_success(answer.status):
            raise _write_error(url, answer)

    def check(self) -> str:
        """Look for the database or bucket, with the credentials, and write nothing.

        Return what was found to work, or raise a CollectorError.
        """
        output = self._output
        if output.database:
            target = f"the database {output.database}"
            answer = self._request(f"{self._base_url}/query", {"q": "SHOW DATABASES"})
            names = _databases_in(answer.body)
        else:
            target = f"the bucket {output.bucket}"
            query = {"name": output.bucket, "org": output.org}
            answer = self._request(f"{self._base_url}/api/v2/buckets", query)
            names = _buckets_in(answer.body)
        if names and (output.database or output.bucket) in names:
            return f"{self._base_url} answers, and has {target}"
        self._raise_not_listed(target, answer, is_listing=names is not None)

    def _raise_not_listed(self, target: str, answer: _Answer, is_listing: bool) -> NoReturn:
        """Say why an answer to `check` lacks the database or bucket, as far as it shows that."""
        answered = answer.describe(self._base_url)
        if answer.status == HTTPStatus.UNAUTHORIZED:
            raise CollectorError(f"{answered}; check the credentials")
        if answer.status >= 500 or httpx.codes.is_redirect(answer.status):
            raise CollectorError(f"{answered}; check url, and the server's log")
        # Other stores take InfluxDB's writes but have no databases. A 2.x token may be write-only.
        if self._output.database and "X-Influxdb-Build" in answer.headers:
            if answer.status == HTTPStatus.NOT_FOUND:
                raise CollectorError(f"{answered}; check url")
            if is_listing:
                raise CollectorError(
                    f"{self._base_url} does not list {target};"
                    " create it, and let this user write there"
                )
        raise UnconfirmedError(
            f"{answered}, which does not show that it has {target}; check url, or try `run --once`"
        )

    def _request(
        self, url: str, query: Mapping[str, str | None], payload: bytes | None = None
    ) -> _Answer:
        """POST the compressed lines in `payload`, or GET if there is none."""
        headers = {"Accept-Encoding": "identity", "User-Agent": f"slurm-collectors/{__version__}"}
        method = "GET"
        limit = MAX_LISTING
        if payload is not None:
            method = "POST"
            limit = MAX_ERROR_BODY
            headers["Content-Type"] = "text/plain; charset=utf-8"
            headers["Content-Encoding"] = "gzip"
        credentials = _read_credentials(self._output)
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        timeout = self._output.timeout
        client = httpx.Client(timeout=timeout, verify=self._verify, trust_env=False)
        body = b""
        try:
            with client, Watchdog(timeout) as watchdog:
                request = client.build_request(
                    method,
                    url,
                    params={key: value for key, value in query.items() if value},
                    content=payload,
                    headers=headers,
                    extensions={"trace": watchdog.trace},
                )
                response = client.send(request, stream=True)
                if method == "GET" or not response.is_success:
                    body = next(response.iter_raw(limit), b"")
        except (httpx.HTTPError, UnicodeError, TimeoutError) as error:
            advice = "check that InfluxDB listens there"
            # httpx has no exception of its own for this, so OpenSSL's reason code must tell.
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "set ca_file"
            raise ServerUnavailableError(f"cannot send to {url} ({error}); {advice}") from None
        text = _quotable(body, credentials.secrets)
        return _Answer(response.status_code, response.headers, body, text)


def _read_credentials(output: InfluxOutput) -> _Credentials:
    """Return the output's credentials. A file is read each time, so that it can be rotated."""
    secret = ""
    if output.password_file:
        secret = read_secret("password_file", output.password_file, ConfigError)
    elif output.token_file:
        secret = read_secret("token_file", output.token_file, ConfigError)
    elif output.password:
        secret = output.password.reveal()
    elif output.token:
        secret = output.token.reveal()

    if output.token or output.token_file:
        token = secret.strip()
        if not _PRINTABLE_ASCII_WORD.fullmatch(token):
            raise ConfigError("the token must be one word of ASCII")
        return _Credentials(f"Token {token}", [token])
    if output.username:
        encoded = base64.b64encode(f"{output.username}:{secret}".encode()).decode()
        return _Credentials(f"Basic {encoded}", [encoded, secret])
    return _Credentials("", [])


def _quotable(body: bytes, secrets: list[str]) -> str:
    """Return a body on one line and without the secrets, which a proxy's error page may quote."""
    text = body.decode(errors="replace")
    for secret in secrets:
        if secret:
            text = text.replace(secret, "<secret>")
    return " ".join(text.split())


def _write_error(url: str, answer: _Answer) -> CollectorError:
    """Return the error that tells the queue what to do about a write that failed."""
    message = answer.describe(url)
    if answer.status in _ADVICE:
        message += f"; {_ADVICE[answer.status]}"
    # InfluxDB stores the lines that it can, and counts the others.
    partial_write = _PARTIAL_WRITE.search(answer.text)
    if partial_write:
        return PermanentWriteError(message, records=int(partial_write[1]))
    if answer.status in _BAD_BATCH_STATUSES:
        return PermanentWriteError(message)
    if answer.status in _UNAVAILABLE_STATUSES:
        return ServerUnavailableError(message)
    return RetryableWriteError(message)


# {"results":[{"series":[{"name":"databases","columns":["name"],"values":[["slurm"]]}]}]}
def _databases_in(body: bytes) -> list[str] | None:
    """Return the names in an answer to SHOW DATABASES, or None if it is no such answer."""
    try:
        listing = msgspec.json.decode(body)["results"][0]["series"][0]
        return [row[0] for row in listing.get("values", [])]
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, AttributeError):
        return None


# {"buckets":[{"id":"0a1b2c3d4e5f6a7b","name":"slurm"}]}
def _buckets_in(body: bytes) -> list[str] | None:
    """Return the names in a list of buckets, or None if it is no such list."""
    try:
        return [bucket["name"] for bucket in msgspec.json.decode(body)["buckets"]]
    except (msgspec.DecodeError, ValueError, LookupError, TypeError):
        return None
