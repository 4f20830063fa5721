"""Small files beside the state file, for a value of which a part changes in every collection.

A commit costs SQLite some 70 KiB of writes, however little has changed. So the state file has such
a value as it once was, and these files have all that has changed since. Two are overwritten in
turn, so a write that is cut short by `kill -9` or a power cut leaves the one before it whole.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import struct
from binascii import crc32
from typing import NamedTuple

from . import permissions

# A file has the CRC-32 of its header and data, the header, the data, and perhaps leftovers.
_CHECKSUM = struct.Struct("<I")
# The CRC-32 of the value in the state file, the serial number, and the length of the data.
_HEADER = struct.Struct("<IQI")
# Root works in folders that another user controls, so it follows no link there.
_OPEN_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK


class Changes(NamedTuple):
    """All that has changed since a value was put into the state file."""

    base: int
    """The CRC-32 of that value. The changes mean nothing beside any other."""
    serial: int
    """It counts the writes since then, and so tells which of the two files is the later."""
    data: bytes


class ChangesFiles:
    """The two files of one key in the cache, such as `state.db.changes-5f3a09c1.0` and `.1`."""

    def __init__(self, state_path: str, scope: str, key: str) -> None:
        name = crc32(ascii((scope, key)).encode())
        self._state_path = os.path.abspath(state_path)
        self._paths = [f"{self._state_path}.changes-{name:08x}.{turn}" for turn in (0, 1)]

    def read(self) -> list[Changes]:
        """Return the changes in each file that is whole. Raises OSError if one cannot be read."""
        whole = []
        for path in self._paths:
            try:
                if not self._is_ours(os.lstat(path)):
                    continue
                with open(os.open(path, os.O_RDONLY | _OPEN_SAFELY), "rb") as file:
                    content = file.read()
            except FileNotFoundError:
                continue
            if changes := _decode(content):
                whole.append(changes)
        return whole

    def write(self, changes: Changes) -> None:
        """Overwrite the earlier file, and wait until the disk has it. Raises OSError."""
        path = self._paths[changes.serial % 2]
        if not os.path.lexists(path):
            permissions.make_file(path)
            _sync_folder(os.path.dirname(path))
        elif permissions.needs_repair(path):
            permissions.repair(path)
        # It is not truncated: blocks that are overwritten in place need no commit of a journal.
        with open(os.open(path, os.O_WRONLY | _OPEN_SAFELY), "wb") as file:
            status = os.fstat(file.fileno())
            if not permissions.is_plain_file(status) or not self._is_ours(status):
                raise PermissionError(errno.EPERM, "it is a link, or another user's", path)
            file.write(_encode(changes))
            file.flush()
            os.fdatasync(file.fileno())

    def remove(self) -> None:
        """Delete both files, as far as this user may."""
        for path in self._paths:
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _is_ours(self, file: os.stat_result) -> bool:
        """Return whether it is a regular file, and not one that just any user may have put there.

        It may have other names, as after a backup with `cp -al`.
        """
        if not stat.S_ISREG(file.st_mode):
            return False
        folder = os.stat(os.path.dirname(self._state_path))
        if folder.st_mode & stat.S_IWOTH:
            return file.st_uid in (os.geteuid(), folder.st_uid)
        return True


def _encode(changes: Changes) -> bytes:
    body = _HEADER.pack(changes.base, changes.serial, len(changes.data)) + changes.data
    return _CHECKSUM.pack(crc32(body)) + body


def _decode(content: bytes) -> Changes | None:
    """Return the changes in a file's content, or None if its writing was cut short."""
    start_of_data = _CHECKSUM.size + _HEADER.size
    if len(content) < start_of_data:
        return None
    (checksum,) = _CHECKSUM.unpack_from(content)
    base, serial, length = _HEADER.unpack_from(content, _CHECKSUM.size)
    end_of_data = start_of_data + length
    if crc32(content[_CHECKSUM.size : end_of_data]) != checksum:
        return None
    return Changes(base, serial, content[start_of_data:end_of_data])


def _sync_folder(path: str) -> None:
    """Wait until the disk has the names in a folder, so that a new file outlasts a power cut."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
