"""InfluxDB's write APIs, 1.x and 2.x."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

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
from .queue import Batch, RefusedError, RejectedError, UnavailableError, batches_of

_ERRORS = {
    **dict.fromkeys((400, 413, 422), RejectedError),
    **dict.fromkeys((408, 429, 502, 503, 504), UnavailableError),
}
_ADVICE = {
    401: "; check the credentials",
    403: "; let this user or token write there",
    404: "; check url, and create the database or bucket",
}
MAX_ERROR_BODY = 4096
MAX_LISTING = 1 << 20


class UnconfirmedError(CollectorError):
    """The server answers, but only a write would show whether it takes the points."""


class _Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes
    words: str
    """The start of the body, on one line and without our secret, for a message."""


class InfluxDB:
    def __init__(self, output: InfluxOutput, config: Config) -> None:
        self._output, self._config = output, config
        if output.database:
            path, query = "write", {"db": output.database, "rp": output.retention_policy}
        else:
            path, query = "api/v2/write", {"bucket": output.bucket, "org": output.org}
        self._url = f"{output.url.rstrip('/')}/{path}"
        self._query = {key: value for key, value in query.items() if value}
        is_verified = output.verify_tls and output.url.lower().startswith("https")
        self._tls = is_verified and client_tls("ca_file", output.ca_file, ConfigError)
        self._credentials()

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        return list(batches_of(influx.lines(points, self._config)))

    def send(self, batch: Batch) -> None:
        answer = self._request(self._url, self._query, batch.payload)
        status = answer.status
        words = answer.words
        if 200 <= status < 300:
            return
        message = f"{self._url} answered {status} ({words[:300]}){_ADVICE.get(status, '')}"
        # InfluxDB stores the lines that it can, and counts the others.
        partial = re.search(r"partial write.* dropped=([0-9]{1,9})", words)
        if partial:
            raise RejectedError(message, int(partial[1]))
        raise _ERRORS.get(status, RefusedError)(message)

    def check(self) -> str:
        """Look for the database or bucket, with the credentials, and write nothing.

        Return what was found to work, or raise a CollectorError.
        """
        output = self._output
        base = output.url.rstrip("/")
        if output.database:
            target = f"the database {output.database}"
            answer = self._request(f"{base}/query", {"q": "SHOW DATABASES"})
            names = _databases_in(answer.body)
            is_listed = output.database in (names or ())
        else:
            target = f"the bucket {output.bucket}"
            query = {"name": output.bucket or ""}
            if output.org:
                query["org"] = output.org
            answer = self._request(f"{base}/api/v2/buckets", query)
            names = _buckets_in(answer.body)
            is_listed = output.bucket in (names or ())
        if is_listed:
            return f"{base} answers, and has {target}"
        answered = f"{base} answered {answer.status} ({answer.words[:300]})"
        if answer.status == 401:
            raise CollectorError(f"{answered}; check the credentials")
        if answer.status >= 500 or 300 <= answer.status < 400:
            raise CollectorError(f"{answered}; check url, and the server's log")
        # Other stores take InfluxDB's writes but have no databases. A 2.x token may be write-only.
        is_influxdb = "X-Influxdb-Build" in answer.headers
        if output.database and is_influxdb and answer.status == 404:
            raise CollectorError(f"{answered}; check url")
        if output.database and is_influxdb and names is not None:
            raise CollectorError(
                f"{base} does not list {target}; create it, and let this user write there"
            )
        raise UnconfirmedError(
            f"{answered}, which does not show that it has {target}; check url, or try `run --once`"
        )

    def _request(self, url: str, query: Mapping[str, str], payload: bytes | None = None) -> _Answer:
        """POST the compressed lines in `payload`, or GET if there is none."""
        headers = {"Accept-Encoding": "identity", "User-Agent": f"slurm-collectors/{__version__}"}
        method = "GET"
        limit = MAX_LISTING
        if payload is not None:
            method = "POST"
            limit = MAX_ERROR_BODY
            headers["Content-Type"] = "text/plain; charset=utf-8"
            headers["Content-Encoding"] = "gzip"
        secrets, authorization = self._credentials()
        if authorization:
            headers["Authorization"] = authorization
        timeout = self._output.timeout
        client = httpx.Client(timeout=timeout, verify=self._tls, trust_env=False)
        body = b""
        try:
            with client, Watchdog(timeout) as watchdog:
                request = client.build_request(
                    method,
                    url,
                    params=query,
                    content=payload,
                    headers=headers,
                    extensions={"trace": watchdog.trace},
                )
                answer = client.send(request, stream=True)
                if method == "GET" or not answer.is_success:
                    body = next(answer.iter_raw(limit), b"")
        except (httpx.HTTPError, UnicodeError, TimeoutError) as error:
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            advice = "set ca_file" if is_untrusted else "check that InfluxDB listens there"
            raise UnavailableError(f"cannot send to {url} ({error}); {advice}") from None
        words = body.decode(errors="replace")
        # A proxy's error page may quote the request.
        for secret in filter(None, secrets):
            words = words.replace(secret, "<secret>")
        return _Answer(answer.status_code, answer.headers, body, " ".join(words.split()))

    def _credentials(self) -> tuple[list[str], str]:
        """The secret in each of its forms, and the header. A file is read anew each time."""
        output = self._output
        given, path = output.password or output.token, output.password_file or output.token_file
        secret = given.reveal() if given else ""
        if path:
            option = "password_file" if output.password_file else "token_file"
            secret = read_secret(option, path, ConfigError)
        if output.token or output.token_file:
            token = secret.strip()
            if not re.fullmatch("[!-~]+", token):
                raise ConfigError("the token must be one word of ASCII")
            return [token], f"Token {token}"
        if not output.username:
            return [], ""
        encoded = base64.b64encode(f"{output.username}:{secret}".encode()).decode()
        return [encoded, secret], f"Basic {encoded}"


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
