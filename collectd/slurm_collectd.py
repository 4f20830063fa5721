"""Slurm metrics for collectd's Python plugin, on Python 3.6 or later. See README.md.

Each interval this asks the core, `slurm-collectors feed`, for a batch of values, and dispatches
them. The core is a child process, which stays between collections if it can.
slurm_collectors/cli/feed.py describes its lines.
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

# The core has this many seconds past its own deadline to start up and to print. One that has
# stayed has as long to begin its answer.
GRACE = 10
# When collectd stops, a core that has stayed gets this many seconds for its plugins' clean-up.
EXIT_SECONDS = 2
# Bytes of the core's stdout, and how much of the end of its stderr is logged.
MAX_BATCH = 64 << 20
MAX_LOG = 8 << 10
MAX_LOG_LINES = 20
# collectd cuts a notification's message after this many bytes.
MAX_NOTIFICATION = 255
POLL_MILLISECONDS = 200
# How a complete batch ends, and one after which the core waits to be asked again.
END = b"\nend\n"
STAY_AND_END = b"\nstay\nend\n"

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
    "Persistent",
)

blocks: List["ModuleBlock"] = []


class NoBatchError(Exception):
    """The core gave no complete batch."""


class CoreOutput(NamedTuple):
    stdout: bytearray
    end_of_stderr: bytearray
    ending: str
    """What became of the core, for the message about a batch that is not complete."""

    def log_lines(self) -> List[str]:
        return self.end_of_stderr.decode(errors="replace").splitlines()[-MAX_LOG_LINES:]


class Core:
    """One process of the core, in a process group of its own."""

    def __init__(self, argv: List[str], may_stay: bool) -> None:
        self.is_waiting = False
        """It has given a batch, and waits to be asked for the next."""
        self.stdout, stdout_of_core = os.pipe()
        # The core has a Python of its own.
        env = {key: text for key, text in os.environ.items() if not key.startswith("PYTHON")}
        if may_stay:
            env["SLURM_COLLECTORS_STAY"] = str(os.fstat(self.stdout).st_ino)
        try:
            process = subprocess.Popen(
                # With no LANG, Python 3.6 would encode these as ASCII.
                [word.encode("utf-8", "surrogateescape") for word in argv],
                env=env,
                stdin=subprocess.PIPE,
                stdout=stdout_of_core,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            os.close(self.stdout)
            cause = os.strerror(error.errno or 0)
            raise NoBatchError(f"cannot run {argv[0]} ({cause}); set Command to its path") from None
        finally:
            os.close(stdout_of_core)
        self.process: Any = process
        if not may_stay:
            self.close_stdin()

    def ask_again(self) -> CoreOutput:
        """Ask a waiting core for a batch. If it prints nothing, a new core must take its place."""
        self.is_waiting = False
        try:
            os.write(self.process.stdin.fileno(), b"\n")
        except BrokenPipeError:
            # It has ended, maybe so long ago that its pid is another's by now.
            self.close_pipes()
            return CoreOutput(bytearray(), bytearray(), "has ended")
        return self.receive(seconds_to_begin=GRACE)

    def receive(self, seconds_to_begin: float) -> CoreOutput:
        """Return the core's output. Unless it then waits, kill what is left of its group."""
        try:
            output = self.read_output(seconds_to_begin)
            self.is_waiting = output.stdout.endswith(STAY_AND_END)
            return output
        finally:
            if not self.is_waiting:
                self.kill()

    def read_output(self, seconds_to_begin: float) -> CoreOutput:
        """Read until the core waits or ends, or has taken too long, or has printed too much."""
        started = time.monotonic()
        stdout = bytearray()
        stderr = bytearray()
        open_pipes: Dict[int, bytearray] = {
            self.stdout: stdout,
            self.process.stderr.fileno(): stderr,
        }
        poller = select.poll()
        for pipe in open_pipes:
            poller.register(pipe, select.POLLIN)
        while open_pipes:
            limit = announced_time_limit(stdout) or seconds_to_begin
            if time.monotonic() - started > limit:
                return CoreOutput(stdout, stderr, f"was killed after {limit:g} s")
            if len(stdout) > MAX_BATCH:
                ending = f"was killed after printing {MAX_BATCH >> 20} MiB"
                return CoreOutput(stdout, stderr, ending)
            # A descendant may hold the pipes open after the core has gone.
            is_done = stdout.endswith(STAY_AND_END) or not self.is_running()
            events = poller.poll(0 if is_done else POLL_MILLISECONDS)
            if is_done and not events:
                break
            for pipe, _ in events:
                chunk = os.read(pipe, 1 << 16)
                open_pipes[pipe] += chunk
                if not chunk:
                    poller.unregister(pipe)
                    del open_pipes[pipe]
            del stderr[:-MAX_LOG]
        return CoreOutput(stdout, stderr, "ended early")

    def close_stdin(self) -> None:
        self.process.stdin.close()

    def is_running(self) -> bool:
        return self.process.poll() is None

    def dismiss(self) -> None:
        """Tell a waiting core to exit, and kill it if it does not."""
        self.is_waiting = False
        self.close_stdin()
        try:
            self.process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        """Kill the core's process group."""
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.close_pipes()

    def close_pipes(self) -> None:
        """Close our ends of the pipes, and give the process a second to end."""
        os.close(self.stdout)
        self.close_stdin()
        self.process.stderr.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)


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
        self.is_persistent = True
        self.config_error = ""

        self.core: Optional[Core] = None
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
        elif key == "persistent":
            self.is_persistent = parse_boolean(value)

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
        command = self.command or [find_core()]
        output = None
        if self.core and self.core.is_waiting:
            output = self.core.ask_again()
            self.relay_log(output.log_lines())
        if not output or not output.stdout:
            output = self.start_core(command).receive(seconds_to_begin=self.timeout + GRACE)
            self.relay_log(output.log_lines())
        # The exit status is lost to us, since collectd ignores SIGCHLD.
        if not output.stdout.endswith(END):
            cause = f"{command[0]} {output.ending}"
            if output.log_lines():
                cause += ": " + LEVEL_PREFIX.sub("", output.log_lines()[-1])
            raise NoBatchError(cause)
        return output.stdout

    def start_core(self, command: List[str]) -> Core:
        if self.core and self.core.is_running():
            pid = self.core.process.pid
            raise NoBatchError(f"process {pid} cannot be killed; check its file systems")
        self.core = Core([*command, "feed", "collectd", *self.arguments], self.is_persistent)
        return self.core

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
        notification = collectd.Notification(
            host=self.host_of(first_up_series),
            plugin=self.name,
            type="gauge",
            type_instance="up",
            severity=severity,
            # collectd's own cut could fall in the middle of a character.
            message=encoded[:MAX_NOTIFICATION].decode(errors="ignore"),
        )
        # collectd raises this if no plugin takes notifications. The log has the failure anyway.
        with contextlib.suppress(RuntimeError):
            notification.dispatch()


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


def parse_boolean(text: str) -> bool:
    """Return a setting's truth. collectd has made `True` or `False` of one that is not quoted."""
    if text.lower() in ("true", "yes", "on"):
        return True
    if text.lower() in ("false", "no", "off"):
        return False
    raise ValueError("is true or false")


def find_core() -> str:
    """Return the command of the installation that this file is in, or else a name for PATH."""
    prefix, share_folder, _ = os.path.realpath(__file__).rpartition("/share/slurm-collectors/")
    installed = f"{prefix}/bin/slurm-collectors"
    if share_folder and os.path.exists(installed):
        return installed
    return "slurm-collectors"


# timeout  30.0
def announced_time_limit(stdout: bytearray) -> Optional[float]:
    """Return the seconds that the core may take by its first line, once it has printed that."""
    announced = re.match(rb"timeout\t([\d.]+)\n", stdout)
    if not announced:
        return None
    return float(announced.group(1)) + GRACE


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


def on_shutdown() -> None:
    for block in blocks:
        if block.core and block.core.is_waiting:
            block.core.dismiss()


collectd.register_config(on_config)
collectd.register_init(on_init)
collectd.register_shutdown(on_shutdown)
