"""Decides whether `feed` stays for the agent's next collection, or makes way for a new process.

A process that stays saves starting Python, which is most of what a compute node's collection
costs. It stays only for as long as a new one would do the same, and never mends itself: it exits,
and the agent starts another.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple, TextIO

from ..collection import Collection
from .plugin_guard import STDIN, guard
from .program import log

# The agent sets it to the inode of the pipe that it reads.
VARIABLE = "SLURM_COLLECTORS_STAY"
# The C library reads the time zone only once. Before glibc 2.33, it does so with the list of
# places in which users and groups are looked up.
HOST_FILES = ["/etc/localtime", "/etc/nsswitch.conf"]
# This bounds the age of all that is not watched, such as a file that a plugin reads on import.
MAX_AGE_SECONDS = 3600
# By how much resident memory may have grown since before the first collection. Past the first,
# what is free goes back to the system. If it is then still past the second, the process exits.
TRIM_AFTER_BYTES = 8 << 20
MAX_GROWTH_BYTES = 32 << 20
MAX_CHECK_SECONDS = 30
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Fingerprint(NamedTuple):
    """What tells that a file has been edited or replaced."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def is_asked_to_stay(output: TextIO) -> bool:
    """Return whether the agent wants more collections, and reads `output` itself.

    A wrapper script may have put a filter between us, which would hold our lines until we exit.
    """
    # It is removed, so that the commands that we run do not inherit it.
    pipe_of_agent = os.environ.pop(VARIABLE, None)
    if pipe_of_agent is None:
        return False
    return pipe_of_agent == str(os.fstat(output.fileno()).st_ino)


class Stay:
    """One process's stay. Make it before reading the config, and before plugins are imported."""

    def __init__(self, input_files: Iterable[str]) -> None:
        """`input_files` are read once, so an edit to one needs a new process."""
        # A copy, since plugins get an empty stdin.
        self._requests = os.dup(STDIN)
        self._started = time.monotonic()
        self._started_ns = time.time_ns()
        self._host_name = os.uname().nodename
        self._threads_at_start = 0
        self._group_at_start: set[int] = set()
        self._memory_at_start = 0
        self._fingerprints: dict[str, Fingerprint | None] = {}
        self._module_count = 0
        self._edited_module = ""
        # A folder of sys.path changes when a package is installed there, as a plugin may be.
        for path in (*input_files, *HOST_FILES, sys.argv[0], sys.executable, *sys.path):
            self._watch(path)
        self._watch_modules()

    def note_guard(self) -> None:
        """Note what runs before any plugin does: the guard's thread, and wrapper scripts."""
        self._threads_at_start = threading.active_count()
        if guard.is_started:
            self._group_at_start = _process_group()

    def note_ready(self) -> None:
        """Note the memory and the modules, once all that the collections need has been set up."""
        self._memory_at_start = _resident_bytes()
        self._watch_modules()

    def may_follow(self, collection: Collection) -> bool:
        """Return whether this process is fit for another collection after this one."""
        self._watch_modules()
        reason = self._reason_to_end(collection)
        if reason:
            log.debug("the next collection gets a new process, since %s", reason)
        return not reason

    def _reason_to_end(self, collection: Collection) -> str:
        if collection.failures:
            return "a section failed"
        if self._edited_module:
            return f"{self._edited_module} may have changed after it was imported"
        if "SLURM_JWT" in os.environ:
            return "a wrapper script may renew SLURM_JWT"
        if threading.active_count() > self._threads_at_start:
            return "a thread is still running"
        if guard.is_started and _process_group() - self._group_at_start:
            return "a plugin has left a process running"
        return ""

    def wait_for_request(self) -> bool:
        """Give memory back, and wait for the agent. Return False if this process is to exit."""
        if self._memory_growth() > TRIM_AFTER_BYTES:
            _give_memory_back()
            if self._memory_growth() > MAX_GROWTH_BYTES:
                return False
        # The pipe closes when the agent ends, however it does.
        if not os.read(self._requests, 4096):
            return False
        # The files may be on a dead NFS server, and the agent that would kill us may be gone.
        signal.alarm(MAX_CHECK_SECONDS)
        is_current = self._is_current()
        signal.alarm(0)
        return is_current

    def _is_current(self) -> bool:
        """Return whether a new process would start from the same files, on the same host."""
        if time.monotonic() - self._started > MAX_AGE_SECONDS:
            return False
        if os.uname().nodename != self._host_name:
            return False
        for path, fingerprint in self._fingerprints.items():
            if _fingerprint(path) != fingerprint:
                log.debug("a new process takes over, since %s has changed", path)
                return False
        return True

    def _memory_growth(self) -> int:
        return _resident_bytes() - self._memory_at_start

    def _watch_modules(self) -> None:
        """Watch the file of each module that has been imported: ours, libraries and plugins."""
        if len(sys.modules) == self._module_count:
            return
        self._module_count = len(sys.modules)
        for module in list(sys.modules.values()):
            # Not getattr(), which would run the code of a module that loads itself on demand.
            path = getattr(module, "__dict__", {}).get("__file__")
            if not isinstance(path, str):
                continue
            # It was imported a while ago, and its fingerprint may already be of a later version.
            fingerprint = self._watch(path)
            if fingerprint and self._started_ns < fingerprint.changed_ns <= time.time_ns():
                self._edited_module = path

    def _watch(self, path: str) -> Fingerprint | None:
        """Watch a file or a folder, and return its fingerprint from when that began."""
        # A plugin may change the working directory.
        full_path = os.path.abspath(path)
        if full_path not in self._fingerprints:
            self._fingerprints[full_path] = _fingerprint(full_path)
        return self._fingerprints[full_path]


def _fingerprint(path: str) -> Fingerprint | None:
    """Return a file's fingerprint, or None if the file cannot be seen."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Fingerprint(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _process_group() -> set[int]:
    """Return the pids in this process's group, which the agent kills once we have ended."""
    our_group = os.getpgrp()
    members = set()
    for name in os.listdir("/proc"):
        with contextlib.suppress(OSError):
            if name.isdigit() and os.getpgid(int(name)) == our_group:
                members.add(int(name))
    return members


# 7310 5702 2489 1 0 3507 0
def _resident_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as file:
        _size, resident_pages, *_ = file.read(128).split()
    return int(resident_pages) * _PAGE_BYTES


def _give_memory_back() -> None:
    """Free what is cached or refers only to itself, and have the C library return free pages."""
    _empty_caches()
    gc.collect()
    # Only glibc has malloc_trim, and a Python may be built without ctypes.
    with contextlib.suppress(ImportError, AttributeError):
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)


def _empty_caches() -> None:
    """Empty the `lru_cache` of each of our functions.

    The entries are small, but lie scattered over all the memory that a large queue took, and
    Python gives back only blocks that are wholly free.
    """
    for name, module in list(sys.modules.items()):
        if not name.startswith("slurm_collectors."):
            continue
        for member in vars(module).values():
            if callable(member) and hasattr(member, "cache_clear"):
                member.cache_clear()
