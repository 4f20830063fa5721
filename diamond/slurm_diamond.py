"""Slurm metrics for Diamond, on Python 2.7 or 3. See README.md.

Each interval this runs the core, `slurm-collectors feed`, and publishes the batch of values that
it prints. slurm_collectors/cli/feed.py describes those lines.
"""
# mypy: disable-error-code="import-not-found, import-untyped"

import decimal
import os
import re
import select
import shlex
import signal
import subprocess
import time

from diamond.collector import Collector
from diamond.metric import Metric
from diamond.utils.signals import SignalException

DEFAULT_TIMEOUT = 30.0
# The core has this many seconds past its own deadline to start up and to print.
GRACE = 10
# Bytes of the core's stdout, and how much of the end of its stderr is logged.
MAX_BATCH = 64 << 20
MAX_LOG = 8 << 10
MAX_LOG_LINES = 20
# Diamond drops what overflows the queue that all collectors share, so we keep it this short.
MAX_QUEUED = 500
# Seconds that we wait for that queue to shrink.
MAX_STALL = 30
POLL_SECONDS = 0.2

# The core starts each line of its log with a level: `W! sdiag exited with 1`.
LEVEL_PREFIX = re.compile("^[EWID]! ")
SETTINGS = {
    "command": "The slurm-collectors command. Default: this installation's, or the one on PATH",
    "config_file": "The YAML config file of slurm-collectors",
    "sections": "The sections to collect. Default: the config file's",
    "timeout": "The time limit for one collection, in seconds. Default: the config file's",
    "arguments": "More options for slurm-collectors, such as --demo",
}
FLAGS = {"config_file": "--config", "sections": "--only", "timeout": "--timeout"}


class NoBatchError(Exception):
    """The core gave no complete batch."""


