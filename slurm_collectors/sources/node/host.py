"""Reads /sys, /proc and /run, and keeps what it read as a sample, which a recording can replay."""

from __future__ import annotations

import errno
import os
import re
import time
from stat import S_IWOTH
from typing import Optional

from msgspec import Struct

from ...errors import SourceError
from .gpu_drivers import Cards

MAX_FILE_BYTES = 1 << 20
_READ_BYTES = 16384
# The kernel gives a long file a page at a time, in whole lines, so a far shorter read is the last.
_SHORT_READ_BYTES = 2048
# The kernel's numbers have 64 bits.
_MAX_DIGITS = 20
# A folder has a link from its parent, one from itself, and one from each folder below it.
_LINKS_OF_A_LEAF = 2
# What a cgroup or a process answers once it has gone.
_GONE = (errno.ENOENT, errno.ENODEV, errno.ESRCH, errno.ENOTDIR)


class Stat(Struct, array_like=True, gc=False):
    """What we need to know of a file or folder."""

    inode: int
    is_trusted: bool
    """Only root can write to it."""
    age: float
    """Seconds since it was modified, by the wall clock."""
    is_leaf: bool = False
    """It is known to be a folder with none below it."""


class Sample(Struct):
    """All that was read from the host at one time. Paths are without `local_jobs.root`."""

    uptime: float
    texts: dict[str, str] = {}
    folders: dict[str, list[str]] = {}
    stats: dict[str, Stat] = {}
    users: dict[int, Optional[str]] = {}
    """Users' names by uid. None for a uid that has no name."""
    cards: Optional[Cards] = None
    refusals: dict[str, str] = {}
    """For each path that exists and could not be read, the system's error."""
    boot_time: Optional[float] = None
    """The wall clock less the uptime, which changes when the clock is stepped."""
    inodes: dict[str, int] = {}
    """Those that were taken from the listing of the folder above, and so are not in `stats`."""


