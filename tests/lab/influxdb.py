"""A real InfluxDB 1.x on loopback, with one database."""

import shutil
import signal
import ssl
import subprocess

import httpx

from .daemon import Daemon, free_port, listening
from .roots import BOOKWORM

CONFIG = """\
reporting-enabled = false
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "{folder}/meta"
[data]
dir = "{folder}/data"
wal-dir = "{folder}/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
auth-enabled = {auth}
https-enabled = {tls}
https-certificate = "{folder}/certificate.pem"
https-private-key = "{folder}/key.pem"
"""


class InfluxDB:
    """With `auth` it wants `username` and `password`; with `tls`, trust in the file `ca_file`."""

    database = "slurm"
    username, password = "monitor", "an unguessable p@ss&word"

    def __init__(self, auth=False, tls=False):
        self.auth, self.tls = auth, tls

    def __enter__(self):
        self.folder, self.port = BOOKWORM.new_folder("influxdb"), free_port()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"
        self.ca_file = self._make_certificate() if self.tls else None
        switches = {"auth": str(self.auth).lower(), "tls": str(self.tls).lower()}
        config = self.folder / "influxdb.conf"
        config.write_text(
            CONFIG.format(folder=self.folder, port=self.port, rpc_port=free_port(), **switches)
        )
        server = BOOKWORM.daemon_command("influxd", "run", "-config", config)
        self.daemon = Daemon(server, self.folder / "influxdb.log", lambda: listening(self.port))
        self.daemon.start()
        self._client = httpx.Client(
            auth=(self.username, self.password) if self.auth else None,
            verify=ssl.create_default_context(cafile=self.ca_file) if self.tls else False,
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
            timeout=60,
        )
        if self.auth:
            self.query(
                f"CREATE USER {self.username} WITH PASSWORD '{self.password}' WITH ALL PRIVILEGES"
            )
        self.query(f"CREATE DATABASE {self.database}")
        return self

    def __exit__(self, *_):
        self._client.close()
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def series(self, statement, database=None):
        """The answer as InfluxDB gives it: each series' name, tags, columns and values."""
        form = {"db": database or self.database, "epoch": "s", "q": statement}
        answer = self._client.post(f"{self.url}/query", data=form)
        if answer.is_error or "error" in answer.json()["results"][0]:
            raise RuntimeError(f"{statement}: {answer.text}")
        return answer.json()["results"][0].get("series", [])

    def query(self, statement, database=None):
        """The rows, as dicts of tags and columns with no nulls. `time` is in seconds."""
        return [
            {key: value for key, value in cells if value is not None}
            for series in self.series(statement, database)
            for row in series.get("values", [])
            for cells in [(*series.get("tags", {}).items(), *zip(series["columns"], row))]
        ]

    def _make_certificate(self):
        certificate = self.folder / "certificate.pem"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        name = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self.folder / "key.pem", "-out", certificate]
        subprocess.run(["openssl", *request, *name, *files], check=True, capture_output=True)
        return certificate
