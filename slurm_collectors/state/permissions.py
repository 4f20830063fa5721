"""Who may use the state folder's files: their owner and their group, whoever made them."""

from __future__ import annotations

import contextlib
import os
import stat

# Root works in folders that another user controls, so it follows no link there.
_OPEN_SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ROOT = 0
_KEEP_OWNER = -1


def make_folder(path: str, mode: int = 0o750) -> None:
    """Make the folder and its parents. What root makes in a user's folder is that user's."""
    path = os.path.abspath(path)
    if os.path.isdir(path):
        return
    parent_path = os.path.dirname(path)
    if not os.path.lexists(parent_path):
        make_folder(parent_path, 0o755)
    parent = os.stat(parent_path)
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        if not os.path.isdir(path):
            raise
        return
    if os.geteuid() != _ROOT:
        return
    if _is_shared_by_group(parent):
        mode |= stat.S_IWGRP
    elif parent.st_uid == _ROOT:
        return
    mode |= parent.st_mode & stat.S_ISGID
    grant(path, parent.st_uid, parent.st_gid, mode)


def make_file(path: str) -> None:
    """Make an empty file for whoever may write to its folder, unless there is one."""
    folder = os.stat(os.path.dirname(path))
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, _OPEN_SAFELY | os.O_CREAT | os.O_EXCL, 0o640))
        _hand_over(path, folder)


def needs_repair(path: str) -> bool:
    """Return whether `repair` has work to do on the file, and this user may do it."""
    file = os.lstat(path)
    if not is_plain_file(file) or os.geteuid() not in (_ROOT, file.st_uid):
        return False
    is_open_to_others = bool(file.st_mode & stat.S_IRWXO)
    return is_open_to_others or _was_left_by_root(file, os.stat(os.path.dirname(path)))


def repair(path: str) -> None:
    """Shut others out, and give a file that root left to the folder's user.

    This closes the file, which drops every POSIX lock that the process has on it.
    """
    file = os.lstat(path)
    folder = os.stat(os.path.dirname(path))
    if _was_left_by_root(file, folder):
        _hand_over(path, folder)
    else:
        grant(path, file.st_uid, file.st_gid, stat.S_IMODE(file.st_mode) & ~stat.S_IRWXO)


def grant(path: str, uid: int, gid: int, mode: int) -> None:
    """Set the owner, group and mode, as far as this user and the file system allow."""
    if os.geteuid() != _ROOT:
        uid = _KEEP_OWNER
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        descriptor = os.open(path, _OPEN_SAFELY)
        stack.callback(os.close, descriptor)
        file = os.fstat(descriptor)
        if not is_plain_file(file) and not stat.S_ISDIR(file.st_mode):
            return
        try:
            os.fchown(descriptor, uid, gid)
        except OSError:
            # The file keeps a group for which the right to write was not meant.
            if mode & stat.S_IWGRP:
                mode &= ~stat.S_IRWXG
        os.fchmod(descriptor, mode)


def is_public(path: str) -> bool:
    """Return whether the folder, like /tmp, does not tell root for whom its files are meant."""
    folder = os.stat(path)
    return folder.st_uid == _ROOT and bool(folder.st_mode & stat.S_IWOTH)


def _hand_over(path: str, folder: os.stat_result) -> None:
    """Give the file to the folder's owner and group."""
    mode = 0o660 if _is_shared_by_group(folder) else 0o640
    grant(path, folder.st_uid, folder.st_gid, mode)


def _was_left_by_root(file: os.stat_result, folder: os.stat_result) -> bool:
    """Return whether the file is root's, in a folder that is meant for a user or a group."""
    if file.st_uid != _ROOT:
        return False
    if folder.st_uid != _ROOT:
        return True
    return _is_shared_by_group(folder) and folder.st_gid != _ROOT and file.st_gid == _ROOT


def _is_shared_by_group(folder: os.stat_result) -> bool:
    """Return whether the folder's group may write to it, and others may not."""
    return bool(folder.st_mode & stat.S_IWGRP) and not folder.st_mode & stat.S_IWOTH


def is_plain_file(file: os.stat_result) -> bool:
    """Return whether it is a regular file with one name. A hard link could lead to any file."""
    return stat.S_ISREG(file.st_mode) and file.st_nlink == 1
