"""Tells a cgroup's job id and owner, from nothing that the job's owner can write."""

# No `from __future__ import annotations`: msgspec would compile each one in every collection.
import os
import pwd
import time
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Optional

from msgspec import Struct

from ...model.snapshot import SectionStatus
from ..readers import Threads
from .cgroups import JobCgroup, processes
from .host import Host, parse_number
from .prolog import Record

# Of a job's processes, only this many are looked at.
MAX_PROCESSES = 8
# slurmstepd: [7.batch]
_STEPD_TITLE = r"^slurmstepd: \[[0-9]+\."
# The /proc/PID/uid_map of a process that is in no user namespace.
_HOSTS_UID_MAP = ["0", "0", "4294967295"]
_LOOKUP_SECONDS = 1
_threads = Threads()


class JobIdentity(Struct, array_like=True):
    """What stays the same for as long as a job's cgroup does, and so is looked up once.

    It is stored as a list, so the order of its fields is part of the history's format.
    """

    id: Optional[str]
    uid: Optional[int]
    started: float
    """The host's uptime when the job began."""
    user: Optional[str] = None


def identify(host: Host, job: JobCgroup, record: Optional[Record], identity: JobIdentity) -> None:
    """Fill in the job's id and owner, from its record, its cgroup's name, or else its processes."""
    if record:
        if identity.uid != record.uid:
            identity.user = None
        identity.id = record.job
        identity.uid = record.uid
        if record.user and not identity.user:
            identity.user = record.user
        return
    # uid_1000/job_7, job_7 or a SLUID
    user_folder, _, name = job.folder.rpartition("/")
    if name.startswith("job_"):
        identity.id = name.removeprefix("job_")
        if user_folder:
            identity.uid = int(user_folder.removeprefix("uid_"))
    if identity.id is None:
        identity.id = _job_id_from_stepds(host, job)
    if identity.uid is None:
        identity.uid = _owner_from_processes(host, job)


def stepd_pids(host: Host, job: JobCgroup) -> Iterator[int]:
    """Yield some of the job's slurmstepds. Under v1 they may share a cgroup with its tasks.

    Under v2 only root can put a process where they are, whatever others may call themselves.
    """
    path = job.paths[0]
    if job.version == 1:
        pids = processes(host, path, depth=2)
    else:
        pids = _processes_of_steps(host, path, host.folders(path), "slurm", depth=0)
    return islice(pids, MAX_PROCESSES)


def _processes_of_steps(
    host: Host, job_path: str, steps: list[str], part: str, depth: int
) -> Iterator[int]:
    """Yield the pids in a part of each v2 step: `slurm` has slurmstepd, and `user` the tasks."""
    for step in steps:
        yield from processes(host, f"{job_path}/{step}/{part}", depth)


def _job_id_from_stepds(host: Host, job: JobCgroup) -> Optional[str]:
    for pid in stepd_pids(host, job):
        if job_id := job_id_of_stepd(host, pid):
            return job_id
    return None


def job_id_of_stepd(host: Host, pid: int) -> Optional[str]:
    """Return the job id in a process's title, or None unless it is root's slurmstepd."""
    if real_uid(host, pid) != 0:
        return None
    title = host.text(f"/proc/{pid}/cmdline", only=_STEPD_TITLE)
    if not title:
        return None
    job_id, _, _ = title.removeprefix("slurmstepd: [").partition(".")
    return job_id


def _owner_from_processes(host: Host, job: JobCgroup) -> Optional[int]:
    """Return the uid of the job's tasks.

    It is never root or a subordinate uid, which a user can become with `passwd` or `newuidmap`.
    """
    path = job.paths[0]
    extern_last = sorted(host.folders(path), key=lambda step: step == "step_extern")
    pids = _processes_of_steps(host, path, extern_last, "user", depth=1)
    for pid in islice(pids, MAX_PROCESSES):
        uid = real_uid(host, pid)
        if uid and not _may_be_subordinate(host, pid, uid):
            return uid
    return None


def _may_be_subordinate(host: Host, pid: int, uid: int) -> bool:
    uid_map = (host.text(f"/proc/{pid}/uid_map") or "").split()
    if not uid_map or uid_map == _HOSTS_UID_MAP:
        return False
    # With no help from root, a user can map only their own uid, which has a name.
    names = user_names(host, [uid], time.monotonic() + _LOOKUP_SECONDS)
    return not names.get(uid)


def real_uid(host: Host, pid: int) -> Optional[int]:
    """Return the process's real uid, which a setuid program does not change by itself."""
    # Uid:    3001    3001    3001    3001
    words = (host.text(f"/proc/{pid}/status", only=r"^Uid:.*") or "").split()
    return parse_number(words[1]) if len(words) > 1 else None


def user_names(host: Host, uids: Collection[int], deadline: float) -> dict[int, Optional[str]]:
    """Look up these uids, and return all the names that the sample has.

    A uid with no name has None. One is left out if the directory does not answer in time.
    """
    names: dict[int, Optional[str]] = {}

    def look_up(_: SectionStatus) -> None:
        for uid in uids:
            names[uid] = _user_name(uid)

    if host.root is not None and uids:
        wait = _threads.start({"names": look_up}, deadline)
        wait()
        host.sample.users.update(names)
    return host.sample.users


def _user_name(uid: int) -> Optional[str]:
    try:
        name = pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return None
    return os.fsencode(name).decode(errors="backslashreplace")
