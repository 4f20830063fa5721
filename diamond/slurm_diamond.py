"""Slurm metrics for Diamond, on Python 2.7 or 3. See README.md.

Each interval this runs `slurm-collectors feed`, whose module describes the lines read here.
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

# The core has this long past its own deadline to start up and to print.
GRACE = 10
MAX_BATCH, MAX_LOG, MAX_LOG_LINES = 64 << 20, 8 << 10, 20
# Diamond drops what overflows the queue that all collectors share, so we keep it this short.
MAX_QUEUED = 500
MAX_STALL = 30
SETTINGS = {
    "command": "The slurm-collectors command. Else that of this file's installation, or PATH's",
    "config_file": "The YAML file of slurm-collectors",
    "sections": "What to collect, in place of the file's sections",
    "timeout": "The deadline of a collection in seconds, in place of the file's",
    "arguments": "More options, such as --demo",
}
FLAGS = {"config_file": "--config", "sections": "--only", "timeout": "--timeout"}


class NoBatch(Exception):
    """The core gave no complete batch."""


class SlurmCollector(Collector):  # type: ignore[misc]
    process = None  # type: subprocess.Popen[bytes] | None
    health = ()  # type: tuple[str, ...]

    def get_default_config_help(self):
        # type: () -> dict[str, str]
        return dict(Collector.get_default_config_help(self), **SETTINGS)

    def get_default_config(self):
        # type: () -> dict[str, object]
        ours = dict.fromkeys(SETTINGS, "")
        return dict(Collector.get_default_config(self), path="slurm", interval=60, **ours)

    def collect(self):
        # type: () -> None
        """Raises only Diamond's signals: after any other error it respawns us every second."""
        # Diamond's alarm may leave as little as a second. Each step here has its own deadline.
        signal.alarm(0)
        try:
            self.publish_batch(self.run_core())
        except SignalException:
            raise
        except Exception as error:
            failure = error if isinstance(error, NoBatch) else "unexpected " + repr(error)
            self.log.error("%s: no values: %s", self.name, failure)
            for path in self.health:
                self.put(path, "0", int(time.time()))

    def publish_batch(self, batch):
        # type: (bytearray) -> None
        health = []
        for number, line in enumerate(re.finditer(b"[^\n]+", batch)):
            if number % MAX_QUEUED == 0 and not self.wait_for_handlers():
                self.log.error("%s: values were dropped, as a handler is stalled", self.name)
                return
            cells = native(line.group()).split("\t")
            if cells[0] == "value":
                self.put(cells[1], cells[2], int(cells[3]))
            elif cells[0] == "health":
                health.append(cells[1])
        self.health = tuple(health)

    def wait_for_handlers(self):
        # type: () -> bool
        deadline = clock() + MAX_STALL
        queues = [handler.queue for handler in self.handlers if hasattr(handler, "queue")]
        while any(queue.qsize() > MAX_QUEUED for queue in queues):
            if clock() > deadline:
                return False
            time.sleep(0.02)
        return True

    def put(self, path, number, when):
        # type: (str, str, int) -> None
        """Like publish(), but under the whole path given, and with every digit."""
        wanted, unwanted = self.config["metrics_whitelist"], self.config["metrics_blacklist"]
        if not wanted.match(path) if wanted else unwanted and unwanted.match(path):
            return
        is_whole = number.lstrip("-").isdigit()
        metric = Metric(
            path,
            int(number) if is_whole else float(number),
            timestamp=when,
            precision=0 if is_whole else max(0, -int(decimal.Decimal(number).as_tuple().exponent)),
            host=host_in(path),
            metric_type="GAUGE",
            ttl=float(self.config["interval"]) * float(self.config["ttl_multiplier"]),
        )
        self.publish_metric(metric)

    def setting(self, key):
        # type: (str) -> str
        """Diamond splits a value at its commas."""
        value = self.config[key]
        return ",".join(value) if isinstance(value, list) else str(value)

    def command_line(self):
        # type: () -> list[str]
        command = self.setting("command") or find_core()
        argv = [command] if os.path.exists(command) else shlex.split(command)
        argv += ["feed", "diamond"]
        for key, flag in sorted(FLAGS.items()):
            if self.setting(key):
                argv += [flag, self.setting(key)]
        return argv + shlex.split(self.setting("arguments"))

    def run_core(self):
        # type: () -> bytearray
        if self.process and self.process.poll() is None:
            raise NoBatch("process %d cannot be killed; check its file systems" % self.process.pid)
        timeout = self.setting("timeout") or "30"
        if not re.match(r"\d+(\.\d+)?$", timeout):
            raise NoBatch("timeout takes a number of seconds, not " + timeout)
        argv = self.command_line()
        self.process = process = start(argv)
        try:
            batch, log, problem = read_output(process, float(timeout))
        finally:
            stop(process)
        levels = {"W! ": self.log.warning, "I! ": self.log.info, "D! ": self.log.debug}
        for line in filter(None, native(log).splitlines()[-MAX_LOG_LINES:]):
            levels.get(line[:3], self.log.error)("%s: %s", self.name, re.sub("^[EWID]! ", "", line))
        if not batch.endswith(b"\nend\n"):
            raise NoBatch(argv[0] + " " + problem)
        return batch


