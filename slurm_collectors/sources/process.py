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
_MAX_STDERR_IN_MESSAGE = 300
# The largest pipe that Linux gives an ordinary user, and the size that a pipe has by default.
PIPE_SIZE = 1 << 20
_DEFAULT_PIPE_SIZE = 1 << 16
_PIPE_FILL_SECONDS = 0.003
# Milliseconds between two checks of whether the command has exited.
_POLL_MS = 50
_POLL_MS_WITH_PIPES_CLOSED = 1
# fcntl names it only from Python 3.10.
_SET_PIPE_SIZE = 1031

# Leads the command's process group, and kills the group when its input closes. So the command and
# its descendants end even when this process is killed outright.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
_NEW_GROUP = 0
# This process may ignore these, and a command would inherit that.
_DEFAULT_SIGNALS = (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)
# Before Slurm 23.11.4, sacct exits with errno, which a failed query may leave at 0. Other errors,
# such as about slurm.conf or a slurmdbd whose backup answers, also come with a true empty answer.
_SACCT_FAILURES = ("DBD_GET_JOBS_COND failure", "not DBD_GOT_JOBS", "error: Unspecified error")


class CommandError(SourceError):
    """A command could not start, or failed. A negative `status` is the signal that killed it."""

    def __init__(self, message: str, status: int = 0, stderr: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.stderr = stderr


def python_command(module: str, *argv: str) -> list[str]:
    """Return a command that calls a module's `main`. Unlike `-m`, it ignores the current folder."""
    start = f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"
    return [sys.executable, "-c", start, *argv]


def stream(
    argv: Sequence[str],
    env: Mapping[str, str],
    deadline: float,
    limit: int = MAX_ANSWER,
    name: str = "",
    option: str = "timeout",
    tells_start: bool = False,
) -> Generator[bytes, None, None]:
    """Yield stdout in pieces. Raises SourceError unless the command exits 0 by the deadline.

    `deadline` is on the monotonic clock. Closing the generator early kills the command. Messages
    call it `name`, if that is given, and say that the config key `option` sets the deadline.
    With `tells_start`, the first piece is empty and comes as soon as the command has started. The
    time until the next piece is asked for is then the caller's, and moves the deadline.
    """
    name = name or os.path.basename(argv[0])
    with contextlib.ExitStack() as cleanup:
        child = _start(argv, env, cleanup)
        if tells_start:
            paused_at = time.monotonic()
            yield b""
            deadline += time.monotonic() - paused_at
        size = 0
        for chunk in child.output(name, deadline, option):
            size += len(chunk)
            if size > limit:
                raise SourceError(f"{name} printed more than {limit >> 20:,} MiB and was stopped")
            yield chunk
            # Slurm's commands write 4 KiB at a time, and waking for each costs both sides dearly.
            is_long_answer = size > _DEFAULT_PIPE_SIZE
            if child.has_large_pipe and is_long_answer and len(chunk) < _DEFAULT_PIPE_SIZE:
                time.sleep(_PIPE_FILL_SECONDS)
        _raise_if_failed(child, name, has_output=size > 0)


class StayingCommand:
    """A command that answers each line of its input with one line, until it is closed.

    Between two questions it needs no thread here. Like any command, it cannot outlive this process.
    """

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], name: str) -> None:
        self._name = name
        with contextlib.ExitStack() as cleanup:
            # Both ends stay open here, so that writing to a command that has ended cannot fail.
            stdin, self._questions = _pipe(cleanup, cleanup)
            self._child = _start(argv, env, cleanup, stdin)
            self._cleanup = cleanup.pop_all()

    def ask(self, question: str, deadline: float, limit: int) -> bytes:
        """Return the answer to a short question. After any error, close the command.

        Raises CommandError if the command has ended, and SourceError at the deadline.
        """
        os.write(self._questions, f"{question}\n".encode())
        name = self._name
        line = b""
        for chunk in self._child.output(name, deadline, "timeout"):
            line += chunk
            if len(line) > limit:
                raise SourceError(f"{name} printed more than {limit >> 20:,} MiB and was stopped")
            if line.endswith(b"\n"):
                return line
        _raise_if_failed(self._child, name, has_output=bool(line))
        raise CommandError(f"{name} ended without an answer{self._child.stderr_note()}")

    def close(self) -> None:
        """Kill the command and its descendants."""
        self._cleanup.close()


def _start(
    argv: Sequence[str],
    env: Mapping[str, str],
    cleanup: contextlib.ExitStack,
    stdin: int | None = None,
) -> _Child:
    """Start a command, or raise CommandError. Without `stdin`, its input is empty."""
    program = shutil.which(argv[0], path=env.get("PATH"))
    if program is None:
        raise CommandError(f"{argv[0]} was not found, or is not executable")
    try:
        return _Child([program, *argv[1:]], env, cleanup, stdin)
    except OSError as error:
        raise CommandError(f"cannot run {program}: {error.strerror}") from None


