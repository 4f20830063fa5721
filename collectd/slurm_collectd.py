"""Slurm metrics for collectd's Python plugin, on Python 3.6 or later. See README.md.

Each interval this runs the core, `slurm-collectors feed`, and dispatches the batch of values that
it prints. slurm_collectors/cli/feed.py describes those lines.
"""

import contextlib
import importlib
import os
import re
import select
import signal
import subprocess
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

# Built into the daemon. A type checker would take this file's folder for it.
collectd: Any = importlib.import_module("collectd")

# The core has this many seconds past its own deadline to start up and to print.
GRACE = 10
# Bytes of the core's stdout, and how much of the end of its stderr is logged.
MAX_BATCH = 64 << 20
MAX_LOG = 8 << 10
MAX_LOG_LINES = 20
# collectd cuts a notification's message after this many bytes.
MAX_NOTIFICATION = 255
POLL_MILLISECONDS = 200

# The core starts each line of its log with a level: `W! sdiag exited with 1`.
LEVEL_PREFIX = re.compile("^[EWID]! ")
LOG_FUNCTIONS = {"W! ": collectd.warning, "I! ": collectd.info, "D! ": collectd.debug}
SETTINGS = (
    "Command",
    "ConfigFile",
    "Sections",
    "Timeout",
    "Interval",
    "Layout",
    "Host",
    "Arguments",
)

blocks: List["ModuleBlock"] = []


class NoBatchError(Exception):
    """The core gave no complete batch."""


class CoreOutput(NamedTuple):
    stdout: bytearray
    end_of_stderr: bytearray
    ending: str
    """What became of the core, for the message about a batch that is not complete."""


