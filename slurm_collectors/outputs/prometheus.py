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
from .sink import COMPRESSION_LEVEL

MAX_CONNECTIONS = 256
# Seconds that one connection may last in all.
CLIENT_TIMEOUT = 30
# How often the server looks for late connections, and for the order to stop.
POLL_SECONDS = 0.2
SERVER_NAME = "slurm-collectors"
# Matches `gzip, deflate` and `gzip;q=0.5`, but not `gzip;q=0`, which refuses it.
_ACCEPTS_GZIP = re.compile(r"gzip(?! *; *q=0[.0]* *(,|$))")

log = logging.getLogger(__name__)


class Page(NamedTuple):
    """One collection in Prometheus's text format, ready to be served."""

    plain: bytes
    gzipped: bytes
    fresh_until: float
    """On the monotonic clock."""


def tls_of(output: PrometheusOutput) -> ssl.SSLContext | None:
    """Return the server's TLS context, or None if the output serves plain HTTP."""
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
    """Serves /metrics on one address. `output` and `tls` may be replaced while it serves."""

    def __init__(self, output: PrometheusOutput, tls: ssl.SSLContext | None) -> None:
        self.output = output
        self.tls = tls
        self.page: Page | None = None
        self._server: _Server | None = None

    def open(self) -> None:
        """Start serving, unless it serves already."""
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
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(POLL_SECONDS,), daemon=True).start()
        scheme = "https" if self.tls else "http"
        host, port = self.output.address
        if _is_ipv6(host):
            host = f"[{host}]"
        log.info("serving %s://%s:%s/metrics", scheme, host, port)

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def publish(self, points: Sequence[Point], config: Config) -> None:
        """Serve these points until the next call, or until they are stale."""
        text = "".join(prometheus.lines(points, config)).encode(errors="backslashreplace")
        fresh_for = self.output.stale_after
        if not fresh_for:
            fresh_for = 2 * config.interval + config.timeout
        gzipped = gzip.compress(text, COMPRESSION_LEVEL)
        self.page = Page(text, gzipped, fresh_until=time.monotonic() + fresh_for)


def _is_ipv6(host: str) -> bool:
    return ":" in host


class _Client(NamedTuple):
    host: str
    deadline: float


class _Server(socketserver.ThreadingTCPServer):
    """An HTTP server with a limit on its connections, and a deadline for each.

    A new connection is never refused, or slow clients could hold every place. An old one is cut.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self._lock = threading.Lock()
        self._clients: dict[socket.socket, _Client] = {}
        """Oldest first."""
        host, port = listener.output.address
        self.address_family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
        super().__init__((host, port), _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        tls = self.listener.tls
        if tls:
            connection = tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        client = _Client(host=address[0], deadline=time.monotonic() + CLIENT_TIMEOUT)
        with self._lock:
            if len(self._clients) >= MAX_CONNECTIONS:
                self._cut_oldest_of_busiest_host()
            self._clients[connection] = client
        return connection, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Shake hands and answer, in the connection's own thread, so that no other has to wait."""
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
        """Cut the connections that are past their deadline. The server's loop calls this."""
        now = time.monotonic()
        with self._lock:
            for connection, client in list(self._clients.items()):
                if client.deadline < now:
                    self._cut(connection)

    def _cut_oldest_of_busiest_host(self) -> None:
        """Make room for one connection, so that a host that floods us displaces only itself."""
        count_by_host = Counter(client.host for client in self._clients.values())
        busiest_host, _count = count_by_host.most_common(1)[0]
        for connection, client in self._clients.items():
            if client.host == busiest_host:
                self._cut(connection)
                return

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
        path, _, _query = self.path.partition("?")
        if path not in ("/", "/metrics"):
            self._answer(HTTPStatus.NOT_FOUND, b"The values are at /metrics.\n")
        elif page is None:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"Nothing has been collected yet.\n")
        elif time.monotonic() > page.fresh_until:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"The last collection is stale.\n")
        elif _ACCEPTS_GZIP.search(self.headers.get("Accept-Encoding", "")):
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
        """Log nothing, since a line for each scrape would bury all other messages."""