def _raise_if_failed(child: _Child, name: str, has_output: bool) -> None:
    """Raise CommandError if a command that has ended did not succeed."""
    stderr = child.stderr_note()
    if child.status:
        ending = "exited with" if child.status > 0 else "was killed by signal"
        raise CommandError(f"{name} {ending} {abs(child.status)}{stderr}", child.status, stderr)
    is_silent_sacct = name == "sacct" and not has_output
    if is_silent_sacct and any(failure in stderr for failure in _SACCT_FAILURES):
        raise CommandError(f"sacct got no answer from slurmdbd{stderr}", 0, stderr)


class _Child:
    """A running command, in the process group of its guard. Closing `cleanup` kills both."""

    def __init__(
        self,
        argv: list[str],
        env: Mapping[str, str],
        cleanup: contextlib.ExitStack,
        stdin: int | None,
    ) -> None:
        self.status: int | None = None
        """Its exit status, or minus the signal that killed it. None while it runs."""
        self.has_large_pipe = False
        self._stderr_tail = b""
        # The children's ends of the pipes are closed here as soon as both have started.
        with contextlib.ExitStack() as child_ends:
            guard_input, _ = _pipe(child_ends, cleanup)
            self._stdout, stdout = _pipe(cleanup, child_ends)
            # A larger pipe lets the command print on while its rows are being parsed.
            with contextlib.suppress(OSError):
                fcntl.fcntl(stdout, _SET_PIPE_SIZE, PIPE_SIZE)
                self.has_large_pipe = True
            self._stderr, stderr = _pipe(cleanup, child_ends)
            null = os.open(os.devnull, os.O_RDWR)
            child_ends.callback(os.close, null)
            if stdin is None:
                stdin = null

            self._group = _spawn(_GUARD, {}, _NEW_GROUP, (guard_input, null, null))
            self._unreaped = [self._group]
            cleanup.callback(self._kill)
            self._pid = _spawn(argv, env, self._group, (stdin, stdout, stderr))
            self._unreaped.append(self._pid)

    def output(self, name: str, deadline: float, option: str) -> Generator[bytes, None, None]:
        """Yield stdout until the command exits, and keep the end of stderr."""
        open_pipes = {self._stdout, self._stderr}
        poller = select.poll()
        for pipe in open_pipes:
            poller.register(pipe, select.POLLIN)
        while True:
            if time.monotonic() > deadline:
                raise SourceError(
                    f"{name} did not finish by the deadline{self.stderr_note()};"
                    f" check the daemon that it asks, or raise {option}"
                )
            # A grandchild may hold the pipes open, so it is the exit that ends the answer.
            if self._has_ended(name):
                ready = poller.poll(0)
                if not ready:
                    return
            else:
                ready = poller.poll(_POLL_MS if open_pipes else _POLL_MS_WITH_PIPES_CLOSED)
            for pipe, _ in ready:
                chunk = os.read(pipe, _DEFAULT_PIPE_SIZE)
                if not chunk:
                    poller.unregister(pipe)
                    open_pipes.remove(pipe)
                elif pipe == self._stdout:
                    yield chunk
                else:
                    self._stderr_tail = (self._stderr_tail + chunk)[-MAX_STDERR:]

    def stderr_note(self) -> str:
        """Return the last two lines of stderr in parentheses, to follow a message, or nothing."""
        lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        words = " ".join(lines[-2:]).split()
        if not words:
            return ""
        text = " ".join(words)
        return f" ({text[-_MAX_STDERR_IN_MESSAGE:]})"

    def _has_ended(self, name: str) -> bool:
        """Return whether the command has exited, and if so kill whatever it left running."""
        if self.status is not None:
            return True
        try:
            pid, wait_status = os.waitpid(self._pid, os.WNOHANG)
        except ChildProcessError:
            raise SourceError(
                f"cannot tell whether {name} succeeded, since this process ignores SIGCHLD;"
                " reset that signal, or run slurm-collectors as a child process"
            ) from None
        if not pid:
            return False
        self.status = os.waitstatus_to_exitcode(wait_status)
        self._unreaped.remove(pid)
        os.killpg(self._group, signal.SIGKILL)
        return True

    def _kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._group, signal.SIGKILL)
        for pid in self._unreaped:
            _reap(pid)


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Return a new pipe's ends for reading and writing, which `reader` and `writer` will close."""
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end


def _spawn(argv: list[str], env: Mapping[str, str], group: int, files: Sequence[int]) -> int:
    """Start a process in a process group, and return its pid. `files` are stdin, stdout, stderr."""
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
    """Kill a process and wait for it.

    A process stuck in the kernel outlives SIGKILL, so this may block: run it in a reader's thread.
    """
    with contextlib.suppress(ChildProcessError, ProcessLookupError):
        ended_pid, _ = os.waitpid(pid, os.WNOHANG)
        if not ended_pid:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
