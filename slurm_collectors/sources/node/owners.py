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
_FOLDER = re.compile(r"(?:uid_(?P<uid>[0-9]+)/)?job_(?P<job>[0-9]+)")
_IDENTITY_MAP = ["0", "0", "4294967295"]
_threads = Threads()


class Identity(Struct, array_like=True):
    """What stays the same for as long as the cgroup does, and so is looked up once."""

    id: Optional[str]
    uid: Optional[int]
    started: float
    """On the clock of the host's uptime."""
    user: Optional[str] = None


def identify(host: Host, job: JobCgroup, record: Record | None, identity: Identity) -> None:
    """Fill in the job's id and owner, from its cgroup's name, its record, or else its processes."""
    named = _FOLDER.fullmatch(job.folder)
    if named:
        identity.id = named["job"]
    if record:
        if identity.uid != record.uid:
            identity.user = None
        identity.id = record.job
        identity.uid = record.uid
        identity.user = identity.user or record.user or None
    elif named and named["uid"]:
        identity.uid = int(named["uid"])
    if identity.id is None:
        ids = (job_id_of(host, pid) for pid in stepds(host, job))
        identity.id = next(filter(None, ids), None)
    if identity.uid is None:
        identity.uid = _owner(host, job)


def stepds(host: Host, job: JobCgroup) -> Iterator[int]:
    """Yield some of the job's slurmstepds. Under v1 they may share a cgroup with its tasks.

    Under v2 only root can put a process where they are, whatever others may call themselves.
    """
    path = job.paths[0]
    if job.version == 1:
        return islice(processes(host, path, 2), MAX_PROCESSES)
    places = [f"{path}/{step}/slurm" for step in host.folders(path) or ()]
    return islice((pid for place in places for pid in processes(host, place, 0)), MAX_PROCESSES)


def job_id_of(host: Host, pid: int) -> str | None:
    """From the title of a slurmstepd."""
    if real_uid(host, pid) != 0:
        return None
    title = host.text(f"/proc/{pid}/cmdline", _TITLE)
    return title.partition("[")[2].partition(".")[0] if title else None


def _owner(host: Host, job: JobCgroup) -> int | None:
    """Never root, nor a subordinate uid: a user can become those, with `passwd` or `newuidmap`."""
    path = job.paths[0]
    steps = sorted(host.folders(path) or (), key=lambda step: step == "step_extern")
    pids = (pid for step in steps for pid in processes(host, f"{path}/{step}/user", 1))
    for pid in islice(pids, MAX_PROCESSES):
        if uid := real_uid(host, pid):
            mapped = (host.text(f"/proc/{pid}/uid_map") or "").split()
            # With no help from root, a user can map only their own uid, which has a name.
            if mapped in ([], _IDENTITY_MAP) or names_of(host, [uid], time.monotonic() + 1).get(
                uid
            ):
                return uid
    return None


def real_uid(host: Host, pid: int) -> int | None:
    """Return the process's real uid, which a setuid program does not change by itself."""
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
