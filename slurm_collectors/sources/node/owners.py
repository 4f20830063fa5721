"""Whose job a cgroup is, from nothing that the job's owner can write."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import time
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Optional

from msgspec import Struct

from ...model.snapshot import SectionStatus
from ..readers import Threads
from .cgroups import JobCgroup, processes
from .host import Host, number_in
from .prolog import Record

MAX_PROCESSES = 8
_TITLE = r"^slurmstepd: \[[0-9]+\."
_IDENTITY_MAP = ["0", "0", "4294967295"]
_threads = Threads()


class Identity(Struct, array_like=True):
    """What stays the same for as long as the cgroup does, and so is looked up once."""

    id: Optional[str]
    uid: Optional[int]
    started: float
    """On the clock of the host's uptime."""
    user: Optional[str] = None


def identify(host: Host, job: JobCgroup, record: Record | None, known: Identity | None) -> Identity:
    parts = re.fullmatch(r"(?:uid_([0-9]+)/)?job_([0-9]+)", job.folder)
    if not known:
        known = Identity(parts[2] if parts else None, None, _started(host, job, record))
    if parts and parts[1]:
        known.uid = int(parts[1])
    elif record:
        known.id, known.uid = record.job, record.uid
    if known.id is None:
        known.id = next(filter(None, (job_id_of(host, pid) for pid in _stepds(host, job))), None)
    if known.uid is None:
        known.uid = _owner(host, job)
    return known


def _stepds(host: Host, job: JobCgroup) -> Iterator[int]:
    """Only root can put a process where slurmstepd is, whatever others may call themselves."""
    path = job.paths[0]
    steps = (f"{path}/{step}/slurm" for step in host.folders(path) or ())
    places = [path] if job.version == 1 else steps
    return islice((pid for each in places for pid in processes(host, each, 0)), MAX_PROCESSES)


def job_id_of(host: Host, pid: int) -> str | None:
    """From the title of a slurmstepd."""
    if _uid_of(host, pid) != 0:
        return None
    title = host.text(f"/proc/{pid}/cmdline", _TITLE)
    return title.partition("[")[2].partition(".")[0] if title else None


def _started(host: Host, job: JobCgroup, record: Record | None) -> float:
    """Each of these is no earlier than the start. A cgroup's time is lost with its cached inode."""
    starts = [host.sample.uptime - each.age for each in (job, record) if each]
    for pid in _stepds(host, job):
        cells = (host.text(f"/proc/{pid}/stat") or "").rpartition(") ")[2].split()
        if len(cells) > 19 and (ticks := number_in(cells[19])):
            starts.append(ticks / os.sysconf("SC_CLK_TCK"))
    return min(starts)


def _owner(host: Host, job: JobCgroup) -> int | None:
    """Never root, nor a subordinate uid: a user can become those, with `passwd` or `newuidmap`."""
    path = job.paths[0]
    steps = sorted(host.folders(path) or (), key=lambda step: step == "step_extern")
    pids = (pid for step in steps for pid in processes(host, f"{path}/{step}/user", 1))
    for pid in islice(pids, MAX_PROCESSES):
        if uid := _uid_of(host, pid):
            mapped = (host.text(f"/proc/{pid}/uid_map") or "").split()
            # With no help from root, a user can map only their own uid, which has a name.
            if mapped in ([], _IDENTITY_MAP) or names_of(host, [uid], time.monotonic() + 1).get(
                uid
            ):
                return uid
    return None


def _uid_of(host: Host, pid: int) -> int | None:
    """The real one."""
    words = (host.text(f"/proc/{pid}/status", r"^Uid:.*") or "").split()
    return number_in(words[1]) if len(words) > 1 else None


def names_of(host: Host, uids: Collection[int], deadline: float) -> dict[int, str | None]:
    """None for a uid with no name. One is left out if the directory does not answer in time."""
    found: dict[int, str | None] = {}

    def look_up(_: SectionStatus) -> None:
        for uid in uids:
            name = None
            with contextlib.suppress(KeyError, OverflowError):
                name = os.fsencode(pwd.getpwuid(uid).pw_name).decode(errors="backslashreplace")
            found[uid] = name

    if host.root is not None and uids:
        _threads.start({"names": look_up}, deadline)()
        host.sample.users.update(found)
    return host.sample.users