class SlurmCollector(Collector):  # type: ignore[misc]
    process = None  # type: subprocess.Popen[bytes] | None
    # The paths of the last batch's `up` series, which read 0 while there is no batch.
    up_paths = ()  # type: tuple[str, ...]

    def get_default_config_help(self):
        # type: () -> dict[str, str]
        help_texts = dict(Collector.get_default_config_help(self))
        help_texts.update(SETTINGS)
        return help_texts

    def get_default_config(self):
        # type: () -> dict[str, object]
        config = dict(Collector.get_default_config(self))
        config["path"] = "slurm"
        config["interval"] = 60
        for key in SETTINGS:
            config[key] = ""
        return config

    def collect(self):
        # type: () -> None
        """Collect once. Only Diamond's signals are raised: other errors respawn us every second."""
        # Diamond's alarm may leave as little as a second. Each step here has its own deadline.
        signal.alarm(0)
        try:
            self.publish_batch(self.run_core())
        except SignalException:
            raise
        except NoBatchError as error:
            self.report_no_values(str(error))
        except Exception as error:
            self.report_no_values("unexpected " + repr(error))

    def report_no_values(self, cause):
        # type: (str) -> None
        self.log.error("%s: no values: %s", self.name, cause)
        for path in self.up_paths:
            self.publish_value(path, "0", int(time.time()))

    def run_core(self):
        # type: () -> bytearray
        """Return the core's complete batch, or raise NoBatchError."""
        if self.process and self.process.poll() is None:
            raise NoBatchError(
                "process %d cannot be killed; check its file systems" % self.process.pid
            )
        timeout = self.timeout_seconds()
        argv = self.command_line()
        self.process = start(argv)
        try:
            stdout, end_of_stderr, ending = read_output(self.process, timeout)
        finally:
            stop(self.process)
        self.relay_log(end_of_stderr)
        if not stdout.endswith(b"\nend\n"):
            raise NoBatchError(argv[0] + " " + ending)
        return stdout

    def setting(self, key):
        # type: (str) -> str
        """Return a setting as it was written. Diamond makes a list of one that has commas."""
        value = self.config[key]
        if isinstance(value, list):
            return ",".join(value)
        return str(value)

    def timeout_seconds(self):
        # type: () -> float
        text = self.setting("timeout")
        if not text:
            return DEFAULT_TIMEOUT
        if not re.match(r"\d+(\.\d+)?$", text):
            raise NoBatchError("timeout takes a number of seconds, not " + text)
        return float(text)

    def command_line(self):
        # type: () -> list[str]
        command = self.setting("command") or find_core()
        # It is either a path, which may have spaces, or a command with arguments.
        argv = [command] if os.path.exists(command) else shlex.split(command)
        argv += ["feed", "diamond"]
        for key, flag in sorted(FLAGS.items()):
            if self.setting(key):
                argv += [flag, self.setting(key)]
        return argv + shlex.split(self.setting("arguments"))

    def relay_log(self, stderr):
        # type: (bytearray) -> None
        """Write the core's log lines to Diamond's log. A line with no level is an error."""
        log_functions = {"W! ": self.log.warning, "I! ": self.log.info, "D! ": self.log.debug}
        for line in to_str(stderr).splitlines()[-MAX_LOG_LINES:]:
            if line:
                write = log_functions.get(line[:3], self.log.error)
                write("%s: %s", self.name, LEVEL_PREFIX.sub("", line))

    # value   slurm.alpha.cluster.cpus_free   229   1798370000
    # health  slurm.alpha.collector.jobs.up
    def publish_batch(self, batch):
        # type: (bytearray) -> None
        up_paths = []
        for line_number, line in enumerate(re.finditer(b"[^\n]+", batch)):
            if line_number % MAX_QUEUED == 0 and not self.wait_for_handlers():
                self.log.error("%s: values were dropped, as a handler is stalled", self.name)
                return
            kind, _, cells = to_str(line.group()).partition("\t")
            if kind == "value":
                path, number, timestamp = cells.split("\t")
                self.publish_value(path, number, int(timestamp))
            elif kind == "health":
                up_paths.append(cells)
        self.up_paths = tuple(up_paths)

    def wait_for_handlers(self):
        # type: () -> bool
        """Wait until the handlers' queues are short. Return False if one is stalled."""
        deadline = monotonic() + MAX_STALL
        queues = [handler.queue for handler in self.handlers if hasattr(handler, "queue")]
        while any(queue.qsize() > MAX_QUEUED for queue in queues):
            if monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True

    def publish_value(self, path, number, timestamp):
        # type: (str, str, int) -> None
        """Do what Diamond's publish() does, but under exactly this path, and with every digit."""
        if not self.is_wanted(path):
            return
        value, decimal_places = parse_number(number)
        metric = Metric(
            path,
            value,
            timestamp=timestamp,
            precision=decimal_places,
            host=host_in(path),
            metric_type="GAUGE",
            ttl=float(self.config["interval"]) * float(self.config["ttl_multiplier"]),
        )
        self.publish_metric(metric)

    def is_wanted(self, path):
        # type: (str) -> bool
        """Apply Diamond's metrics_whitelist, or without one its metrics_blacklist."""
        whitelist = self.config["metrics_whitelist"]
        blacklist = self.config["metrics_blacklist"]
        if whitelist:
            return whitelist.match(path) is not None
        if blacklist:
            return blacklist.match(path) is None
        return True


def parse_number(text):
    # type: (str) -> tuple[float, int]
    """Return the value of `229`, `0.75` or `1e-05`, and the decimal places that it needs."""
    if text.lstrip("-").isdigit():
        return int(text), 0
    exponent = int(decimal.Decimal(text).as_tuple().exponent)
    return float(text), max(0, -exponent)


def host_in(path):
    # type: (str) -> str | None
    """Return the host for handlers that take a path apart. Our paths have the cluster there.

    Metric takes the first match as text, which for a cluster `slurm` is in the prefix. With no
    host it counts dots instead. A subclass would not unpickle in Diamond's queue process.
    """
    prefix, cluster = path.split(".")[:2]
    if cluster in prefix:
        return None
    return cluster