def uptime() -> float:
    """Return the seconds since the boot, which setting the clock does not change."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Host:
    """The files below `root`, or with no root those in `sample`.

    No method raises. A path that is gone or cannot be read gives None or an empty list.
    """

    def __init__(self, root: str | None, sample: Sample | None = None) -> None:
        self._wall_time = time.time()
        self._opened_at = time.monotonic()
        if not sample:
            sample = Sample(uptime())
            sample.boot_time = self._wall_time - sample.uptime
        self.sample = sample
        self.root: str | None = None
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        """For each folder that has been listed, the folders in it by name."""
        self._trusted_uids = {0}
        if root is not None:
            self.root = root.rstrip("/")
            # A saved tree belongs to whoever saved it.
            self._trusted_uids.add(os.stat(root).st_uid)

    def text(self, path: str, only: str = "") -> str | None:
        """Return a file's text, or its matches of the pattern `only`, so that no more is kept."""
        if self.root is None:
            return self.sample.texts.get(path)
        try:
            text = _read_file(self.root + path)
        except OSError as error:
            self._note_error(path, error)
            return self.sample.texts.get(path)
        if only:
            text = "\n".join(re.findall(only, text, re.MULTILINE))
        self.sample.texts[path] = text
        return text

    def number(self, path: str) -> int | None:
        """Return the number in a file that holds only one."""
        return parse_number(self.text(path))

    def folders(self, path: str) -> list[str]:
        """Return the names of the folders in a folder, sorted."""
        if self.root is not None and path not in self.sample.folders:
            try:
                with os.scandir(self.root + path) as entries:
                    listing = {entry.name: entry for entry in entries if entry.is_dir()}
                self._listings[path] = listing
                self.sample.folders[path] = sorted(_as_text(list(listing)))
            except OSError as error:
                self._note_error(path, error)
        return self.sample.folders.get(path, [])

    def entries(self, path: str) -> list[str]:
        """Return the names of all that is in a folder. The sample does not keep them."""
        if self.root is None:
            return []
        try:
            return _as_text(os.listdir(self.root + path))
        except (OSError, ValueError):
            return []

    def stat(self, path: str) -> Stat | None:
        """Return a path's inode, age and so on, as they were when this sample first asked."""
        if self.root is None or path in self.sample.stats:
            return self.sample.stats.get(path)
        try:
            status = os.stat(self.root + path)
        except OSError as error:
            self._note_error(path, error)
            return None
        except ValueError:  # The path, which a file gave us, has a NUL in it.
            return None
        is_trusted = status.st_uid in self._trusted_uids and not status.st_mode & S_IWOTH
        age = max(0, self._wall_time - status.st_mtime)
        # To a millisecond, which keeps a recording short. round(age, 3) costs five times as much.
        age = round(age * 1000) / 1000
        stat = Stat(status.st_ino, is_trusted, age, status.st_nlink == _LINKS_OF_A_LEAF)
        self.sample.stats[path] = stat
        return stat

    def inode(self, folder: str) -> int | None:
        """Return a folder's inode. If its parent has been listed, that takes no system call."""
        inodes = self.sample.inodes
        if folder in inodes:
            return inodes[folder]
        parent, _, name = folder.rpartition("/")
        listing = self._listings.get(parent)
        if listing and name in listing:
            inodes[folder] = listing[name].inode()
            return inodes[folder]
        stat = self.stat(folder)
        return stat.inode if stat else None

    def is_trusted(self, path: str) -> bool:
        """Return whether the path exists, and only root can write to it."""
        stat = self.stat(path)
        return stat is not None and stat.is_trusted

    def is_gone(self, folder: str) -> bool:
        """Return whether a folder that this sample has seen is gone by now."""
        # Under another name, so that the sample keeps both answers.
        same_folder = f"{folder}/."
        return not self.stat(same_folder) and same_folder not in self.sample.refusals

    def total_memory(self) -> int | None:
        """Return the host's physical memory in bytes."""
        # MemTotal:       263921668 kB
        _, _, after_key = (self.text("/proc/meminfo") or "").partition("MemTotal:")
        number, _, _ = after_key.partition("kB")
        kibibytes = parse_number(number)
        return kibibytes * 1024 if kibibytes else None

    def cgroups_of(self, pid: int) -> list[str]:
        """Return a process's cgroup in each hierarchy, without the mount or v1's controller."""
        # 4:memory:/slurm/uid_3001/job_1/step_batch/task_0
        # 0::/system.slice/slurmd.service
        lines = (self.text(f"/proc/{pid}/cgroup") or "").splitlines()
        return [line.split(":", 2)[-1] for line in lines]

    def seconds_since_sample(self) -> float:
        """Return how long after the sample's time a file that is read now is read."""
        return time.monotonic() - self._opened_at

    def refusal_below(self, folder: str) -> str:
        """Return the error for the first path in the folder that could not be read, if any."""
        for path, error in self.sample.refusals.items():
            if path.startswith(folder):
                return f"cannot read {path}: {error}"
        return ""

    def _note_error(self, path: str, error: OSError) -> None:
        if error.errno not in _GONE:
            self.sample.refusals[path] = error.strerror or "it cannot be read"


def open_host(root: str) -> Host:
    """Begin a sample of the live host."""
    try:
        return Host(root)
    except OSError as error:
        raise SourceError(f"cannot read local_jobs.root, {root}: {error.strerror}") from None


def parse_number(text: str | None) -> int | None:
    """Return the whole number that the text is, or None if it is anything else."""
    if not text:
        return None
    digits = text.strip()
    if digits.isascii() and digits.isdigit() and len(digits) <= _MAX_DIGITS:
        return int(digits)
    return None


def parse_keyed_number(text: str | None, key: str) -> int | None:
    """Return one number of a cgroup's file that has a key on each line.

    anon 320782336
    file 266588160
    """
    _, _, after_key = f"\n{text}".partition(f"\n{key} ")
    value, _, _ = after_key.partition("\n")
    return parse_number(value)


def _read_file(path: str) -> str:
    """Return a file's text. Python's open() would double the cost of these many small files."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        chunk = os.read(descriptor, _READ_BYTES)
        data = chunk
        while len(chunk) >= _SHORT_READ_BYTES and len(data) < MAX_FILE_BYTES:
            chunk = os.read(descriptor, _READ_BYTES)
            data += chunk
    finally:
        os.close(descriptor)
    return data.decode("utf-8", "backslashreplace")


def _as_text(names: list[str]) -> list[str]:
    """Return file names in which a byte that is not UTF-8 has become text such as `\\xe9`."""
    if "".join(names).isascii():
        return names
    return [os.fsencode(name).decode(errors="backslashreplace") for name in names]
