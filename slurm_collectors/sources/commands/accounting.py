"""What the ledger asks of slurmdbd, and whether it lets this user see every job."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from ...config import Config
from ...errors import SourceError
from ...model.usage import Event, Run
from ..identity import slurm_uid, token_user
from ..io import lines_of
from ..jobs import array_tasks, user_of
from ..process import CommandError
from ..tres import billing, resources
from . import commands, sacctmgr
from .cells import parse_duration
from .events import events_command, parse_events
from .rollup import Rollup, parse_rollup, rollup_command

# Account comes last: unless associations are enforced it is any text, line breaks included.
FIELDS = (
    *("JobIDRaw", "Submit", "JobID", "Eligible", "Start", "End", "ElapsedRaw", "Suspended"),
    *("TotalCPU", "State", "AllocTRES", "Partition", "QOS", "UID", "User", "TimelimitRaw"),
    "Account",
)
IDS_PER_CALL = 1000
_EVER = 10_000
MAX_ANSWER = 1 << 40

_OUTCOMES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timed_out",
    "DEADLINE": "timed_out",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failed",
    "BOOT_FAIL": "node_failed",
    "PREEMPTED": "preempted",
    "REQUEUED": "requeued",
    # The job carries on in another record.
    "RESIZING": "",
}
_NO_TIME = ("Unknown", "None", "", "0")
_ZERO = "00:00:00"
_SQUEUE_ROW = re.compile(r"job (JOBID|[0-9]+) *$")
_STEP_ID = re.compile(r"[0-9]+\.[\w+-]+")


class TooWideError(SourceError):
    """slurmdbd's MaxQueryTimeRange, which applies to all but operators, refused the span."""