class ModuleBlock:
    """One <Module> block of collectd.conf: its settings, and its read callback.

    A series' `name` is its cells in the batch: the plugin, the plugin instance and the type
    instance. With Layout "measurement", the host comes before them.
    """

    def __init__(self, settings: Any) -> None:
        # collectd needs a different name for each read callback.
        self.name = f"slurm-{len(blocks) + 1}" if blocks else "slurm"
        self.command: List[str] = []
        self.arguments: List[str] = []
        self.host = ""
        self.interval = 60.0
        self.timeout = 30.0
        self.config_error = ""

        self.process: Optional["subprocess.Popen[bytes]"] = None
        self.was_failing = False
        # The names of the last batch's `up` series, which read 0 while there is no batch.
        self.up_series: List[List[str]] = []

        for setting in settings:
            try:
                self.configure(setting.key, setting.values)
            except ValueError as error:
                # Raised from here, it would keep collectd from starting.
                self.config_error = f"{setting.key} in the <Module> block {error}"

    def configure(self, key: str, values: Any) -> None:
        """Apply one line of the block. A ValueError's message continues the setting's name."""
        key = key.lower()
        if key not in [setting.lower() for setting in SETTINGS]:
            raise ValueError("is unknown; the settings are " + ", ".join(SETTINGS))
        words = [as_word(value) for value in values]
        if key == "command":
            self.command = words
        elif key == "arguments":
            self.arguments += words
        elif key == "sections":
            self.arguments += ["--only", ",".join(words)]
        elif len(words) == 1:
            self.configure_single_value(key, words[0])
        else:
            raise ValueError("takes one value")

    def configure_single_value(self, key: str, value: str) -> None:
        if key == "configfile":
            self.arguments += ["--config", value]
        elif key == "host":
            self.host = value
        elif key == "layout":
            layout = value.lower()
            if layout not in ("measurement", "instance"):
                raise ValueError('is "measurement" or "instance"')
            self.arguments += ["--layout", layout]
        elif key == "interval":
            self.interval = parse_seconds(value)
        elif key == "timeout":
            self.timeout = parse_seconds(value)
            self.arguments += ["--timeout", value]

    def read(self) -> None:
        """Collect once. It never raises, since collectd would then double the interval."""
        try:
            batch = self.run_core()
            failure = self.dispatch_batch(batch)
        except NoBatchError as error:
            failure = str(error)
            self.report_no_values(failure)
        except Exception as error:
            failure = f"unexpected {error!r}"
            self.report_no_values(failure)
        is_failing = failure != ""
        if is_failing and not self.was_failing:
            self.notify(collectd.NOTIF_FAILURE, failure)
        elif self.was_failing and not is_failing:
            self.notify(collectd.NOTIF_OKAY, "all sections are collected again")
        self.was_failing = is_failing

    def run_core(self) -> bytearray:
        """Return the core's complete batch, or raise NoBatchError."""
        if self.config_error:
            raise NoBatchError(self.config_error)
        if self.process and self.process.poll() is None:
            raise NoBatchError(
                f"process {self.process.pid} cannot be killed; check its file systems"
            )
        command = self.command or [find_core()]
        self.process = start([*command, "feed", "collectd", *self.arguments])
        try:
            output = read_output(self.process, self.timeout)
        finally:
            stop(self.process)
        log_lines = output.end_of_stderr.decode(errors="replace").splitlines()[-MAX_LOG_LINES:]
        self.relay_log(log_lines)
        # The exit status is lost to us, since collectd ignores SIGCHLD.
        if not output.stdout.endswith(b"\nend\n"):
            cause = f"{command[0]} {output.ending}"
            if log_lines:
                cause += ": " + LEVEL_PREFIX.sub("", log_lines[-1])
            raise NoBatchError(cause)
        return output.stdout

    def relay_log(self, lines: List[str]) -> None:
        """Write the core's log lines to collectd's log. A line with no level is an error."""
        for line in lines:
            write = LOG_FUNCTIONS.get(line[:3], collectd.error)
            message = LEVEL_PREFIX.sub("", line)
            if message:
                write(printable(f"{self.name}: {message}"))

    # value   slurm   alpha~cluster         cpus_free   229   1798370000
    # health  slurm   alpha~collector~jobs  up
    # failed  jobs    squeue exited with 1
    def dispatch_batch(self, batch: bytearray) -> str:
        """Dispatch the values. Return which sections failed and why the first did, or ""."""
        up_series = []
        failed_sections = []
        causes = []
        for kind, *cells in rows(batch):
            if kind == "value":
                *name, value, timestamp = cells
                self.dispatch_value(name, float(value), int(timestamp))
            elif kind == "health":
                up_series.append(cells)
            elif kind == "failed":
                section, cause = cells
                failed_sections.append(section)
                causes.append(cause)
        self.up_series = up_series
        if not failed_sections:
            return ""
        return f"{', '.join(failed_sections)} failed: {causes[0]}"

    def dispatch_value(self, name: List[str], value: float, timestamp: int) -> None:
        plugin, plugin_instance, type_instance = name[-3:]
        collectd.Values(
            host=self.host_of(name),
            plugin=plugin,
            plugin_instance=plugin_instance,
            type="gauge",
            type_instance=type_instance,
        ).dispatch(values=[value], time=timestamp, interval=self.interval)

    def host_of(self, name: List[str]) -> str:
        """Return a series' host. For an empty one, collectd puts this machine's name."""
        names_its_host = len(name) > 3
        if not names_its_host:
            return self.host or "slurm"
        cluster = name[0]
        if not cluster:
            # The series describes this machine, which the setting Host does not rename.
            return ""
        return self.host or cluster

    def report_no_values(self, cause: str) -> None:
        collectd.error(printable(f"{self.name}: no values: {cause}"))
        for name in self.up_series:
            self.dispatch_value(name, 0, int(time.time()))

    def notify(self, severity: int, message: str) -> None:
        first_up_series = self.up_series[0] if self.up_series else []
        encoded = printable(message).encode()
        collectd.Notification(
            host=self.host_of(first_up_series),
            plugin=self.name,
            type="gauge",
            type_instance="up",
            severity=severity,
            # collectd's own cut could fall in the middle of a character.
            message=encoded[:MAX_NOTIFICATION].decode(errors="ignore"),
        ).dispatch()


