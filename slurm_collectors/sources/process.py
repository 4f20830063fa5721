"""Runs one command under a deadline, streams its output, and leaves no process behind."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Generator, Mapping, Sequence

from ..errors import SourceError

MAX_ANSWER = 1 << 30
MAX_STDERR = 4096
# The most that Linux gives an ordinary user, and what it gives unasked.
PIPE_SIZE, _USUAL_PIPE_SIZE = 1 << 20, 1 << 16
_LET_PIPE_FILL = 0.003
# fcntl names it only from Python 3.10.
_SET_PIPE_SIZE = 1031

# Leads the command's process group, and kills the group when its input closes. So the command and
# its descendants end even when this process is killed outright.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
_DEFAULT_SIGNALS = (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)
# Before Slurm 23.11.4, sacct exits with errno, which a failed query may leave at 0. Other errors,
# such as about slurm.conf or a slurmdbd whose backup answers, also come with a true empty answer.
_SACCT_FAILURES = ("DBD_GET_JOBS_COND failure", "not DBD_GOT_JOBS", "error: Unspecified error")


class CommandError(SourceError):
    """A command could not start, or failed. A negative `status` is the signal that killed it."""

    def __init__(self, message: str, status: int = 0, stderr: str = "") -> None:
        super().__init__(message)
        self.status, self.stderr = status, stderr


def python_command(module: str, *argv: str) -> list[str]:
    """Calls a module's `main` in a new Python. Unlike `-m`, it imports nothing from the cwd."""
    start = f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"
    return [sys.executable, "-c", start, *argv]


def stream(
    argv: Sequence[str],
    env: Mapping[str, str],
    deadline: float,
    limit: int = MAX_ANSWER,
    name: str = "",
    option: str = "timeout",
) -> Generator[bytes, None, None]:
    """Yields stdout in pieces. Raises SourceError unless the command exits 0 by the deadline.

    `deadline` is on the monotonic clock. Closing the generator early kills the command. Messages
    call it `name`, if that is given, and say that the config key `option` sets the deadline.
    """
    name = name or os.path.basename(argv[0])
    program = shutil.which(argv[0], path=env.get("PATH"))
    if program is None:
        raise CommandError(f"{argv[0]} was not found, or is not executable")
    with contextlib.ExitStack() as stack:
        try:
            child = _Child([program, *argv[1:]], env, stack)
        except OSError as error:
            raise CommandError(f"cannot run {program}: {error.strerror}") from None
        size = 0
        for chunk in child.output(name, deadline, option):
            size += len(chunk)
            if size > limit:
                raise SourceError(f"{name} printed more than {limit >> 20:,} MiB and was stopped")
            yield chunk
            # Slurm's commands write 4 KiB at a time, and waking for each costs both sides dearly.
            if child.has_large_pipe and len(chunk) < _USUAL_PIPE_SIZE < size:
                time.sleep(_LET_PIPE_FILL)
        if child.status:
            ending = "exited with" if child.status > 0 else "was killed by signal"
            words = child.last_words()
            raise CommandError(f"{name} {ending} {abs(child.status)}{words}", child.status, words)
        if name == "sacct" and not size:
            words = child.last_words()
            if any(failure in words for failure in _SACCT_FAILURES):
                raise CommandError(f"sacct got no answer from slurmdbd{words}", 0, words)


class _Child:
    def __init__(self, argv: list[str], env: Mapping[str, str], stack: contextlib.ExitStack):
        self.status: int | None = None
        self.has_large_pipe = False
        self._stderr_tail = b""
        with contextlib.ExitStack() as theirs:
            guard_input, _ = _pipe(theirs, stack)
            self._stdout, stdout = _pipe(stack, theirs)
            # A larger pipe lets the command print on while its rows are being parsed.
            with contextlib.suppress(OSError):
                fcntl.fcntl(stdout, _SET_PIPE_SIZE, PIPE_SIZE)
                self.has_large_pipe = True
            self._stderr, stderr = _pipe(stack, theirs)
            null = os.open(os.devnull, os.O_RDWR)
            theirs.callback(os.close, null)
            self._unreaped = [_spawn(_GUARD, {}, 0, (guard_input, null, null))]
            stack.callback(self._kill)
            self._pid = _spawn(argv, env, self._unreaped[0], (null, stdout, stderr))
            self._unreaped.append(self._pid)

    def output(self, name: str, deadline: float, option: str) -> Generator[bytes, None, None]:
        poller, pipes = select.poll(), {self._stdout, self._stderr}
        for pipe in pipes:
            poller.register(pipe, select.POLLIN)
        while True:
            if time.monotonic() > deadline:
                raise SourceError(
                    f"{name} did not finish by the deadline{self.last_words()};"
                    f" check the daemon that it asks, or raise {option}"
                )
            # A grandchild may hold the pipes open, so it is the exit that ends the answer.
            ended = self._has_ended(name)
            ready = poller.poll(0 if ended else 50 if pipes else 1)
            if ended and not ready:
                return
            for pipe, _ in ready:
                chunk = os.read(pipe, _USUAL_PIPE_SIZE)
                if not chunk:
                    poller.unregister(pipe)
                    pipes.remove(pipe)
                elif pipe == self._stdout:
                    yield chunk
                else:
                    self._stderr_tail = (self._stderr_tail + chunk)[-MAX_STDERR:]

    def last_words(self) -> str:
        lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        words = " ".join(" ".join(lines[-2:]).split())[-300:]
        return f" ({words})" if words else ""

    def _has_ended(self, name: str) -> bool:
        if self.status is None:
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:
                raise SourceError(
                    f"cannot tell whether {name} succeeded, since this process ignores SIGCHLD;"
                    " reset that signal, or run slurm-collectors as a child process"
                ) from None
            if pid:
                self.status = os.waitstatus_to_exitcode(status)
                self._unreaped.remove(pid)
                os.killpg(self._unreaped[0], signal.SIGKILL)
        return self.status is not None

    def _kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._unreaped[0], signal.SIGKILL)
        for pid in self._unreaped:
            _reap(pid)


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends


def _spawn(argv: list[str], env: Mapping[str, str], group: int, files: Sequence[int]) -> int:
    return os.posix_spawn(
        argv[0],
        argv,
        env,
        file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(files)],
        setpgroup=group,
        setsigmask=(),
        setsigdef=_DEFAULT_SIGNALS,
    )


def _reap(pid: int) -> None:
    """A process stuck in the kernel outlives SIGKILL, so this may block: run it in a reader."""
    with contextlib.suppress(ChildProcessError, ProcessLookupError):
        if not os.waitpid(pid, os.WNOHANG)[0]:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