class Accounting:
    """One cluster's records. Every span includes its start and not its end."""

    def __init__(self, config: Config, cluster: str, option: str = "usage.timeout") -> None:
        """With no `cluster`, the commands' own. Messages say that `option` sets the deadline."""
        self._config, self._cluster, self._option = config, cluster, option
        # Nobody can put this in a name, so no name can forge a field or a row.
        self._delimiter = f"|{os.urandom(6).hex()}|"

    def runs(self, start: int, end: int) -> Iterator[Run]:
        """Every record that touches the span, once. `cpu_used` has only the steps that do."""
        options = () if self._config.usage.cpu_time else ("--allocations",)
        # Each query costs slurmdbd a scan of the job table, so the two run side by side.
        with ThreadPoolExecutor(1) as beside:
            never_eligible = beside.submit(self._never_eligible, start, end)
            yield from parse_runs(self._sacct(FIELDS, start, end, *options))
            yield from never_eligible.result()

    def _never_eligible(self, start: int, end: int) -> list[Run]:
        """A query by time alone leaves out jobs that ended before they were eligible."""
        rows = self._sacct(FIELDS, start, end, "--allocations", "--state=CANCELLED,DEADLINE")
        return list(parse_runs(row for row in rows if not _is_eligible_before(row, end)))

    def runs_of(self, ids: Collection[str], start: int, end: int) -> Iterator[Run]:
        """Return the records of these jobs that touch the span, with no CPU time."""
        return parse_runs(self._by_id(ids, FIELDS, start, end, "--allocations"))

    def cpu_used(self, runs: Sequence[Run], start: int, end: int) -> list[float]:
        """For each run, the CPU time of its steps that touch the span."""
        return self._durations("TotalCPU", runs, start, end)

    def suspended(self, runs: Sequence[Run], start: int, end: int) -> list[float]:
        """For each run, its seconds suspended in the span, but for a suspension that goes on."""
        return self._durations("Suspended", runs, start, end, "--allocations", "--truncate")

    def recorded(self, ids: Collection[str], start: int, end: int) -> set[str]:
        """Those of the job ids that have a record in the span."""
        return {row[0] for row in self._by_id(ids, ("JobIDRaw",), start, end, "--allocations")}

    def running_between(self, fields: Sequence[str], start: int, end: int) -> Iterator[list[str]]:
        return self._sacct(fields, start, end, "--allocations", "--state=RUNNING")

    def events(self, start: int, end: int) -> list[Event]:
        return parse_events(self._lines(*events_command(self._cluster, start, end)))

    def events_kept_for(self) -> sacctmgr.Retention | None:
        """Return PurgeEventAfter, or None if events are never purged."""
        return self._retention("PurgeEventAfter")

    def jobs_kept_for(self) -> sacctmgr.Retention | None:
        """Return PurgeJobAfter, or None if jobs are never purged."""
        return self._retention("PurgeJobAfter")

    def purges_by_submit_time(self) -> bool:
        """Return whether slurmdbd may be older than 23.02, which began to go by a job's end."""
        own_version = self._settings.get("SLURMDBD_VERSION", "")
        version = sacctmgr.parse_version([f"slurmdbd {own_version}"]) or self._version
        return version is None or version < (23, 2)

    def rollup(self, start: int, end: int) -> Rollup | None:
        """Return what sreport has for the span, or None if it has nothing."""
        return parse_rollup(self._lines(*rollup_command(self._cluster, start, end), is_quick=True))

    def controller_job_ids(self) -> set[str]:
        """Return the raw id of each job that slurmctld still has, in any state."""
        argv = ("squeue", "--all", "--local", "--states=all", "--format=job %A")
        # The word tells squeue's lines from a wrapper's, even where the two share a line.
        rows = (_SQUEUE_ROW.search(line) for line in self._lines(*argv, is_quick=True))
        ids = {row[1] for row in rows if row}
        # The header tells an empty queue from an answer that is not squeue's.
        if "JOBID" not in ids:
            raise SourceError("squeue printed no header; check that it is Slurm's own")
        return ids - {"JOBID"}

    def parents(self) -> dict[str, str]:
        """Return each account's parent. An empty `user=` leaves out the users' associations."""
        asked = (f"cluster={self._cluster}", "user=", "format=Account,ParentName")
        parents = sacctmgr.parse_parents(self._lines("sacctmgr", "-nP", "show", "assoc", *asked))
        # A wrapper's notice with no line break becomes the start of an account's name.
        listed = self._lines("sacctmgr", "-nP", "show", "account", "format=Account")
        accounts = {line.lower() for line in listed}
        unlisted = [name for name in parents if name.lower() not in accounts]
        if unlisted and "root" in accounts:
            raise sacctmgr.not_slurms("sacctmgr", unlisted[0])
        return parents

    def knows_cluster(self) -> bool:
        """Whether slurmdbd lists the cluster, or at least has a job of it."""
        listed = self._lines("sacctmgr", "-nP", "show", "cluster", "format=Cluster")
        if self._cluster.lower() in [name.strip().lower() for name in listed]:
            return True
        # Some releases refuse the name, and others answer with no rows.
        with contextlib.suppress(SourceError):
            return bool(self._cluster) and any(self._ever_further_back(("JobIDRaw",)))
        return False

    def hides_jobs(self, days: float = _EVER) -> bool:
        """Whether slurmdbd's own PrivateData, not slurm.conf's, hides other users' jobs."""
        uid = slurm_uid()
        if not uid:
            return False
        values = self._settings
        if values.get("SlurmUser", "").endswith(f"({uid})"):
            return False
        # From 26.05, sacctmgr prints the client's PrivateData under both headings.
        is_told = "PrivateData" in values and self._version is not None and self._version < (26, 5)
        if is_told and not {"jobs", "all"} & set(values["PrivateData"].split(",")):
            return False
        rights = self._rights(uid)
        if rights.admin_level in ("Operator", "Administrator"):
            return False
        if is_told or uid < 0:
            return True
        return not self._shows_a_stranger(uid, rights.coordinated_accounts, days)

    @cached_property
    def _settings(self) -> dict[str, str]:
        return sacctmgr.parse_settings(self._lines("sacctmgr", "show", "config"))

    @cached_property
    def _version(self) -> tuple[int, int] | None:
        return sacctmgr.parse_version(self._lines("sacctmgr", "--version"))

    def _retention(self, name: str) -> sacctmgr.Retention | None:
        return sacctmgr.parse_retention(name, self._settings.get(name, ""))

    def _rights(self, uid: int) -> sacctmgr.Rights:
        try:
            name = token_user() or pwd.getpwuid(uid).pw_name
        except KeyError:
            return sacctmgr.Rights("", [])
        asked = (f"name={name}", "withcoord", "format=AdminLevel,Coordinators")
        return sacctmgr.parse_rights(self._lines("sacctmgr", "-nP", "show", "user", *asked))

    def _shows_a_stranger(self, uid: int, coordinated: list[str], days: float) -> bool:
        """Looks so many days back for one job that PrivateData would hide."""
        rows = self._ever_further_back(("UID", "Account"), days)
        return any(owner != str(uid) and account not in coordinated for owner, account, _ in rows)

    def _ever_further_back(self, fields: Sequence[str], most: float = _EVER) -> Iterator[list[str]]:
        now = int(time.time())
        for days in (*(each for each in (0.01, 1, 32, 366) if each < most), most):
            yield from self._sacct(fields, now - int(days * 86400), now, "--allocations")

    def _durations(
        self, field: str, runs: Sequence[Run], start: int, end: int, *options: str
    ) -> list[float]:
        fields, found = ("JobIDRaw", "Submit", field), {}
        parse = cpu_time if field == "TotalCPU" else parse_duration
        for row in self._by_id({run.id for run in runs}, fields, start, end, *options):
            try:
                found[row[0], row[1]] = parse(row[2])
            except ValueError as error:
                raise _unreadable(row, error) from None
        return [found.get((run.id, run.submit), 0) for run in runs]

    def _by_id(
        self, ids: Collection[str], fields: Sequence[str], start: int, end: int, *options: str
    ) -> Iterator[list[str]]:
        ordered = sorted(ids)
        for at in range(0, len(ordered), IDS_PER_CALL):
            jobs = f"--jobs={','.join(ordered[at : at + IDS_PER_CALL])}"
            yield from self._sacct(fields, start, end, jobs, *options)

    def _sacct(
        self, fields: Sequence[str], start: int, end: int, *options: str
    ) -> Iterator[list[str]]:
        argv = sacct_command(self._cluster, fields, start, end, self._delimiter)
        return job_rows(self._lines(*argv, *options), self._delimiter, len(fields))

    def _lines(self, *argv: str, is_quick: bool = False) -> Iterator[str]:
        """Run a command. One that `is_quick` has a collection's deadline, not that of sacct."""
        timeout = self._config.timeout if is_quick else self._config.usage.timeout
        option = "timeout" if is_quick else self._option
        chunks = commands.run(
            self._config.cli, argv, time.monotonic() + timeout, MAX_ANSWER, option
        )
        try:
            with contextlib.closing(chunks):
                yield from lines_of(chunks)
        except CommandError as error:
            raise TooWideError(str(error)) if "Too wide" in error.stderr else error from None


