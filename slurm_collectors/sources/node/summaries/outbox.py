"""The summaries that wait in the state folder, and the start of the courier that takes them away.

All agents that share a state folder share these files:

    job-summaries.waiting   they append to it
    job-summaries.sending   what a courier has taken, and the server does not have yet
    job-summaries.status    how the last delivery went. Its lock keeps couriers from piling up
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import stat
import sys
import time
from binascii import crc32
from collections.abc import Sequence

from ....config import Config
from ....model.job_summaries import DAY_FOLDER_FORMAT, FILE_SUFFIX, JobSummary, encode
from ....state import permissions
from . import courier

STATUS = "job-summaries.status"
MAX_WAITING_BYTES = 16 << 20
# Starting a courier costs more than a small node's collection, so a busy node does it seldom.
INTERVALS_BETWEEN_DELIVERIES = 15
# A delivery that has taken this long is reported.
SECONDS_UNTIL_HUNG = 10
# The status file has this until the courier replaces it.
_UNDER_WAY = "under way"
_MAX_STATUS_BYTES = 8192
# Python itself may need it to start.
_COURIER_VARIABLES = ("LD_LIBRARY_PATH",)

# The pids of the couriers that this process has started, and not yet seen end.
_couriers: list[int] = []


class Outbox:
    """One collection's use of the waiting summaries. No method raises, or waits for the folder."""

    def __init__(self, config: Config) -> None:
        self._state_dir = os.path.abspath(config.state_dir)
        self._folder = config.job_summaries or ""
        self._pause = INTERVALS_BETWEEN_DELIVERIES * config.interval
        self._waiting = f"{self._state_dir}/{courier.WAITING}"
        self._size = _size_of(self._waiting) + _size_of(f"{self._state_dir}/{courier.SENDING}")
        self.problems: list[str] = []

    def add(self, summaries: Sequence[JobSummary]) -> None:
        """Put summaries on the node's disk, unless too many wait already."""
        if self._size >= MAX_WAITING_BYTES:
            self.problems.append(
                f"new job summaries are dropped, since {MAX_WAITING_BYTES >> 20} MiB of them wait"
            )
            return
        if not summaries:
            return
        lines = b"".join(encode(summary) for summary in summaries)
        try:
            self._require_private_state_dir()
            self._append(lines)
            self._size += len(lines)
        except OSError as error:
            self.problems.append(f"job summaries are lost: {self._explain(error)}")

    def _append(self, lines: bytes) -> None:
        """Append the lines, and once more if another agent's courier took the file meanwhile."""
        for _ in range(2):
            if not os.path.lexists(self._waiting):
                permissions.make_file(self._waiting)
            with contextlib.suppress(FileNotFoundError):
                inode = courier.append_lines(self._waiting, lines)
                if os.lstat(self._waiting).st_ino == inode:
                    return

    def deliver_if_due(self, is_idle: bool) -> None:
        """Note how the last delivery went, and start the next if it is time.

        A node without jobs does not wait, since Slurm may be about to power it down.
        """
        _reap_couriers()
        if not self._size:
            return
        try:
            self._require_private_state_dir()
            problem = self._deliver(is_idle)
        except OSError as error:
            problem = self._explain(error)
        if problem:
            self.problems.append(f"job summaries wait on the node: {problem}")

    def _deliver(self, is_idle: bool) -> str:
        """Start a courier if one is due, and return why the last one failed, if it did."""
        path = f"{self._state_dir}/{STATUS}"
        is_first = not os.path.lexists(path)
        if is_first:
            permissions.make_file(path)
        status = courier.open_plain_file(path, os.O_RDWR)
        try:
            # The clock may have been set back.
            age = abs(time.time() - os.fstat(status).st_mtime)
            problem = os.pread(status, _MAX_STATUS_BYTES, 0).decode(errors="backslashreplace")
            if problem == _UNDER_WAY:
                problem = f"{self._folder} does not answer" if age > SECONDS_UNTIL_HUNG else ""
            is_due = is_first or is_idle or age >= self._pause
            if is_due and _lock(status):
                # A problem stays on record until a courier succeeds.
                text = (problem or _UNDER_WAY).encode()
                os.pwrite(status, text, 0)
                os.ftruncate(status, len(text))
                self._start_courier(status)
            return problem
        finally:
            os.close(status)

    def _start_courier(self, status: int) -> None:
        """Start a courier that nobody waits for, and that outlives a command such as `collect`."""
        day = time.strftime(DAY_FOLDER_FORMAT, time.gmtime())
        arguments = [self._state_dir, self._folder, day, self._file_name()]
        pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-S", courier.__file__, *arguments],
            {name: os.environ[name] for name in _COURIER_VARIABLES if name in os.environ},
            # It keeps none of our pipes, for whose end the agent may wait.
            file_actions=[
                (os.POSIX_SPAWN_DUP2, status, 1),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
                *[(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in _inheritable_files()],
            ],
            # The agent kills our process group when we end, and systemd sends a SIGTERM.
            setpgroup=0,
            setsigmask=[signal.SIGTERM],
        )
        _couriers.append(pid)

    def _file_name(self) -> str:
        """Return a name that no other host or courier writes to, since NFS cannot append safely."""
        host = os.uname().nodename.partition(".")[0].replace("/", "_")
        boot = b""
        # Hosts may share a name, as containers do.
        with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb") as file:
            boot = file.read()
        checksum = crc32(ascii((boot, self._state_dir, os.geteuid())).encode())
        return f"{host}.{checksum:08x}{FILE_SUFFIX}"

    def _require_private_state_dir(self) -> None:
        if os.stat(self._state_dir).st_mode & stat.S_IWOTH:
            raise OSError(0, "any user could forge them there; run chmod o-w on it")

    def _explain(self, error: OSError) -> str:
        return f"{error.filename or self._state_dir}: {error.strerror}"


def _size_of(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


def _lock(descriptor: int) -> bool:
    """Take the file's lock unless a courier has it. A child that gets the file keeps the lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _inheritable_files() -> list[int]:
    """Return the descriptors past stderr that a child would get, such as a wrapper's lock."""
    descriptors = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # It is that of the listing.
            if descriptor > 2 and os.get_inheritable(descriptor):
                descriptors.append(descriptor)
    return descriptors


def _reap_couriers() -> None:
    for pid in list(_couriers):
        try:
            has_ended = os.waitpid(pid, os.WNOHANG)[0] == pid
        except ChildProcessError:  # SIGCHLD is ignored, or this process is a fork.
            has_ended = True
        if has_ended:
            _couriers.remove(pid)