def as_word(value: Any) -> str:
    """Return a config value as text. collectd passes every number as a float."""
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)


def parse_seconds(text: str) -> float:
    is_number = re.fullmatch(r"\d+(\.\d+)?", text)
    if not is_number or float(text) == 0:
        raise ValueError("takes a number of seconds above 0")
    return float(text)


def find_core() -> str:
    """Return the command of the installation that this file is in, or else a name for PATH."""
    prefix, share_folder, _ = os.path.realpath(__file__).rpartition("/share/slurm-collectors/")
    installed = f"{prefix}/bin/slurm-collectors"
    if share_folder and os.path.exists(installed):
        return installed
    return "slurm-collectors"


def start(argv: List[str]) -> "subprocess.Popen[bytes]":
    """Start the core in a process group of its own."""
    try:
        return subprocess.Popen(
            # With no LANG, Python 3.6 would encode these as ASCII.
            [word.encode("utf-8", "surrogateescape") for word in argv],
            # The core has a Python of its own.
            env={key: text for key, text in os.environ.items() if not key.startswith("PYTHON")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise NoBatchError(f"cannot run {argv[0]} ({cause}); set Command to its path") from None


def read_output(process: Any, timeout: float) -> CoreOutput:
    """Read until the core ends, or has taken too long, or has printed too much."""
    started = time.monotonic()
    stdout = bytearray()
    stderr = bytearray()
    open_pipes: Dict[int, bytearray] = {
        process.stdout.fileno(): stdout,
        process.stderr.fileno(): stderr,
    }
    poller = select.poll()
    for pipe in open_pipes:
        poller.register(pipe, select.POLLIN)
    while open_pipes:
        limit = time_limit(stdout, timeout)
        if time.monotonic() - started > limit:
            return CoreOutput(stdout, stderr, f"was killed after {limit:g} s")
        if len(stdout) > MAX_BATCH:
            return CoreOutput(stdout, stderr, f"was killed after printing {MAX_BATCH >> 20} MiB")
        # A descendant may hold the pipes open after the core has gone.
        has_ended = process.poll() is not None
        events = poller.poll(0 if has_ended else POLL_MILLISECONDS)
        if has_ended and not events:
            break
        for pipe, _ in events:
            chunk = os.read(pipe, 1 << 16)
            open_pipes[pipe] += chunk
            if not chunk:
                poller.unregister(pipe)
                del open_pipes[pipe]
        del stderr[:-MAX_LOG]
    return CoreOutput(stdout, stderr, "ended early")


# timeout  30.0
def time_limit(stdout: bytearray, timeout: float) -> float:
    """Return the seconds that the core may run. Once printed, its first line overrides ours."""
    announced = re.match(rb"timeout\t([\d.]+)\n", stdout)
    if announced:
        return float(announced.group(1)) + GRACE
    return timeout + GRACE


def stop(process: Any) -> None:
    """Kill what is left of the core's process group."""
    process.stdout.close()
    process.stderr.close()
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)


def rows(batch: bytearray) -> Iterator[List[str]]:
    """Yield each line's cells, one at a time, so that no large heap is left in collectd."""
    for line in re.finditer(b"[^\n]+", batch):
        yield line.group().decode(errors="replace").split("\t")


def printable(text: str) -> str:
    """Return text without control characters and surrogates, which collectd cannot take."""
    return re.sub("[\x00-\x1f\ud800-\udfff]", " ", text)


def add_block(settings: Any) -> None:
    block = ModuleBlock(settings)
    blocks.append(block)
    collectd.register_read(block.read, block.interval, name=block.name)


def on_config(module: Any) -> None:
    add_block(module.children)


def on_init() -> None:
    """Collect with the defaults if collectd.conf imports this file but has no block for it."""
    if not blocks:
        add_block([])


collectd.register_config(on_config)
collectd.register_init(on_init)
