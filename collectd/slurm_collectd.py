"""Slurm metrics for collectd's Python plugin, on Python 3.6 or later. See README.md.

Each interval this runs `slurm-collectors feed`, whose module describes the lines read here.
"""

import contextlib
import importlib
import os
import re
import select
import signal
import subprocess
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple

# Built into the daemon. A type checker would take this file's folder for it.
collectd: Any = importlib.import_module("collectd")

# The core has this long past its own deadline to start up and to print.
GRACE = 10
MAX_BATCH, MAX_LOG, MAX_LOG_LINES = 64 << 20, 8 << 10, 20
LEVELS = {"W! ": collectd.warning, "I! ": collectd.info, "D! ": collectd.debug}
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

blocks: List["Block"] = []


class NoBatch(Exception):
    """The core gave no complete batch."""


class Block:
    """One <Module> block."""

    def __init__(self, nodes: Any) -> None:
        self.name = f"slurm-{len(blocks) + 1}" if blocks else "slurm"
        self.command: List[str] = []
        self.arguments: List[str] = []
        self.host, self.interval, self.timeout = "", 60.0, 30.0
        self.mistake, self.is_failing = "", False
        self.health: List[List[str]] = []
        self.process: Optional["subprocess.Popen[bytes]"] = None
        for node in nodes:
            try:
                self.configure(node.key, node.values)
            except ValueError as error:
                # Raised from here, it would keep collectd from starting.
                self.mistake = f"{node.key} in the <Module> block {error}"
        blocks.append(self)
        collectd.register_read(self.read, self.interval, name=self.name)

    def configure(self, key: str, values: Any) -> None:
        key = key.lower()
        words = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
        if key not in map(str.lower, SETTINGS):
            raise ValueError("is unknown; the settings are " + ", ".join(SETTINGS))
        if key == "command":
            self.command = words
        elif key == "arguments":
            self.arguments += words
        elif key == "sections":
            self.arguments += ["--only", ",".join(words)]
        elif len(words) != 1:
            raise ValueError("takes one value")
        elif key == "configfile":
            self.arguments += ["--config", words[0]]
        elif key == "host":
            self.host = words[0]
        elif key == "layout":
            if words[0].lower() not in ("measurement", "instance"):
                raise ValueError('is "measurement" or "instance"')
            self.arguments += ["--layout", words[0].lower()]
        elif not re.fullmatch(r"\d+(\.\d+)?", words[0]) or not float(words[0]):
            raise ValueError("takes a number of seconds above 0")
        elif key == "interval":
            self.interval = float(words[0])
        else:
            self.timeout = float(words[0])
            self.arguments += ["--timeout", words[0]]

    def read(self) -> None:
        """Never raises, since collectd would then double the interval each time."""
        try:
            failure = self.dispatch(self.run_core())
        except Exception as error:
            failure = str(error) if isinstance(error, NoBatch) else f"unexpected {error!r}"
            collectd.error(printable(f"{self.name}: no values: {failure}"))
            for name in self.health:
                self.put(name, 0, int(time.time()))
        if bool(failure) != self.is_failing:
            self.is_failing = bool(failure)
            message = printable(failure or "all sections are collected again")
            collectd.Notification(
                host=self.host_of(self.health[0] if self.health else []),
                plugin=self.name,
                type="gauge",
                type_instance="up",
                severity=collectd.NOTIF_FAILURE if failure else collectd.NOTIF_OKAY,
                message=message.encode()[:255].decode(errors="ignore"),
            ).dispatch()

    def dispatch(self, batch: bytearray) -> str:
        """Returns what failed, if anything."""
        health, failed = [], []
        for kind, *cells in rows(batch):
            if kind == "value":
                self.put(cells[:-2], float(cells[-2]), int(cells[-1]))
            elif kind == "health":
                health.append(cells)
            elif kind == "failed":
                failed.append(cells)
        self.health = health
        return ", ".join(row[0] for row in failed) + f" failed: {failed[0][1]}" if failed else ""

    def host_of(self, name: List[str]) -> str:
        """collectd puts its own name for an empty one."""
        return name[0] and (self.host or name[0]) if len(name) > 3 else self.host or "slurm"

    def put(self, name: List[str], value: float, when: int) -> None:
        collectd.Values(
            host=self.host_of(name),
            plugin=name[-3],
            plugin_instance=name[-2],
            type="gauge",
            type_instance=name[-1],
        ).dispatch(values=[value], time=when, interval=self.interval)

    def run_core(self) -> bytearray:
        if self.mistake:
            raise NoBatch(self.mistake)
        if self.process and self.process.poll() is None:
            raise NoBatch(f"process {self.process.pid} cannot be killed; check its file systems")
        argv = [*(self.command or [find_core()]), "feed", "collectd", *self.arguments]
        self.process = process = start(argv)
        try:
            batch, log, problem = read_output(process, self.timeout)
        finally:
            stop(process)
        lines = log.decode(errors="replace").splitlines()[-MAX_LOG_LINES:]
        texts = [re.sub("^[EWID]! ", "", line) for line in lines]
        for line, text in zip(lines, texts):
            if text:
                LEVELS.get(line[:3], collectd.error)(printable(f"{self.name}: {text}"))
        # The exit status is lost to us, since collectd ignores SIGCHLD.
        if not batch.endswith(b"\nend\n"):
            raise NoBatch(": ".join([f"{argv[0]} {problem}", *texts[-1:]]))
        return batch


