"""Checks of the folder `job_summaries`, and of what the syncs have found in it."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
import stat
from collections.abc import Iterator
from datetime import date
from pathlib import PurePath

from .. import hostlists
from ..config import Config
from ..config.values import DAY
from ..errors import CollectorError
from ..findings import Finding, ok, warning
from ..model.usage import HOUR
from ..usage.days import Calendar, days_from
from ..usage.ledger.access import reading
from ..usage.ledger.job_records import NODE, JobRun
from ..usage.ledger.records import Header
from ..usage.ledger.store import Ledger
from ..usage.summaries.folder import FolderError, SummaryFolder
from ..usage.summaries.reading import skipped_text

TOPIC = "usage"
# A shorter job may fall between two samples, and then has no summary.
SHORTEST_JOB = 600
# A busy node sends its summaries every 15 intervals.
DELIVERY_TIME = HOUR
MOST_NODE_TEXT = 300
MOST_USERS_NAMED = 3

_HOST_NAME = re.compile(r"[A-Za-z0-9_.-]+")


def checks(config: Config) -> Iterator[Finding]:
    """Check the folder on any host, and what has come of it on a host that has the ledger."""
    findings: list[Finding] = []
    job_owners: set[str] = set()
    # Where the ledger is wanted, another check says why it cannot be read.
    with contextlib.suppress(CollectorError), reading(config.state_dir) as ledger:
        header = ledger.header()
        if header:
            findings = list(_check_ledger(config, ledger, header))
        if config.job_summaries:
            job_owners = {user for (user,) in ledger.sums(["user"])}
    if config.job_summaries:
        yield from _check_folder(config.job_summaries, config.timeout, job_owners)
    yield from findings


def _check_folder(path: str, timeout: float, job_owners: set[str]) -> Iterator[Finding]:
    try:
        folder = SummaryFolder(path, timeout)
        loose_parent = _parent_that_others_control(folder, timeout)
    except FolderError as error:
        fix = "mount it, or make it with `install -d -o USER -m 700`, for the agents' user"
        yield warning(TOPIC, f"job_summaries: {error}", fix)
        return
    mode = stat.S_IMODE(folder.status.st_mode)
    owner = _user_name(folder.status.st_uid)
    group = _group_name(folder.status.st_gid)
    text = f"{path} belongs to {owner}:{group} and has mode {mode:o}"
    insiders = _users_with_access(folder.status, job_owners)
    if folder.is_open_to_others:
        text += ", so users could read or forge job summaries, and none are written or read"
        yield warning(TOPIC, text, f"chmod o= {path}")
    elif mode & stat.S_IWGRP and not mode & stat.S_ISGID:
        text += ", so the files of one member of the group may be closed to the others"
        yield warning(TOPIC, text, f"chmod 2770 {path}")
    elif loose_parent:
        text += f", but another user can replace it, by way of {loose_parent}"
        yield warning(TOPIC, text, f"chown root {loose_parent}; chmod o-w {loose_parent}")
    elif insiders:
        names = ", ".join(insiders[:MOST_USERS_NAMED])
        text += f", so users who run jobs could read or forge job summaries, such as {names}"
        yield warning(TOPIC, text, "give it a user and a group that only the agents and sync use")
    elif not _is_usable_by_this_user(folder.status):
        text += f", so {_user_name(os.geteuid())} can neither write nor sync job summaries"
        yield warning(TOPIC, text, f"run the agents, the sync and doctor as {owner}")
    else:
        yield ok(TOPIC, text)


def _parent_that_others_control(folder: SummaryFolder, timeout: float) -> str:
    """Return the nearest folder above in which another user can rename entries, or nothing."""
    for parent in PurePath(folder.path).parents:
        status = SummaryFolder(str(parent), timeout).status
        is_open = status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX
        if is_open or status.st_uid not in (0, folder.status.st_uid):
            return str(parent)
    return ""


def _users_with_access(status: os.stat_result, users: set[str]) -> list[str]:
    """Return those users, other than root, who own the folder or may use it through its group."""
    with_access = users & {_user_name(status.st_uid)}
    if status.st_mode & stat.S_IRWXG:
        with contextlib.suppress(KeyError):
            with_access |= users.intersection(grp.getgrgid(status.st_gid).gr_mem)
        # A group does not list those whose primary group it is.
        for user in users:
            with contextlib.suppress(KeyError):
                if pwd.getpwnam(user).pw_gid == status.st_gid:
                    with_access.add(user)
    return sorted(with_access - {"root"})


def _is_usable_by_this_user(status: os.stat_result) -> bool:
    if os.geteuid() in (0, status.st_uid):
        return status.st_mode & stat.S_IRWXU == stat.S_IRWXU
    is_member = status.st_gid in (os.getegid(), *os.getgroups())
    return is_member and status.st_mode & stat.S_IRWXG == stat.S_IRWXG


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def _check_ledger(config: Config, ledger: Ledger, header: Header) -> Iterator[Finding]:
    if header.bad_comments:
        text = (
            f"the last sync skipped jobstats' summary of {header.bad_comments:,} of the jobs,"
            " since their AdminComment is malformed or too large"
        )
        yield warning(TOPIC, text)
    if not config.job_summaries or not header.synced:
        return
    if header.summaries_error:
        text = f"the last sync did not read all job summaries: {header.summaries_error}"
        yield warning(TOPIC, text)
    files = [file for file in ledger.jobs.summary_files(date.min, date.max) if file.skipped_lines]
    if files:
        fix = ""
        if any(file.foreign_lines or file.newer_lines for file in files):
            fix = "give each cluster its own folder, and upgrade this host before the nodes"
        yield warning(TOPIC, skipped_text(files), fix)
    yield from _check_nodes(config, ledger, Calendar(header.timezone), header.synced)


def _check_nodes(
    config: Config, ledger: Ledger, calendar: Calendar, synced: int
) -> Iterator[Finding]:
    """Name the nodes that sent nothing of one day's jobs, and those whose summaries fit no job."""
    until = synced - max(DELIVERY_TIME, round(20 * config.interval))
    since = until - DAY
    shortest_job = max(SHORTEST_JOB, 3 * config.interval)
    first = calendar.day_of(since)

    node_lists = set()
    for run, _ in ledger.jobs.runs_ended(first, calendar.day_of(until)):
        if run.elapsed >= shortest_job and _has_ended_between(run, since, until):
            node_lists.add(run.nodes)
    busy_nodes = {name for nodes in node_lists for name in hostlists.of_job(nodes)}
    heard_nodes: set[str] = set()
    for day in days_from(first, calendar.day_of(synced)):
        for run, uses in ledger.jobs.runs_with_node_uses(day):
            if _has_ended_between(run, since, synced):
                heard_nodes.update(use.node for use in uses if use.measured_by == NODE)

    silent_nodes = busy_nodes - heard_nodes
    if silent_nodes:
        text = (
            f"{len(silent_nodes):,} of the {len(busy_nodes):,} nodes that ran jobs in the last day"
            f" sent no summary of any: {_node_list(silent_nodes)}"
        )
        fix = "there, turn on the section local_jobs, set job_summaries, and run doctor"
        yield warning(TOPIC, text, fix)
    elif busy_nodes:
        text = f"each of the {len(busy_nodes):,} nodes that ran jobs in the last day sent summaries"
        yield ok(TOPIC, text)

    unmatched = ledger.jobs.waiting_by_node(since, until)
    if unmatched:
        text = (
            f"{sum(unmatched.values()):,} of the last day's job summaries fit no job in sacct,"
            f" from {_node_list(set(unmatched))}"
        )
        yield warning(TOPIC, text, "there, check the clock, and that node_name is Slurm's NodeName")


def _has_ended_between(run: JobRun, since: int, until: int) -> bool:
    return run.end is not None and since <= run.end <= until


def _node_list(names: set[str]) -> str:
    """Return a hostlist that fits on a few lines. A summary may call its node anything."""
    if all(_HOST_NAME.fullmatch(name) for name in names):
        text = hostlists.collect(sorted(names))
    else:
        text = ", ".join(ascii(name) for name in sorted(names))
    return text if len(text) <= MOST_NODE_TEXT else f"{text[:MOST_NODE_TEXT]}..."
