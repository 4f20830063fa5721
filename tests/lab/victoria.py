"""Debian's VictoriaMetrics on loopback, which implements InfluxDB's 2.x write API."""

import json
import shutil
import signal

import httpx

from .daemon import Daemon, free_port, listening
from .roots import TRIXIE


class Victoria:
    def __enter__(self):
        self.folder, self.port = TRIXIE.new_folder("victoria"), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = TRIXIE.native_command(
            "/usr/bin/victoria-metrics",
            f"-storageDataPath={self.folder}/data",
            f"-httpListenAddr=127.0.0.1:{self.port}",
        )
        self.daemon = Daemon(command, self.folder / "victoria.log", lambda: listening(self.port))
        self.daemon.start()
        return self

    def __exit__(self, *_):
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def samples(self, selector):
        """Every stored (labels, seconds, value), repeats included."""
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as client:
            client.get("/internal/force_flush")
            answer = client.get("/api/v1/export", params={"match[]": selector}).raise_for_status()
        return [
            (series["metric"], milliseconds // 1000, value)
            for series in map(json.loads, answer.text.splitlines())
            for milliseconds, value in zip(series["timestamps"], series["values"])
        ]