def find_core() -> str:
    prefix, inside, _ = os.path.realpath(__file__).rpartition("/share/slurm-collectors/")
    beside = f"{prefix}/bin/slurm-collectors"
    return beside if inside and os.path.exists(beside) else "slurm-collectors"


def start(argv: List[str]) -> "subprocess.Popen[bytes]":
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
        raise NoBatch(f"cannot run {argv[0]} ({cause}); set Command to its path") from None


def read_output(process: Any, timeout: float) -> Tuple[bytearray, bytearray, str]:
    """Its stdout, the end of its stderr, and why the reading stopped."""
    batch, log, started = bytearray(), bytearray(), time.monotonic()
    pipes: Dict[int, bytearray] = {process.stdout.fileno(): batch, process.stderr.fileno(): log}
    poller = select.poll()
    for pipe in pipes:
        poller.register(pipe, select.POLLIN)
    while pipes:
        announced = re.match(rb"timeout\t([\d.]+)\n", batch)
        limit = (float(announced.group(1)) if announced else timeout) + GRACE
        if time.monotonic() - started > limit:
            return batch, log, f"was killed after {limit:g} s"
        if len(batch) > MAX_BATCH:
            return batch, log, f"was killed after printing {MAX_BATCH >> 20} MiB"
        # A descendant may hold the pipes open after the core has gone.
        has_ended = process.poll() is not None
        ready = poller.poll(0 if has_ended else 200)
        if has_ended and not ready:
            break
        for pipe, _ in ready:
            chunk = os.read(pipe, 1 << 16)
            pipes[pipe] += chunk
            if not chunk:
                poller.unregister(pipe)
                del pipes[pipe]
        del log[:-MAX_LOG]
    return batch, log, "ended early"


def stop(process: Any) -> None:
    process.stdout.close()
    process.stderr.close()
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)


def rows(batch: bytearray) -> Iterator[List[str]]:
    """One at a time, so that a large batch leaves no large heap in collectd."""
    for line in re.finditer(b"[^\n]+", batch):
        yield line.group().decode(errors="replace").split("\t")


def printable(text: str) -> str:
    return re.sub("[\x00-\x1f\ud800-\udfff]", " ", text)


collectd.register_config(lambda module: Block(module.children))
collectd.register_init(lambda: blocks or Block(()))
