"""Debian's Prometheus on loopback, and its promtool."""

import json
import shutil
import signal
import subprocess

import httpx

from .daemon import Daemon, free_port, wait_for
from .roots import ENVIRONMENT, TRIXIE


def promtool(*argv, **options):
    """Runs promtool among the machine's own files. `options` go to subprocess.run."""
    command = TRIXIE.native_command("/usr/bin/promtool", *map(str, argv))
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, **options)


class Prometheus:
    """Scrapes each target, a `host:port` or a loopback port, every second as the job `slurm`.

    `scrape` adds keys to the scrape config.
    """

    def __init__(self, *targets, rule_files=(), **scrape):
        addresses = [f"127.0.0.1:{each}" if isinstance(each, int) else each for each in targets]
        job = {"job_name": "slurm", "static_configs": [{"targets": addresses}], **scrape}
        self.config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": list(map(str, rule_files)),
            "scrape_configs": [job],
        }

    def __enter__(self):
        self.folder, self.port = TRIXIE.new_folder("prometheus"), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        (self.folder / "prometheus.yml").write_text(json.dumps(self.config))
        command = TRIXIE.native_command(
            "/usr/bin/prometheus",
            f"--config.file={self.folder}/prometheus.yml",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--scrape.discovery-reload-interval=100ms",
        )
        self.daemon = Daemon(command, self.folder / "prometheus.log", self._is_ready).start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def _is_ready(self):
        try:
            return self.client.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def api(self, path, **parameters):
        """The `data` of an answer from /api/v1/."""
        answer = self.client.get(f"/api/v1/{path}", params=parameters).json()
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, expression):
        """An instant query's samples, as (labels, value)."""
        data = self.api("query", query=expression)
        if data["resultType"] == "scalar":
            return [({}, float(data["result"][1]))]
        return [(each["metric"], float(each["value"][1])) for each in data["result"]]

    def wait_for(self, expression):
        """The same, once there are any."""
        return wait_for(lambda: self.query(expression), f"samples of {expression}", every=0.3)
