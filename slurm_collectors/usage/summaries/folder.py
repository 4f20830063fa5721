"""The sync's access to the folder `job_summaries`, which may hang and may hold anything."""

from __future__ import annotations

import errno
import os
import queue
import stat
import threading
import time
from datetime import date
from typing import Callable, NamedTuple, TypeVar

from ...model.job_summaries import FILE_SUFFIX

T = TypeVar("T")

# For how many seconds to wait for all of the file system's answers together.
TOTAL_TIMEOUT = 600.0
CHUNK_BYTES = 1 << 20
# An agent would need two million jobs in a day to write this much.
MAX_FILE_BYTES = 1 << 30


class FolderError(Exception):
    """The folder as a whole is of no use now."""


class FileEntry(NamedTuple):
    name: str
    """With its day's folder: `2026-03-02/n1.5f3a09c1.jsonl`."""
    inode: int
    size: int


class SummaryFolder:
    """Each method raises FolderError if the file system does not answer in `timeout` seconds."""

    def __init__(self, path: str, timeout: float) -> None:
        """Raises FolderError if the folder is missing."""
        self.path = path
        self._timeout = timeout
        self._seconds_left = TOTAL_TIMEOUT
        try:
            self.status = self._in_time(lambda: os.stat(path))
        except OSError as error:
            raise FolderError(f"{path}: {error.strerror}") from None
        if not stat.S_ISDIR(self.status.st_mode):
            raise FolderError(f"{path} is not a folder")

    @property
    def is_open_to_others(self) -> bool:
        return bool(self.status.st_mode & stat.S_IRWXO)

    def days(self) -> list[date]:
        """Return the days that have an entry, oldest first. Other names are none of ours."""
        try:
            names = self._in_time(lambda: os.listdir(self.path))
        except OSError as error:
            raise FolderError(f"{self.path}: {error.strerror}") from None
        days = []
        for name in sorted(names):
            try:
                day = date.fromisoformat(name)
            except ValueError:
                continue
            if str(day) == name:
                days.append(day)
        return days

    def files(self, day: date) -> tuple[list[FileEntry], list[str]]:
        """Return the day's files, and what is wrong with each other entry that is named like one.

        Raises OSError if the day's folder cannot be read, or is not an agent's.
        """
        return self._in_time(lambda: self._list_files(day))

    def read(self, file: FileEntry, offset: int) -> bytes:
        """Return up to CHUNK_BYTES of a file, and nothing added since it was listed."""
        return self._in_time(lambda: self._read(file, offset))

    def delete(self, file: FileEntry) -> bool:
        """Delete a file unless it has changed since it was listed. Return whether it is gone."""
        return self._in_time(lambda: self._delete(file))

    def delete_if_empty(self, day: date) -> None:
        try:
            self._in_time(lambda: os.rmdir(os.path.join(self.path, str(day))))
        except OSError:
            return

    def _list_files(self, day: date) -> tuple[list[FileEntry], list[str]]:
        day_path = os.path.join(self.path, str(day))
        day_status = os.lstat(day_path)
        if not stat.S_ISDIR(day_status.st_mode):
            raise OSError(errno.ENOTDIR, "it is not a folder")
        if not self._is_written_by_agents_only(day_status):
            raise OSError(errno.EPERM, "another user owns it or may write to it")
        files = []
        refusals = []
        for base_name in sorted(os.listdir(day_path)):
            if not base_name.endswith(FILE_SUFFIX):
                continue
            name = f"{day}/{base_name}"
            if not name.isprintable():
                refusals.append(f"{name!a}: no agent uses such a name")
                continue
            try:
                status = os.lstat(os.path.join(self.path, name))
            except FileNotFoundError:
                continue
            fault = self._fault_of(status)
            if fault:
                refusals.append(f"{name}: {fault}")
            else:
                files.append(FileEntry(name, status.st_ino, status.st_size))
        return files, refusals

    def _fault_of(self, status: os.stat_result) -> str:
        """Return why a file is not to be read, or nothing."""
        if not stat.S_ISREG(status.st_mode):
            return "it is not a plain file"
        if not self._is_written_by_agents_only(status):
            return "another user owns it or may write to it"
        if status.st_size > MAX_FILE_BYTES:
            return "it is too large"
        return ""

    def _is_written_by_agents_only(self, status: os.stat_result) -> bool:
        """Return whether an entry is root's, the folder's owner's, or of a group that may write."""
        if status.st_mode & stat.S_IWOTH:
            return False
        if status.st_uid in (0, self.status.st_uid):
            return True
        may_group_write = bool(self.status.st_mode & stat.S_IWGRP)
        return may_group_write and status.st_gid == self.status.st_gid

    def _read(self, file: FileEntry, offset: int) -> bytes:
        # A link or a FIFO may have taken the place of the file that was listed.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(os.path.join(self.path, file.name), flags)
        try:
            status = os.fstat(descriptor)
            if status.st_ino != file.inode or self._fault_of(status):
                raise OSError(errno.ESTALE, "it was replaced while it was read")
            return os.pread(descriptor, min(CHUNK_BYTES, file.size - offset), offset)
        finally:
            os.close(descriptor)

    def _delete(self, file: FileEntry) -> bool:
        path = os.path.join(self.path, file.name)
        # NFS may answer a stat from its cache, but asks the server when a file is opened.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        if (status.st_ino, status.st_size) != (file.inode, file.size):
            return False
        os.unlink(path)
        return True

    def _in_time(self, action: Callable[[], T]) -> T:
        """Do something in a thread, since a call to a hung mount cannot be interrupted."""
        if self._seconds_left <= 0:
            raise FolderError(f"{self.path} is too slow to be read in one sync")
        outcomes: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

        def attempt() -> None:
            try:
                outcomes.put(action())
            except Exception as error:
                outcomes.put(error)

        began = time.monotonic()
        threading.Thread(target=attempt, daemon=True).start()
        try:
            outcome = outcomes.get(timeout=self._timeout)
        except queue.Empty:
            raise FolderError(f"{self.path} did not answer in {self._timeout:g} s") from None
        self._seconds_left -= time.monotonic() - began
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