def sacct_command(
    cluster: str, fields: Sequence[str], start: int, end: int, delimiter: str
) -> list[str]:
    return [
        *("sacct", "--allusers", "--duplicates", "--noheader", "--parsable", "--noconvert"),
        f"--clusters={cluster}" if cluster else "--local",
        # Seconds since the epoch, since a local time is ambiguous when the clocks go back.
        f"--starttime=uts{start}",
        f"--endtime=uts{end}",
        f"--delimiter={delimiter}",
        f"--format={','.join(fields)}",
    ]


# 7|100|7|110|150|400|250|00:00:00|04:10|COMPLETED|cpu=2|gpu|normal|3001|ann|5|physics|
def job_rows(lines: Iterable[str], delimiter: str, width: int) -> Iterator[list[str]]:
    """Give the cells of each job, and one empty cell more. Steps, such as `7.batch`, are left out.

    The first field must be a number, and only the last may have line breaks. Any other line is an
    error, since a wrapper that prints one may also have left rows out.
    """
    begun = ""
    for line in lines:
        if not begun and not line.strip():
            continue
        row = (begun + line).split(delimiter)
        if len(row) < width:
            raise _unreadable(row, "it has too few fields")
        if len(row) == width:
            begun += line + "\n"
            continue
        begun = ""
        if len(row) > width + 1 or row[-1]:
            raise _unreadable(row, "it has too many fields")
        if row[0].isdecimal():
            yield row
        elif not _is_step(row):
            raise _unreadable(row, "it does not begin with a number")
    if begun:
        raise _unreadable(begun.split(delimiter), "it has too few fields")


