"""The installed `run` command as a daemon, and stand-ins for faults that no real server stages."""

import contextlib
import gzip
import http.server
import threading

import httpx
from prometheus_client.parser import text_string_to_metric_families

from ..lab.daemon import Daemon, wait_for
from ..support import BIN, write_config


class Run(Daemon):
    """`keys` are those of its config, in which it collects every second unless they say else."""

    def __init__(self, folder, *argv, **keys):
        self.folder = folder
        self.configure(**keys)
        command = [BIN / "slurm-collectors", "run", "--config", self.config, *argv]
        super().__init__(command, folder / "run.log")

    def configure(self, **keys):
        self.config = write_config(self.folder, **{"interval": 1, **keys})

    def says(self, words, times=1):
        wait_for(lambda: self.output().count(words) >= times, lambda: f"{words}:\n{self.output()}")


def served(port, **keys):
    return {"type": "prometheus", "listen": f"127.0.0.1:{port}", **keys}


def get(port, path="/metrics", scheme="http", verify=False, **options):
    """The answer, or None if nothing listens."""
    try:
        url = f"{scheme}://127.0.0.1:{port}{path}"
        return httpx.get(url, trust_env=False, timeout=60, verify=verify, **options)
    except httpx.ConnectError:
        return None


def page(port, **options):
    """The page, once there is one."""

    def text():
        answer = get(port, **options)
        return answer and answer.is_success and answer.text

    return wait_for(text, f"a page on port {port}")


def value(text, name, **labels):
    """The one sample with these labels, or None."""
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    assert len(found) <= 1
    return found[0] if found else None


def times(requests):
    """The timestamp of each write that `http_server` has had."""
    return [int(gzip.decompress(body).split()[-1]) // 10**9 for _, _, body in requests]


@contextlib.contextmanager
def http_server(answer):
    """Gives its URL, and the list of (path, headers, body) that it is sent.

    `answer()` returns the status and body of each answer.
    """
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, self.headers, body))
            status, text = answer()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
