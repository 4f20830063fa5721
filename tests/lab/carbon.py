"""A real carbon-cache on loopback, and what it has stored."""

import shutil
import signal
import struct

from .daemon import Daemon, free_port, listening
from .roots import BOOKWORM

# Whisper's header, then that of its one archive; slots of a time and a value follow.
_HEADERS = struct.calcsize("!2LfL3L")


class Carbon:
    """`port` takes plaintext and `pickle_port` pickles. Series lie under `whisper`.

    A value reaches its file up to a second after it was sent, so wait for it.
    """

    def __init__(self, retention="1s:20m"):
        self.retention = retention

    def __enter__(self):
        self.folder = folder = BOOKWORM.new_folder("carbon")
        self.whisper = folder / "whisper"
        self.whisper.mkdir()
        self.port, self.pickle_port, self.query_port = free_port(), free_port(), free_port()
        ports = {
            "LINE_RECEIVER": self.port,
            "PICKLE_RECEIVER": self.pickle_port,
            "CACHE_QUERY": self.query_port,
        }
        settings = {
            **{f"{name}_DIR": folder for name in ("STORAGE", "CONF", "LOG", "PID")},
            **{f"{name}_INTERFACE": "127.0.0.1" for name in ports},
            **{f"{name}_PORT": port for name, port in ports.items()},
            "LOCAL_DATA_DIR": self.whisper,
            "MAX_CREATES_PER_MINUTE": "inf",
            "MAX_UPDATES_PER_SECOND": "inf",
            "CACHE_WRITE_STRATEGY": "naive",
            "CARBON_METRIC_INTERVAL": 0,
            "WHISPER_SPARSE_CREATE": True,
            "WHISPER_FALLOCATE_CREATE": False,
            # With tags on, it posts each new series to port 80.
            "ENABLE_TAGS": False,
            **{f"LOG_{name}": False for name in ("UPDATES", "CREATES", "CACHE_HITS")},
        }
        lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
        (folder / "carbon.conf").write_text(f"[cache]\n{lines}")
        schemas = f"[all]\npattern = .*\nretentions = {self.retention}\n"
        (folder / "storage-schemas.conf").write_text(schemas)
        argv = ["carbon-cache", f"--config={folder}/carbon.conf", "--debug", "start"]
        self.daemon = Daemon(
            BOOKWORM.daemon_command(*argv),
            folder / "carbon.log",
            lambda: all(map(listening, ports.values())),
        )
        self.daemon.start()
        return self

    def __exit__(self, *_):
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def paths(self, under=""):
        """Every series, or those below a dotted path."""
        files = (self.whisper / under.replace(".", "/")).rglob("*.wsp")
        return sorted(".".join(f.relative_to(self.whisper).parts)[: -len(".wsp")] for f in files)

    def history(self, path):
        """One series' values by timestamp, oldest first. Empty if there is no such series."""
        try:
            slots = (self.whisper / f"{path.replace('.', '/')}.wsp").read_bytes()[_HEADERS:]
        except FileNotFoundError:
            return {}
        used = len(slots.rstrip(b"\0"))
        slots = slots[: min(used + 11, len(slots)) // 12 * 12]
        return dict(sorted(slot for slot in struct.iter_unpack("!Ld", slots) if slot[0]))

    def latest(self, under=""):
        """The newest value of each series that has one."""
        histories = ((path, self.history(path)) for path in self.paths(under))
        return {path: history[max(history)] for path, history in histories if history}