def _is_step(row: list[str]) -> bool:
    """A notice such as `2027.` with no line break makes a job look like a step, but for JobID."""
    if not _STEP_ID.fullmatch(row[0]):
        return False
    has_job_id = len(row) == len(FIELDS) + 1
    return not has_job_id or row[0].partition(".")[2] != row[FIELDS.index("JobID")]


def parse_runs(rows: Iterable[list[str]]) -> Iterator[Run]:
    """A row that cannot be read is an error, since a bill must not be a little short."""
    resized: set[tuple[str, str]] = set()
    for row in rows:
        try:
            run = _run(row, resized)
        except ValueError as error:
            raise _unreadable(row, error) from None
        if run:
            yield run


def _is_eligible_before(row: list[str], moment: int) -> bool:
    eligible = row[FIELDS.index("Eligible")]
    try:
        return eligible not in _NO_TIME and int(eligible) < moment
    except ValueError as error:
        raise _unreadable(row, error) from None


def cpu_time(text: str) -> float:
    """0, as when it was not measured, for what a broken counter prints. No hours depend on it."""
    try:
        return parse_duration(text) if len(text) <= 20 else 0
    except ValueError:
        return 0


def _run(row: list[str], resized: set[tuple[str, str]]) -> Run | None:
    number, submit, name, eligible, started, ended, elapsed, suspended = row[:8]
    cpu, state, tres, partition, qos, uid, user, limit, account = row[8:17]
    if max(map(len, (submit, eligible, started, ended, elapsed))) > 20:
        raise ValueError("a number is too long")
    if not number.isdecimal() or (name.isdecimal() and name != number):
        raise ValueError("it has no job id, or two")
    state = state.partition(" ")[0]
    # In a federation, the cluster that ran the job has the record that counts.
    if state == "REVOKED":
        return None
    end = None if ended in _NO_TIME else int(ended)
    # Some releases give a job that never ran its end as its start.
    start = None if started in _NO_TIME or not tres else int(started)
    wait, jobs, seconds = None, 1, int(elapsed)
    if start is None:
        if end is None:
            return None
        partition = partition.partition(",")[0]
        if name.endswith("]"):
            jobs = array_tasks(name.partition("[")[2][:-1])[0]
    elif eligible == submit and start < int(submit) <= (end or int(submit)):
        # After a resize, 22.05 keeps the job's first start, which the record before has too.
        start, seconds = int(submit), max(0, seconds - (int(submit) - start))
    # sacct sorts by submit time, so the record before a resize comes first.
    elif not resized or (number, started) not in resized:
        wait = 0 if eligible in _NO_TIME else max(0, start - int(eligible))
    if state == "RESIZING":
        resized.add((number, ended))
    return Run(
        number,
        submit,
        (partition, account, user_of(user, int(uid)), qos),
        resources("" if start is None else tres),
        start,
        end,
        wait,
        "" if end is None else _OUTCOMES.get(state, "other"),
        jobs,
        seconds,
        suspended != _ZERO or state == "SUSPENDED",
        cpu_time(cpu),
        0 if start is None else billing(tres),
        _limit(limit),
    )


def _limit(minutes: str) -> int:
    """0 for UNLIMITED, Partition_Limit, and a year or more, which is Slurm's stand-in for none."""
    is_real = minutes.isdecimal() and len(minutes) < 10 and int(minutes) < 365 * 24 * 60
    return 60 * int(minutes) if is_real else 0


def _unreadable(row: list[str], why: object) -> SourceError:
    return SourceError(
        f"sacct printed a row that cannot be read ({why}): {'|'.join(row)[:200]!r};"
        " if sacct is a wrapper, send its messages to stderr, or set cli.bin_dir to the folder of"
        " Slurm's own commands, and else report this row as a bug"
    )
