"""Who may use the state folder's files: their owner and their group, whoever made them."""

from __future__ import annotations

import contextlib
import os
import stat

OTHERS = stat.S_IRWXO
# Root works in folders that another user controls, so it follows no link there.
_SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def make_folder(path: str, mode: int = 0o750) -> None:
    """Makes it and its parents. What root makes in a user's folder is that user's."""
    path = os.path.abspath(path)
    if os.path.isdir(path):
        return
    if not os.path.lexists(os.path.dirname(path)):
        make_folder(os.path.dirname(path), 0o755)
    parent = os.stat(os.path.dirname(path))
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        if not os.path.isdir(path):
            raise
        return
    if os.geteuid() == 0 and (parent.st_uid or _is_shared(parent)):
        shared = stat.S_IWGRP if _is_shared(parent) else 0
        grant(path, parent.st_uid, parent.st_gid, mode | shared | parent.st_mode & stat.S_ISGID)


def make_file(path: str) -> None:
    """Makes an empty file for whoever may write to its folder, unless there is one."""
    folder = os.stat(os.path.dirname(path))
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, _SAFELY | os.O_CREAT | os.O_EXCL, 0o640))
        _hand_over(path, folder)


def is_astray(path: str) -> bool:
    """Whether `mend` has work to do on the file, and may do it."""
    file = os.lstat(path)
    if not _is_plain(file) or os.geteuid() not in (0, file.st_uid):
        return False
    return bool(file.st_mode & OTHERS) or _locks_out(file, os.stat(os.path.dirname(path)))


def mend(path: str) -> None:
    """Shuts others out, and gives a file that root left to the folder's user.

    This closes the file, which drops every POSIX lock that the process has on it.
    """
    file, folder = os.lstat(path), os.stat(os.path.dirname(path))
    if _locks_out(file, folder):
        _hand_over(path, folder)
    else:
        grant(path, file.st_uid, file.st_gid, stat.S_IMODE(file.st_mode) & ~OTHERS)


def grant(path: str, uid: int, gid: int, mode: int) -> None:
    """Sets the owner, group and mode, as far as this user and the file system allow."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        descriptor = os.open(path, _SAFELY)
        stack.callback(os.close, descriptor)
        file = os.fstat(descriptor)
        if not (_is_plain(file) or stat.S_ISDIR(file.st_mode)):
            return
        try:
            os.fchown(descriptor, uid if os.geteuid() == 0 else -1, gid)
        except OSError:
            # The file keeps a group for which the right to write was not meant.
            if mode & stat.S_IWGRP:
                mode &= ~stat.S_IRWXG
        os.fchmod(descriptor, mode)


def is_anybodys(folder: str) -> bool:
    """Whether the folder, like /tmp, does not tell root for whom its files are meant."""
    about = os.stat(folder)
    return about.st_uid == 0 and bool(about.st_mode & stat.S_IWOTH)


def _hand_over(path: str, folder: os.stat_result) -> None:
    grant(path, folder.st_uid, folder.st_gid, 0o660 if _is_shared(folder) else 0o640)


def _locks_out(file: os.stat_result, folder: os.stat_result) -> bool:
    is_for_group = _is_shared(folder) and file.st_gid == 0 != folder.st_gid
    return file.st_uid == 0 and (folder.st_uid != 0 or is_for_group)


def _is_shared(folder: os.stat_result) -> bool:
    return folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH) == stat.S_IWGRP


def _is_plain(file: os.stat_result) -> bool:
    return stat.S_ISREG(file.st_mode) and file.st_nlink == 1
