"""Serves the last collection over HTTP, so that a scrape costs Slurm nothing."""

from __future__ import annotations

import contextlib
import gzip
import logging
import re
import socket
import socketserver
import ssl
import threading
import time
from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from ..config import Config
from ..config.outputs import PrometheusOutput
from ..errors import CollectorError, ConfigError
from ..formats import prometheus
from ..points import Point

MAX_CONNECTIONS = 256
CLIENT_TIMEOUT = 30
SERVER_NAME = "slurm-collectors"

log = logging.getLogger(__name__)


class Page(NamedTuple):
    plain: bytes
    gzipped: bytes
    fresh_until: float
    """On the monotonic clock."""


def tls_of(output: PrometheusOutput) -> ssl.SSLContext | None:
    if not output.cert_file:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(output.cert_file, output.key_file, password="")
    except OSError as error:
        raise ConfigError(
            f"cannot use cert_file {output.cert_file} ({error.strerror}); it and key_file must be"
            " readable PEM files that belong together, and the key not encrypted"
        ) from None
    return context


class Listener:
    """One address. `output` and `tls` may be replaced while it serves."""

    def __init__(self, output: PrometheusOutput, tls: ssl.SSLContext | None) -> None:
        self.output, self.tls = output, tls
        self.page: Page | None = None
        self._server: _Server | None = None

    def open(self) -> None:
        if self._server:
            return
        try:
            self._server = _Server(self)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise CollectorError(
                f"cannot listen on {self.output.listen} ({cause});"
                " stop what is there, or change listen"
            ) from None
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()
        host, port = self.output.address
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        log.info("serving %s://%s/metrics", "https" if self.tls else "http", place)

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def publish(self, points: Sequence[Point], config: Config) -> None:
        text = "".join(prometheus.lines(points, config)).encode(errors="backslashreplace")
        fresh_for = self.output.stale_after or 2 * config.interval + config.timeout
        self.page = Page(text, gzip.compress(text, 3), time.monotonic() + fresh_for)


class _Client(NamedTuple):
    host: str
    deadline: float


class _Server(socketserver.ThreadingTCPServer):
    """A new connection is never refused, or slow clients could hold every place."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self._lock = threading.Lock()
        self._clients: dict[socket.socket, _Client] = {}
        """Oldest first."""
        address = listener.output.address
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if tls := self.listener.tls:
            connection = tls.wrap_socket(connection, True, do_handshake_on_connect=False)
        with self._lock:
            if len(self._clients) >= MAX_CONNECTIONS:
                # So a host that floods us displaces only itself.
                ((busiest, _),) = Counter(c.host for c in self._clients.values()).most_common(1)
                self._cut(next(each for each, c in self._clients.items() if c.host == busiest))
            self._clients[connection] = _Client(address[0], time.monotonic() + CLIENT_TIMEOUT)
        return connection, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Runs in the connection's own thread, so a slow handshake holds up no other."""
        # For a connection that outlives the server, whose loop keeps the deadlines.
        request.settimeout(CLIENT_TIMEOUT)
        if isinstance(request, ssl.SSLSocket):
            request.do_handshake()
        super().finish_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._clients.pop(request, None)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        now = time.monotonic()
        with self._lock:
            for connection in [each for each, c in self._clients.items() if c.deadline < now]:
                self._cut(connection)

    def _cut(self, connection: socket.socket) -> None:
        del self._clients[connection]
        with contextlib.suppress(OSError):
            # SSLSocket's own method would take TLS away from under the connection's thread.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a scrape from %s failed", client_address[0], exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        page = self.server.listener.page
        if self.path.partition("?")[0] not in ("/", "/metrics"):
            self._answer(HTTPStatus.NOT_FOUND, b"The values are at /metrics.\n")
        elif page is None:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"Nothing has been collected yet.\n")
        elif time.monotonic() > page.fresh_until:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"The last collection is stale.\n")
        elif re.search(r"gzip(?! *; *q=0[.0]* *(,|$))", self.headers.get("Accept-Encoding", "")):
            self._answer(HTTPStatus.OK, page.gzipped, is_gzipped=True)
        else:
            self._answer(HTTPStatus.OK, page.plain)

    do_HEAD = do_GET

    def _answer(self, status: HTTPStatus, body: bytes, is_gzipped: bool = False) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Vary", "Accept-Encoding")
        if is_gzipped:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def version_string(self) -> str:
        return SERVER_NAME

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would bury all else."""
