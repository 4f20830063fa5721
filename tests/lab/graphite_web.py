"""Debian's graphite-web on loopback, reading the files of a Carbon.

It has no database, which only tags, the tree view and saved graphs need.
"""

import shutil
import signal

import httpx

from .daemon import Daemon, free_port, listening
from .roots import TRIXIE

SERVE = """
import sys
from wsgiref.simple_server import make_server
from graphite.wsgi import application
make_server("127.0.0.1", int(sys.argv[1]), application).serve_forever()
"""


class GraphiteWeb:
    """It sees what `carbon` has written to its files, not what is still in its cache."""

    def __init__(self, carbon):
        self.carbon = carbon

    def __enter__(self):
        self.folder = folder = TRIXIE.new_folder("graphite-web")
        port, whisper = free_port(), folder / "whisper"
        whisper.mkdir()
        settings = {
            **{f"{name}_DIR": str(folder) for name in ("STORAGE", "CONF", "LOG")},
            "WHISPER_DIR": str(whisper),
            "CARBONLINK_HOSTS": [],
            "SECRET_KEY": "for tests",
            "TIME_ZONE": "UTC",
            "FIND_TIMEOUT": 60,
            "FETCH_TIMEOUT": 60,
            "LOG_FILE_EXCEPTION": "-",
        }
        lines = "".join(f"{key} = {value!r}\n" for key, value in settings.items())
        (folder / "lab_settings.py").write_text(lines)
        # Carbon lives in another Debian system, so its files are mounted into this one.
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        mounted = ["unshare", "--mount", "sh", "-c", script, "sh", self.carbon.whisper, whisper]
        self.daemon = Daemon(
            [*mounted, *TRIXIE.daemon_command("python3", "-c", SERVE, port)],
            folder / "graphite-web.log",
            lambda: listening(port),
            {"PYTHONPATH": str(folder), "GRAPHITE_SETTINGS_MODULE": "lab_settings"},
        ).start()
        self._client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
        )
        return self

    def __exit__(self, *_):
        self._client.close()
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def render(self, target, start, end):
        """Each series' name, and its values by time, from after `start` up to `end`."""
        form = {"target": target, "from": start, "until": end, "format": "json"}
        return [
            (series["target"], {when: value for value, when in series["datapoints"]})
            for series in self._post("/render", form)
        ]

    def expand(self, pattern):
        """Each path that matches."""
        return self._post("/metrics/expand", {"query": pattern})["results"]

    def _post(self, path, form):
        answer = self._client.post(path, data=form)
        if answer.is_error:
            raise RuntimeError(f"{form}: {answer.text[-2000:]}\n{self.daemon.output()[-2000:]}")
        return answer.json()
