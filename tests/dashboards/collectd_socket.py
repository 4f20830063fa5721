"""A real collectd that takes values over its socket, where they may carry times of our choosing."""

import contextlib
import shutil
import socket

from slurm_collectors.config import from_mapping
from slurm_collectors.formats import putval
from slurm_collectors.formats.escaping import escape

from ..lab.daemon import Daemon
from ..lab.roots import BOOKWORM

# One thread keeps the values in order.
CONFIG = """\
Hostname "localhost"
FQDNLookup false
BaseDir "{folder}"
WriteThreads 1
LoadPlugin logfile
<Plugin logfile>
  File stdout
</Plugin>
LoadPlugin unixsock
<Plugin unixsock>
  SocketFile "{folder}/socket"
</Plugin>
"""


class Collectd:
    def __init__(self, daemon, stream):
        self.daemon, self._stream = daemon, stream

    def put(self, points, interval=60):
        for line in putval.lines(points, from_mapping({"interval": interval})):
            self.command(line)

    def put_by_measurement(self, points, interval=60):
        """Each node's points come from a host of its name."""
        for point in points:
            for host, *name, value, when in putval.measurement_series([point], ""):
                host, plugin = host or escape(point.tags["node"]), "-".join(filter(None, name[:2]))
                self.command(
                    f'PUTVAL "{host}/{plugin}/gauge-{name[2]}" interval={interval} {when}:{value}\n'
                )

    def command(self, line):
        self._stream.write(line)
        self._stream.flush()
        answer = self._stream.readline()
        assert answer.startswith("0 "), (line, answer)


@contextlib.contextmanager
def collectd(config):
    folder = BOOKWORM.new_folder("collectd")
    (folder / "collectd.conf").write_text(CONFIG.format(folder=folder) + config)
    command = BOOKWORM.daemon_command("collectd", "-f", "-C", folder / "collectd.conf")
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        client = stack.enter_context(socket.socket(socket.AF_UNIX))
        daemon = Daemon(
            command, folder / "collectd.log", lambda: not client.connect_ex(f"{folder}/socket")
        )
        yield Collectd(stack.enter_context(daemon), stack.enter_context(client.makefile("rw")))
