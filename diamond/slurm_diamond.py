"""Slurm metrics for Diamond, on Python 2.7 or 3. See README.md.

Each interval this asks the core, `slurm-collectors feed`, for a batch of values, and publishes
them. The core is a child process, which stays between collections if it can.
slurm_collectors/cli/feed.py describes its lines.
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
# The core has this many seconds past its own deadline to start up and to print. One that has
# stayed has as long to begin its answer.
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
# How a complete batch ends, and one after which the core waits to be asked again.
END = b"\nend\n"
STAY_AND_END = b"\nstay\nend\n"

# The core starts each line of its log with a level: `W! sdiag exited with 1`.
LEVEL_PREFIX = re.compile("^[EWID]! ")
SETTINGS = {
    "command": "The slurm-collectors command. Default: this installation's, or the one on PATH",
    "config_file": "The YAML config file of slurm-collectors",
    "sections": "The sections to collect. Default: the config file's",
    "timeout": "The time limit for one collection, in seconds. Default: the config file's",
    "arguments": "More options for slurm-collectors, such as --demo",
    "persistent": "False starts slurm-collectors anew for each collection. Default: True",
}
FLAGS = {"config_file": "--config", "sections": "--only", "timeout": "--timeout"}


class NoBatchError(Exception):
    """The core gave no complete batch."""


class Core(object):
    """One process of the core, in a process group of its own."""

    def __init__(self, argv, may_stay):
        # type: (list[str], bool) -> None
        self.argv = argv
        self.may_stay = may_stay
        # It has given a batch, and waits to be asked for the next.
        self.is_waiting = False
        self.stdout, stdout_of_core = os.pipe()
        # The core has a Python of its own.
        env = {key: text for key, text in os.environ.items() if not key.startswith("PYTHON")}
        if may_stay:
            env["SLURM_COLLECTORS_STAY"] = str(os.fstat(self.stdout).st_ino)
        try:
            self.process = subprocess.Popen(
                argv,
                env=env,
                stdin=subprocess.PIPE,
                stdout=stdout_of_core,
                stderr=subprocess.PIPE,
                close_fds=True,
                preexec_fn=os.setsid,
            )
        except OSError as error:
            os.close(self.stdout)
            cause = os.strerror(error.errno or 0)
            message = "cannot run %s (%s); set command to its path" % (argv[0], cause)
            raise NoBatchError(message)  # noqa: B904 (for Python 2)
        finally:
            os.close(stdout_of_core)
        assert self.process.stdin and self.process.stderr
        self.stdin = self.process.stdin
        self.stderr = self.process.stderr
        if not may_stay:
            self.stdin.close()

    def ask_again(self):
        # type: () -> tuple[bytearray, bytearray, str]
        """Ask a waiting core for a batch. If it prints nothing, a new core must take its place."""
        return self.receive(GRACE, request=b"\n")

    def receive(self, seconds_to_begin, request=b""):
        # type: (float, bytes) -> tuple[bytearray, bytearray, str]
        """Return what read_output() does. Unless the core then waits, kill its group."""
        self.is_waiting = False
        try:
            if request:
                self.send(request)
            stdout, end_of_stderr, ending = self.read_output(seconds_to_begin)
            self.is_waiting = stdout.endswith(STAY_AND_END)
            return stdout, end_of_stderr, ending
        finally:
            if not self.is_waiting:
                self.kill()

    def send(self, request):
        # type: (bytes) -> None
        try:  # noqa: SIM105 (Python 2 has no contextlib.suppress)
            os.write(self.stdin.fileno(), request)
        except OSError:
            pass  # It has ended, so it will print nothing.

    def read_output(self, seconds_to_begin):
        # type: (float) -> tuple[bytearray, bytearray, str]
        """Read until the core waits or ends, or has taken too long, or has printed too much.

        Return its stdout, the end of its stderr, and what became of it, for the message about a
        batch that is not complete.
        """
        started = monotonic()
        stdout = bytearray()
        stderr = bytearray()
        open_pipes = {self.stdout: stdout, self.stderr.fileno(): stderr}
        while open_pipes:
            limit = announced_time_limit(stdout) or seconds_to_begin
            if monotonic() - started > limit:
                return stdout, stderr, "was killed after %g s" % limit
            if len(stdout) > MAX_BATCH:
                return stdout, stderr, "was killed after printing %d MiB" % (MAX_BATCH >> 20)
            # A descendant may hold the pipes open after the core has gone.
            is_done = stdout.endswith(STAY_AND_END) or not self.is_running()
            readable, _, _ = select.select(list(open_pipes), [], [], 0 if is_done else POLL_SECONDS)
            if is_done and not readable:
                break
            for pipe in readable:
                chunk = os.read(pipe, 1 << 16)
                open_pipes[pipe] += chunk
                if not chunk:
                    del open_pipes[pipe]
            del stderr[:-MAX_LOG]
        return stdout, stderr, "ended early"

    def is_running(self):
        # type: () -> bool
        return self.process.poll() is None

    def kill(self):
        # type: () -> None
        """Kill what is left of the core's process group, and give it a second to end."""
        self.is_waiting = False
        try:  # noqa: SIM105 (Python 2 has no contextlib.suppress)
            os.killpg(self.process.pid, signal.SIGKILL)
        except OSError:
            pass
        os.close(self.stdout)
        self.stdin.close()
        self.stderr.close()
        deadline = monotonic() + 1
        while self.is_running() and monotonic() < deadline:
            time.sleep(0.01)


