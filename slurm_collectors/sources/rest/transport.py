"""One GET under a deadline. With no redirects and no proxy, a token goes nowhere else."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping

import httpx

from ...config.rest import Rest
from ...errors import SourceError
from ...files import client_tls
from ...watchdog import Watchdog
from ..io import Chunks

# Room for thousands of partitions, which may come with an error status.
MAX_ERROR_BODY = 16 << 20


class StatusError(SourceError):
    """An answer other than 200. It is raised before any chunk."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"slurmrestd answered HTTP {status}")
        self.status, self.body = status, body


class Transport:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._base = "http://localhost" if rest.socket_path else rest.url.rstrip("/")
        is_tls = self._base.lower().startswith("https:")
        self._verify = is_tls and client_tls("rest.ca_file", rest.ca_file, SourceError)

    def get(self, path: str, headers: Mapping[str, bytes], deadline: float) -> Chunks:
        url, left = self._rest.url, deadline - time.monotonic()
        # slurmrestd waits for slurmdbd before it lists partitions.
        daemons = "it, slurmctld and slurmdbd" if "/partitions" in path else "it and slurmctld"
        late = SourceError(
            f"slurmrestd at {url} did not finish its answer by the deadline;"
            f" check {daemons}, or raise timeout"
        )
        if left <= 0:
            raise late
        transport = httpx.HTTPTransport(self._verify, trust_env=False, uds=self._rest.socket_path)
        try:
            with transport, Watchdog(left) as watchdog:
                extensions = {"timeout": httpx.Timeout(left).as_dict(), "trace": watchdog.trace}
                sent = [(b"Accept", b"application/json"), (b"Accept-Encoding", b"identity")]
                sent += [(name.encode(), value) for name, value in headers.items()]
                request = httpx.Request(
                    "GET", self._base + path, headers=sent, extensions=extensions
                )
                with contextlib.closing(transport.handle_request(request)) as response:
                    yield from self._body(response)
        except (httpx.TransportError, httpx.InvalidURL, OSError) as error:
            if isinstance(error, httpx.TimeoutException) or time.monotonic() >= deadline:
                raise late from None
            raise SourceError(_explain(error, url)) from None

    def _body(self, response: httpx.Response) -> Chunks:
        if 300 <= response.status_code < 400:
            raise SourceError(
                f"{self._rest.url} answered with a redirect (HTTP {response.status_code}), which is"
                " never followed; set rest.url to the final address"
            )
        if response.status_code != 200:
            body = bytearray()
            with contextlib.suppress(httpx.TransportError):
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > min(MAX_ERROR_BODY, self._rest.max_answer):
                        break
            raise StatusError(response.status_code, bytes(body))
        self._check_size(int(response.headers.get("Content-Length", 0)))
        for chunk in response.iter_raw():
            self._check_size(response.num_bytes_downloaded)
            yield chunk

    def _check_size(self, size: int) -> None:
        if size > self._rest.max_answer:
            raise SourceError(
                f"the answer is larger than rest.max_answer ({self._rest.max_answer:,} bytes);"
                " raise that, or use source cli, which suits a large cluster better"
            )


def _explain(error: Exception, url: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"{url} is not trusted ({error}); check its host name, and set rest.ca_file"
    if isinstance(error, httpx.RemoteProtocolError) and "illegal" in str(error):
        # Such a message quotes the server's line, which may be anything.
        return f"{url} does not speak HTTP; check rest.url"
    if isinstance(error, (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)):
        return f"the answer from {url} was cut off ({str(error)[:120]}); see slurmrestd's log"
    return f"cannot reach slurmrestd at {url} ({error}); check that it runs, and rest.url"
