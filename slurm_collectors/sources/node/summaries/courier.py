"""Takes the waiting summaries to the shared folder: `python courier.py STATE_DIR FOLDER DAY FILE`.

It runs in a process of its own, since the folder can hang for good, and imports nothing of ours.
Its standard output is the status file, whose lock it holds for as long as it lives. It leaves that
file empty, or with the reason why it has failed.

Summaries are deleted from the node only once the server has them, so they may be sent twice.
"""

# It imports only what Python starts with, or has built in: starting is nearly all of its cost.
import os
import stat
import sys

WAITING = "job-summaries.waiting"
SENDING = "job-summaries.sending"
# Root works in folders that another user controls, so it follows no link there.
OPEN_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK
TIME_LIMIT_SECONDS = 60
_ROOT = 0
_STATUS = 1


def open_plain_file(path: str, flags: int) -> int:
    """Open a regular file that has one name. A link could lead to any file."""
    descriptor = os.open(path, flags | OPEN_SAFELY, 0o660)
    file = os.fstat(descriptor)
    if not stat.S_ISREG(file.st_mode) or file.st_nlink > 1:
        os.close(descriptor)
        raise OSError(0, "it is a link, or no regular file", path)
    return descriptor


def append_lines(path: str, lines: bytes, flags: int = 0) -> int:
    """Append to a file, wait until the disk has it, and return the file's inode."""
    with open(open_plain_file(path, os.O_RDWR | os.O_APPEND | flags), "ab") as file:
        before = os.fstat(file.fileno())
        if before.st_size and os.pread(file.fileno(), 1, before.st_size - 1) != b"\n":
            # A write was cut short, and its last line must not spoil our first.
            lines = b"\n" + lines
        file.write(lines)
        file.flush()
        os.fdatasync(file.fileno())
    return before.st_ino


def deliver(state_dir: str, folder: str, day: str, name: str) -> None:
    """Send what an earlier courier has left, and then what waits."""
    sending = f"{state_dir}/{SENDING}"
    waiting = f"{state_dir}/{WAITING}"
    if os.path.lexists(sending):
        _send(sending, folder, day, name)
    if os.path.lexists(waiting):
        os.rename(waiting, sending)
        _send(sending, folder, day, name)


def _send(path: str, folder: str, day: str, name: str) -> None:
    with open(open_plain_file(path, os.O_RDONLY), "rb") as file:
        lines = file.read()
    # The folder is never made here: it would hide that the file system is not mounted.
    shared = os.stat(folder)
    if shared.st_mode & stat.S_IRWXO:
        raise OSError(0, "it is open to all users; run chmod o= on it", folder)
    is_root = os.geteuid() == _ROOT
    if is_root:
        # With root_squash the server takes root for nobody, but believes any other uid.
        os.setgroups([])
        os.setegid(shared.st_gid)
        os.seteuid(shared.st_uid)
    try:
        _make_folder(f"{folder}/{day}")
        append_lines(f"{folder}/{day}/{name}", lines, os.O_CREAT)
    finally:
        if is_root:
            os.seteuid(_ROOT)
    os.unlink(path)


def _make_folder(path: str) -> None:
    try:
        os.mkdir(path, 0o770)
    except FileExistsError:
        if os.path.islink(path):
            raise OSError(0, "it is a link", path) from None


def main(state_dir: str, folder: str, day: str, name: str) -> None:
    # The module `signal` would import `enum`, and so cost half as much again.
    import _signal  # type: ignore[import-not-found]

    # With no handler the kernel ends the process, even while it waits for an NFS server.
    _signal.signal(_signal.SIGALRM, _signal.SIG_DFL)
    _signal.alarm(TIME_LIMIT_SECONDS)
    os.umask(0o007)
    problem = ""
    try:
        deliver(state_dir, folder, day, name)
    except OSError as error:
        problem = f"{error.filename or folder}: {error.strerror}"
    text = os.fsencode(problem)
    os.pwrite(_STATUS, text, 0)
    os.ftruncate(_STATUS, len(text))


if __name__ == "__main__":
    main(*sys.argv[1:])