def find_core():
    # type: () -> str
    """Return the command of the installation that this file is in, or else a name for PATH."""
    # Python 2 names the .pyc, which is no symbolic link even if the source is one.
    without_suffix, _ = os.path.splitext(__file__)
    source = os.path.realpath(without_suffix + ".py")
    prefix, share_folder, _ = source.rpartition("/share/slurm-collectors/")
    installed = prefix + "/bin/slurm-collectors"
    if share_folder and os.path.exists(installed):
        return installed
    return "slurm-collectors"


def start(argv):
    # type: (list[str]) -> subprocess.Popen[bytes]
    """Start the core in a process group of its own."""
    # The core has a Python of its own.
    env = {key: text for key, text in os.environ.items() if not key.startswith("PYTHON")}
    try:
        with open(os.devnull) as empty_input:
            return subprocess.Popen(
                argv,
                env=env,
                stdin=empty_input,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                close_fds=True,
                preexec_fn=os.setsid,
            )
    except OSError as error:
        cause = os.strerror(error.errno or 0)
    raise NoBatchError("cannot run %s (%s); set command to its path" % (argv[0], cause))


def read_output(process, timeout):
    # type: (subprocess.Popen[bytes], float) -> tuple[bytearray, bytearray, str]
    """Read until the core ends, or has taken too long, or has printed too much.

    Return its stdout, the end of its stderr, and what became of it, for the message about a batch
    that is not complete.
    """
    assert process.stdout and process.stderr
    started = monotonic()
    stdout = bytearray()
    stderr = bytearray()
    open_pipes = {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr}
    while open_pipes:
        limit = time_limit(stdout, timeout)
        if monotonic() - started > limit:
            return stdout, stderr, "was killed after %g s" % limit
        if len(stdout) > MAX_BATCH:
            return stdout, stderr, "was killed after printing %d MiB" % (MAX_BATCH >> 20)
        # A descendant may hold the pipes open after the core has gone.
        has_ended = process.poll() is not None
        readable, _, _ = select.select(list(open_pipes), [], [], 0 if has_ended else POLL_SECONDS)
        if has_ended and not readable:
            break
        for pipe in readable:
            chunk = os.read(pipe, 1 << 16)
            open_pipes[pipe] += chunk
            if not chunk:
                del open_pipes[pipe]
        del stderr[:-MAX_LOG]
    return stdout, stderr, "ended early"


# timeout  30.0
def time_limit(stdout, timeout):
    # type: (bytearray, float) -> float
    """Return the seconds that the core may run. Once printed, its first line overrides ours."""
    announced = re.match(b"timeout\t([0-9.]+)\n", stdout[:64])
    if announced:
        return float(announced.group(1)) + GRACE
    return timeout + GRACE


def stop(process):
    # type: (subprocess.Popen[bytes]) -> None
    """Kill what is left of the core's process group, and give it a second to end."""
    assert process.stdout and process.stderr
    try:  # noqa: SIM105 (Python 2 has no contextlib.suppress)
        os.killpg(process.pid, signal.SIGKILL)
    except OSError:
        pass
    process.stdout.close()
    process.stderr.close()
    deadline = monotonic() + 1
    while process.poll() is None and monotonic() < deadline:
        time.sleep(0.01)


def monotonic():
    # type: () -> float
    """Return seconds on a clock that cannot step. Python 2 has no time.monotonic."""
    _user, _system, _children_user, _children_system, elapsed = os.times()
    return elapsed


def to_str(data):
    # type: (bytes | bytearray) -> str
    """Return data as the `str` that Diamond expects: bytes on Python 2, and text on Python 3."""
    if str is bytes:  # type: ignore[comparison-overlap]
        return str(data)
    return data.decode("utf-8", "replace")