class SlurmCollector(Collector):  # type: ignore[misc]
    core = None  # type: Core | None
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
            self.look_up_publishing_settings()
            self.publish_batch(self.run_core())
        except SignalException:
            raise
        except NoBatchError as error:
            self.report_no_values(str(error))
        except Exception as error:
            self.report_no_values("unexpected " + repr(error))

    def look_up_publishing_settings(self):
        # type: () -> None
        """Take what each value needs from Diamond's config, which is slow to look things up in."""
        self.whitelist = self.config["metrics_whitelist"]
        self.blacklist = self.config["metrics_blacklist"]
        self.ttl = float(self.config["interval"]) * float(self.config["ttl_multiplier"])

    def report_no_values(self, cause):
        # type: (str) -> None
        self.log.error("%s: no values: %s", self.name, cause)
        for path in self.up_paths:
            self.publish_value(path, "0", int(time.time()))

    def run_core(self):
        # type: () -> bytearray
        """Return the core's complete batch, or raise NoBatchError."""
        timeout = self.timeout_seconds()
        argv = self.command_line()
        may_stay = self.is_persistent()
        stdout = bytearray()
        core = self.core
        if core and core.is_waiting and (core.argv, core.may_stay) != (argv, may_stay):
            # Diamond has reloaded its config.
            core.kill()
        if core and core.is_waiting:
            stdout, end_of_stderr, ending = core.ask_again()
            self.relay_log(end_of_stderr)
        if not stdout:
            stdout, end_of_stderr, ending = self.start_core(argv, may_stay).receive(timeout + GRACE)
            self.relay_log(end_of_stderr)
        if not stdout.endswith(END):
            raise NoBatchError(argv[0] + " " + ending)
        return stdout

    def start_core(self, argv, may_stay):
        # type: (list[str], bool) -> Core
        if self.core and self.core.is_running():
            pid = self.core.process.pid
            raise NoBatchError("process %d cannot be killed; check its file systems" % pid)
        self.core = Core(argv, may_stay)
        return self.core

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

    def is_persistent(self):
        # type: () -> bool
        text = self.setting("persistent")
        if text.lower() in ("", "true", "yes", "on"):
            return True
        if text.lower() in ("false", "no", "off"):
            return False
        raise NoBatchError("persistent is True or False, not " + text)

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
            ttl=self.ttl,
        )
        self.publish_metric(metric)

    def is_wanted(self, path):
        # type: (str) -> bool
        """Apply Diamond's metrics_whitelist, or without one its metrics_blacklist."""
        if self.whitelist:
            return self.whitelist.match(path) is not None
        if self.blacklist:
            return self.blacklist.match(path) is None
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


# timeout  30.0
def announced_time_limit(stdout):
    # type: (bytearray) -> float | None
    """Return the seconds that the core may take by its first line, once it has printed that."""
    announced = re.match(b"timeout\t([0-9.]+)\n", stdout[:64])
    if not announced:
        return None
    return float(announced.group(1)) + GRACE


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