def host_in(path):
    # type: (str) -> str | None
    """Handlers that take a path apart look for the host in it. Ours has the cluster there.

    Metric takes the first match as text, which for a cluster `slurm` is in the prefix. With no
    host it counts dots instead. A subclass would not unpickle in Diamond's queue process.
    """
    prefix, host = path.split(".")[:2]
    return None if host in prefix else host


def find_core():
    # type: () -> str
    # Python 2 names the .pyc, which is no symbolic link even if the source is one.
    source = os.path.realpath(os.path.splitext(__file__)[0] + ".py")
    prefix, inside, _ = source.rpartition("/share/slurm-collectors/")
    beside = prefix + "/bin/slurm-collectors"
    return beside if inside and os.path.exists(beside) else "slurm-collectors"


def start(argv):
    # type: (list[str]) -> subprocess.Popen[bytes]
    # The core has a Python of its own.
    env = {key: text for key, text in os.environ.items() if not key.startswith("PYTHON")}
    try:
        with open(os.devnull) as nothing:
            return subprocess.Popen(
                argv,
                env=env,
                stdin=nothing,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                close_fds=True,
                preexec_fn=os.setsid,
            )
    except OSError as error:
        cause = os.strerror(error.errno or 0)
    raise NoBatch("cannot run %s (%s); set command to its path" % (argv[0], cause))


def read_output(process, timeout):
    # type: (subprocess.Popen[bytes], float) -> tuple[bytearray, bytearray, str]
    """Its stdout, the end of its stderr, and why the reading stopped."""
    assert process.stdout and process.stderr
    batch, log, started = bytearray(), bytearray(), clock()
    pipes = {process.stdout.fileno(): batch, process.stderr.fileno(): log}
    while pipes:
        announced = re.match(b"timeout\t([0-9.]+)\n", batch[:64])
        limit = (float(announced.group(1)) if announced else timeout) + GRACE
        if clock() - started > limit:
            return batch, log, "was killed after %g s" % limit
        if len(batch) > MAX_BATCH:
            return batch, log, "was killed after printing %d MiB" % (MAX_BATCH >> 20)
        # A descendant may hold the pipes open after the core has gone.
        has_ended = process.poll() is not None
        ready = select.select(list(pipes), [], [], 0 if has_ended else 0.2)[0]
        if has_ended and not ready:
            break
        for pipe in ready:
            chunk = os.read(pipe, 1 << 16)
            pipes[pipe] += chunk
            if not chunk:
                del pipes[pipe]
        del log[:-MAX_LOG]
    return batch, log, "ended early"


def stop(process):
    # type: (subprocess.Popen[bytes]) -> None
    assert process.stdout and process.stderr
    try:  # noqa: SIM105 (Python 2 has no contextlib.suppress)
        os.killpg(process.pid, signal.SIGKILL)
    except OSError:
        pass
    process.stdout.close()
    process.stderr.close()
    deadline = clock() + 1
    while process.poll() is None and clock() < deadline:
        time.sleep(0.01)


def clock():
    # type: () -> float
    """Monotonic seconds, on Python 2 as well."""
    return os.times()[4]


def native(data):
    # type: (bytes | bytearray) -> str
    """Diamond's paths and messages are bytes on Python 2, and text on Python 3."""
    return str(data) if str is bytes else data.decode("utf-8", "replace")  # type: ignore[comparison-overlap]
