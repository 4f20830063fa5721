"""A child process that a test starts, waits for and stops."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time

from .roots import ENVIRONMENT

_handed_out = set()


def free_port():
    """A loopback port below the range that outgoing connections draw from.

    Each of pytest's workers has ports of its own, since a daemon binds its port seconds later.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    while True:
        port = random.SystemRandom().randrange(15000 + worker, 32000, workers)
        if port not in _handed_out and not listening(port):
            _handed_out.add(port)
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, timeout=60, every=0.1):
    """Returns the first true value of condition(). `what` is text, or a function that gives it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(every)
    return value


class Daemon:
    """Runs argv in the foreground with its output in `log`. Start it from the main thread."""

    def __init__(self, argv, log, ready=None, env=None, cwd="/"):
        self.argv, self.log, self.ready, self.cwd = list(map(str, argv)), log, ready, cwd
        self.env = {**ENVIRONMENT, **(env or {})}
        self.process = None

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.argv],
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if self.ready:
            try:
                wait_for(self._is_ready, lambda: f"{self.log.stem}:\n{self.output()[-2000:]}")
            except BaseException:
                self.stop(signal.SIGKILL)
                raise
        return self

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.log.stem} ended at once:\n{self.output()[-2000:]}")
        return self.ready()

    def output(self):
        return self.log.read_text(errors="replace")

    def send(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM, timeout=10):
        if self.process is None:
            return
        self.send(signal.SIGCONT)
        self.send(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
