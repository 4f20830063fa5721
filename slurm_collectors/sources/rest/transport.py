"""One HTTP GET under a deadline. With no redirects and no proxy, a token goes nowhere else."""

from __future__ import annotations

import contextlib
import ssl
import time
from collections.abc import Mapping

import httpx

from ...config.rest import Rest
from ...errors import SourceError
from ...files import client_tls
from ...watchdog import Watchdog
from ..io import Chunks

# Room for thousands of partitions, which may come with an error status.
MAX_ERROR_BODY = 16 * 1024 * 1024


class StatusError(SourceError):
    """slurmrestd answered with a status other than 200. It is raised before any chunk."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"slurmrestd answered HTTP {status}")
        self.status = status
        self.body = body


class Transport:
    """Sends requests to `rest.url`, over TCP, TLS or a Unix socket, each on a new connection."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._base_url = "http://localhost" if rest.socket_path else rest.url.rstrip("/")
        # Loading the system's certificates is slow, and plain HTTP has no use for them.
        self._verify: ssl.SSLContext | bool = False
        if self._base_url.lower().startswith("https:"):
            self._verify = client_tls("rest.ca_file", rest.ca_file, SourceError)

    def get(self, path: str, headers: Mapping[str, bytes], deadline: float) -> Chunks:
        """Yield the body of the answer. Raises SourceError unless it is whole by the deadline."""
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            raise self._timeout_error(path)
        transport = httpx.HTTPTransport(self._verify, trust_env=False, uds=self._rest.socket_path)
        try:
            # httpx times each read alone, so it takes the watchdog to end an answer that trickles.
            with transport, Watchdog(seconds_left) as watchdog:
                timeouts = httpx.Timeout(seconds_left).as_dict()
                request = httpx.Request(
                    "GET",
                    self._base_url + path,
                    headers=_request_headers(headers),
                    extensions={"timeout": timeouts, "trace": watchdog.trace},
                )
                with contextlib.closing(transport.handle_request(request)) as response:
                    yield from self._body(response)
        except (httpx.TransportError, httpx.InvalidURL, OSError) as error:
            if isinstance(error, httpx.TimeoutException) or time.monotonic() >= deadline:
                raise self._timeout_error(path) from None
            raise SourceError(_explain(error, self._rest.url)) from None

    def _body(self, response: httpx.Response) -> Chunks:
        """Yield the body of an answer with status 200, and raise for any other status."""
        if 300 <= response.status_code < 400:
            raise SourceError(
                f"{self._rest.url} answered with a redirect (HTTP {response.status_code}), which is"
                " never followed; set rest.url to the final address"
            )
        if response.status_code != 200:
            raise StatusError(response.status_code, self._error_body(response))
        self._check_size(int(response.headers.get("Content-Length", 0)))
        for chunk in response.iter_raw():
            self._check_size(response.num_bytes_downloaded)
            yield chunk

    def _error_body(self, response: httpx.Response) -> bytes:
        """Return as much of the body of an error status as arrives, up to a limit."""
        limit = min(MAX_ERROR_BODY, self._rest.max_answer)
        body = bytearray()
        with contextlib.suppress(httpx.TransportError):
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > limit:
                    break
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._rest.max_answer:
            raise SourceError(
                f"the answer is larger than rest.max_answer ({self._rest.max_answer:,} bytes);"
                " raise that, or use source cli, which suits a large cluster better"
            )

    def _timeout_error(self, path: str) -> SourceError:
        # slurmrestd waits for slurmdbd before it lists partitions.
        daemons = "it, slurmctld and slurmdbd" if "/partitions" in path else "it and slurmctld"
        return SourceError(
            f"slurmrestd at {self._rest.url} did not finish its answer by the deadline;"
            f" check {daemons}, or raise timeout"
        )


def _request_headers(extra: Mapping[str, bytes]) -> list[tuple[bytes, bytes]]:
    """Return the headers of every request, followed by the extra ones."""
    headers = [(b"Accept", b"application/json"), (b"Accept-Encoding", b"identity")]
    for name, value in extra.items():
        headers.append((name.encode(), value))
    return headers


def _explain(error: Exception, url: str) -> str:
    """Return the message for a connection that failed.

    httpx has no class for a bad certificate or a reply that is not HTTP, so its text has to tell.
    """
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"{url} is not trusted ({error}); check its host name, and set rest.ca_file"
    if isinstance(error, httpx.RemoteProtocolError) and "illegal" in str(error):
        # Such a message quotes the server's line, which may be anything.
        return f"{url} does not speak HTTP; check rest.url"
    if isinstance(error, (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)):
        return f"the answer from {url} was cut off ({str(error)[:120]}); see slurmrestd's log"
    return f"cannot reach slurmrestd at {url} ({error}); check that it runs, and rest.url"
