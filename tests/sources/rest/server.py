"""A stand-in for slurmrestd, for the faults that the real one will not produce on demand."""

import base64
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping

from ...support import isolated

LICENSES = {"licenses": [{"LicenseName": "matlab", "Total": 10, "Used": 3, "Free": 7}]}


def jwt(**claims):
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "x"}, claims)]
    return b".".join(part.rstrip(b"=") for part in parts).decode() + ".signature"


def reply(body, status=200, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = "".join(f"{k}: {v}\r\n" for k, v in {"Content-Length": len(body), **headers}.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


class Server(socketserver.ThreadingTCPServer):
    """`answers` are by a path's last word: bytes to send, or a function that yields them."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.versions, self.requests = folder, [42], []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.hung_up = threading.Event()
        self.answers = {
            "licenses": reply(LICENSES),
            "partitions": reply({"partitions": []}),
            "conf": reply({"errors": [{"error": "Access denied"}]}),
            "ping": reply({"meta": {"slurm": {"cluster": "alpha", "release": "24.11.5"}}}),
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def keys(self, sections=("licenses",), timeout=60, **rest):
        rest = {"url": self.url, **rest}
        return isolated(self.folder, source="rest", rest=rest, sections=sections, timeout=timeout)

    def collector(self, *arguments, **options):
        return Collector(from_mapping(self.keys(*arguments, **options)))

    def health(self, section="licenses", **options):
        return self.collector([section], **options).collect().snapshot.health[section]

    def asked(self, word="licenses"):
        return [request for request in self.requests if word in request.path]

    def tokens(self):
        return [request.headers["X-SLURM-USER-TOKEN"] for request in self.asked()]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self)
        answer = server.answers.get(self.path.partition("?")[0].rpartition("/")[2])
        if self.path.endswith("/openapi/v3"):
            paths = {f"/slurm/v0.0.{version}/jobs/": {} for version in server.versions}
            answer = answer or reply({"paths": paths})
        elif not (answer and any(f"/v0.0.{each}/" in self.path for each in server.versions)):
            answer = reply(b"Unable find requested URL.", 404)
        try:
            for piece in answer(self) if callable(answer) else [answer]:
                self.wfile.write(piece)
        except OSError:
            server.hung_up.set()
