"""Takes all agents through each fault in turn, and notes what happened when.

The calls of Slurm's commands set the pace, so no step waits for a store to write.
"""

import contextlib
import errno
import signal
import subprocess
import time
from typing import NamedTuple

from ..lab.daemon import wait_for
from .harness import INTERVAL, Call
from .service import Service

CLOCK_STEP = 600

# Those that fail print true rows first, which a careless reader would add up.
SABOTAGE = {
    "command hangs": 'real "$@" | head -n 4; exec sleep 300',
    "command ignores SIGTERM": 'trap "" TERM INT HUP; real "$@" | head -n 4; sleep 300',
    "command leaves a grandchild": '(trap "" TERM HUP; sleep 300 &)',
    "command floods stderr": "yes 'squeue: error: again' | head -c 20000000 >&2",
    "command dies mid-line": 'real "$@" | head -n 4 | head -c -20; kill -KILL $$',
    "command dies between lines": 'real "$@" | head -n 4; kill -KILL $$',
    "core killed while reading": "sleep 300 & kill -KILL $PPID; exit",
    "core killed mid-batch": "touch cut",
}


class Episode(NamedTuple):
    """One fault, as one agent met it."""

    start: float
    faulty: Call
    mended: float
    recovery: Call
    strays: list
    logged: int
    """The characters that the agent's log grew by."""
    state_written: float
    """When the state file had last been written, as the fault ended."""


class FaultScenarios:
    def __init__(self, cluster, harnesses, disk):
        self.daemons, self.harnesses, self.disk = cluster.daemons, harnesses, disk
        self.restarts, self._down_since = 0, None

    def run(self):
        """The episodes, by fault and harness."""
        self._each(lambda harness: harness.finished(0))
        lasting = {
            # First, since it makes the controller save its state.
            "controller restarted": self._restarted(),
            "controller frozen": self._frozen(),
            "controller killed": self._down("slurmctld", signal.SIGKILL),
            "slurmdbd down": self._down("slurmdbd", signal.SIGKILL),
            "state read-only": mounted(self.disk, "--bind", "-o", "ro", self.disk),
            "state full": filled(self.disk),
        }
        episodes = {name: self._endure(fault) for name, fault in lasting.items()}
        for name, shell in SABOTAGE.items():
            episodes[name] = self._endure(contextlib.nullcontext(), shell)
        episodes["clock steps back"] = self._endure(self._stepped_back())
        return episodes

    def _endure(self, fault, shell=None):
        """A sabotaged command strikes once. Any other fault lasts until all agents have met it."""
        start = time.time()
        logs = {harness: len(harness.agent.log()) for harness in self.harnesses}
        with fault:
            begun = time.time()
            if shell:
                for harness in self.harnesses:
                    harness.arm(shell)
                faulty = self._each(lambda harness: harness.finished(start, "sabotaged"))
            else:
                faulty = self._each(lambda harness: harness.finished(begun))
            written = {harness: harness.state_file.stat().st_mtime for harness in self.harnesses}
        mended = {
            harness: faulty[harness].time if shell else time.time() for harness in self.harnesses
        }
        recovery = self._each(lambda harness: harness.finished(mended[harness]))
        return {
            harness: Episode(
                start,
                faulty[harness],
                mended[harness],
                recovery[harness],
                harness.strays(start, recovery[harness].time - 1),
                len(harness.agent.log()) - logs[harness],
                written[harness],
            )
            for harness in self.harnesses
        }

    def _each(self, find):
        found = {}

        def has_all():
            self._restart_service()
            found.update(
                (harness, find(harness)) for harness in self.harnesses if not found.get(harness)
            )
            return all(found.values())

        def logs():
            late = (harness.agent for harness in self.harnesses if not found[harness])
            return "\n".join(f"{type(agent).__name__}:\n{agent.log()[-2000:]}" for agent in late)

        wait_for(has_all, logs, 90, 0.2)
        return found

    def _restart_service(self):
        """As systemd would, but sooner. The agents see to their own cores."""
        daemon = next(
            harness.agent.daemon for harness in self.harnesses if isinstance(harness.agent, Service)
        )
        if daemon.process.poll() is None:
            return
        self._down_since = self._down_since or time.monotonic()
        if time.monotonic() - self._down_since > INTERVAL:
            self.restarts, self._down_since = self.restarts + 1, None
            daemon.start()

    @contextlib.contextmanager
    def _restarted(self):
        self.daemons["slurmctld"].stop()
        self.daemons["slurmctld"].start()
        yield

    @contextlib.contextmanager
    def _frozen(self):
        self.daemons["slurmctld"].send(signal.SIGSTOP)
        yield
        self.daemons["slurmctld"].send(signal.SIGCONT)

    @contextlib.contextmanager
    def _down(self, name, number):
        self.daemons[name].stop(number)
        yield
        self.daemons[name].start()

    @contextlib.contextmanager
    def _stepped_back(self):
        for harness in self.harnesses:
            harness.set_clock_back(CLOCK_STEP)
        yield


@contextlib.contextmanager
def mounted(folder, *how):
    """Root ignores permissions, so only a file system can refuse it."""
    subprocess.run(["mount", *how, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(disk):
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        # Again and again, as a collection that was under way gives back the space of its journal.
        for _ in range(10):
            try:
                while True:
                    file.write(bytes(4096))
            except OSError as error:
                assert error.errno == errno.ENOSPC
            time.sleep(0.1)
    yield
    ballast.unlink()
