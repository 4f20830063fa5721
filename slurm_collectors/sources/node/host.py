"""One look at /sys, /proc and /run. It keeps what it saw, which is what a recording holds."""

from __future__ import annotations

import errno
import os
import re
import time
from typing import Optional

from msgspec import Struct

from ...errors import SourceError
from .gpu_drivers import Cards

MAX_TEXT = 1 << 20
# The kernel gives a long file a page at a time, in whole lines, so a far shorter read is the last.
_SURELY_THE_END = 2048
# What a cgroup or a process answers once it has gone.
_GONE = (errno.ENOENT, errno.ENODEV, errno.ESRCH, errno.ENOTDIR)


class Stat(Struct, array_like=True, gc=False):
    inode: int
    is_trusted: bool
    """Only root can write to it."""
    age: float
    """Seconds since it was modified, by the wall clock."""
    is_leaf: bool = False
    """It is known to be a folder with none below it."""


class Sample(Struct):
    uptime: float
    texts: dict[str, str] = {}
    folders: dict[str, list[str]] = {}
    stats: dict[str, Stat] = {}
    users: dict[int, Optional[str]] = {}
    cards: Optional[Cards] = None
    refusals: dict[str, str] = {}
    """Why each path that exists could not be read."""
    boot_time: Optional[float] = None
    """The wall clock less the uptime, which changes when the clock is stepped."""


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Host:
    """Reads below `root`, or else replays `sample`. What is gone or unreadable is None."""

    def __init__(self, root: str | None, sample: Sample | None = None) -> None:
        self.root = None if root is None else root.rstrip("/")
        self._now = time.time()
        self._began = time.monotonic()
        if not sample:
            sample = Sample(uptime())
            sample.boot_time = self._now - sample.uptime
        self.sample = sample
        # A saved tree belongs to whoever saved it.
        self._trusted = {0} if root is None else {0, os.stat(root).st_uid}

    def text(self, path: str, only: str = "") -> str | None:
        """With `only`, the lines that this pattern matches, so that no more is recorded."""
        if self.root is not None:
            try:
                text = _read(self.root + path)
                self.sample.texts[path] = "\n".join(re.findall(only, text, re.M)) if only else text
            except OSError as error:
                self._note(path, error)
        return self.sample.texts.get(path)

    def number(self, path: str, key: str = "") -> int | None:
        """The file's one number, or that of its line `key`."""
        return number_in(self.text(path), key)

    def folders(self, path: str) -> list[str] | None:
        if self.root is not None and path not in self.sample.folders:
            try:
                with os.scandir(self.root + path) as entries:
                    self.sample.folders[path] = sorted(_text(e.name) for e in entries if e.is_dir())
            except OSError as error:
                self._note(path, error)
        return self.sample.folders.get(path)

    def entries(self, path: str) -> list[str]:
        """Return the names of all that is in a folder. A recording does not keep them."""
        if self.root is None:
            return []
        try:
            return [_text(name) for name in os.listdir(self.root + path)]
        except (OSError, ValueError):
            return []

    def stat(self, path: str) -> Stat | None:
        if self.root is not None and path not in self.sample.stats:
            try:
                found = os.stat(self.root + path)
            except OSError as error:
                self._note(path, error)
                return None
            except ValueError:  # The path, which a file gave us, has a NUL in it.
                return None
            is_trusted = found.st_uid in self._trusted and not found.st_mode & 0o002
            age = round(max(0, self._now - found.st_mtime), 3)
            # A folder has a link from its parent, one from itself, and one from each below it.
            is_leaf = found.st_nlink == 2
            self.sample.stats[path] = Stat(found.st_ino, is_trusted, age, is_leaf)
        return self.sample.stats.get(path)

    def is_trusted(self, path: str) -> bool:
        """Return whether the path exists, and only root can write to it."""
        stat = self.stat(path)
        return stat is not None and stat.is_trusted

    def total_memory(self) -> int | None:
        """Return the host's physical memory in bytes."""
        # MemTotal:       263921668 kB
        words = (self.text("/proc/meminfo", only=r"^MemTotal:.*") or "").split()
        kibibytes = number_in(words[1]) if len(words) > 1 else None
        return kibibytes << 10 if kibibytes else None

    def seconds_since_sample(self) -> float:
        """Return how long after the sample's time a file that is read now is read."""
        return time.monotonic() - self._began

    def refusal_below(self, folder: str) -> str:
        """Return the error for the first path there that could not be read, if any."""
        for path, why in self.sample.refusals.items():
            if path.startswith(folder):
                return f"cannot read {path}: {why}"
        return ""

    def is_gone(self, folder: str) -> bool:
        """Looks again, under another name, so that a replay has both answers."""
        return not self.stat(again := f"{folder}/.") and again not in self.sample.refusals

    def _note(self, path: str, error: OSError) -> None:
        if error.errno not in _GONE:
            self.sample.refusals[path] = error.strerror or "it cannot be read"


def open_host(root: str) -> Host:
    """Begin a look at the live host."""
    try:
        return Host(root)
    except OSError as error:
        raise SourceError(f"cannot read local_jobs.root, {root}: {error.strerror}") from None


def number_in(text: str | None, key: str = "") -> int | None:
    if key:
        text = f"\n{text}".partition(f"\n{key} ")[2].partition("\n")[0]
    digits = (text or "").strip()
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) <= 20 else None


def _read(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    data = b""
    try:
        while len(data) < MAX_TEXT:
            chunk = os.read(descriptor, 1 << 14)
            data += chunk
            if len(chunk) < _SURELY_THE_END:
                break
    finally:
        os.close(descriptor)
    return data.decode(errors="backslashreplace")


def _text(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
