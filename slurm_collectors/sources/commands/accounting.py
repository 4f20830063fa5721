"""What the ledger asks of slurmdbd, and whether it lets this user see every job."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Callable

from ...config import Config
from ...config.values import DAY
from ...errors import SourceError
from ...model.usage import Event, Run
from ..identity import slurm_uid, token_user
from ..io import Chunks, lines_of
from ..process import CommandError
from . import runner, sacctmgr
from .cells import parse_duration
from .events import events_command, parse_events
from .reservations import Reservation, parse_maintenance, reservations_command
from .rollup import Rollup, parse_rollup, rollup_command
from .sacct import (
    FIELDS,
    is_eligible_before,
    job_rows,
    parse_cpu_time,
    parse_runs,
    sacct_command,
    unreadable,
)

IDS_PER_CALL = 1000
# An answer is read as it comes, so its size in bytes needs no real limit.
MAX_ANSWER = 2**40

# A search for any one job goes back so many days, a step at a time, since each step costs more.
_SEARCH_STEPS_DAYS = (0.01, 1, 32, 366)
_EVER_DAYS = 10_000
# `job 17`, or the header `job JOBID`
_SQUEUE_ROW = re.compile(r"job (JOBID|[0-9]+) *$")


class TooWideError(SourceError):
    """slurmdbd's MaxQueryTimeRange, which applies to all but operators, refused the span."""


class Accounting:
    """One cluster's records. Every span includes its start and not its end."""

    def __init__(self, config: Config, cluster: str, option: str = "usage.timeout") -> None:
        """An empty `cluster` is the commands' own. Messages say that `option` sets the deadline."""
        self._config = config
        self._cluster = cluster
        self._timeout_option = option
        # Nobody can put this in a name, so no name can forge a field or a row.
        self._delimiter = f"|{os.urandom(6).hex()}|"

    def runs(self, start: int, end: int) -> Iterator[Run]:
        """Give every record that touches the span, once. `cpu_used` has only the steps that do.

        slurmdbd is asked at once, so the caller can do other work before it takes the records.
        """
        options = () if self._config.usage.cpu_time else ("--allocations",)
        rows = self._sacct(FIELDS, start, end, *options)
        # A query by time omits the jobs that ended before they were eligible.
        cut_short = self._sacct(FIELDS, start, end, "--allocations", "--state=CANCELLED,DEADLINE")
        never_eligible = (row for row in cut_short if not is_eligible_before(row, end))
        return chain(parse_runs(rows), parse_runs(never_eligible))

    def runs_of(self, ids: Collection[str], start: int, end: int) -> Iterator[Run]:
        """Give the records of these jobs that touch the span, with no CPU time."""
        return parse_runs(self._sacct_by_id(ids, FIELDS, start, end, "--allocations"))

    def runs_running(self, start: int, end: int) -> Iterator[Run]:
        """Give the records of the jobs that ran at any time in the span, with no CPU time."""
        return parse_runs(self.running_between(FIELDS, start, end))

    def cpu_used(self, runs: Sequence[Run], start: int, end: int) -> list[float]:
        """Return, for each run, the CPU time of its steps that touch the span."""
        return self._durations("TotalCPU", parse_cpu_time, runs, start, end)

    def suspended(self, runs: Sequence[Run], start: int, end: int) -> list[float]:
        """Return each run's seconds suspended in the span, but for a suspension that goes on."""
        options = ("--allocations", "--truncate")
        return self._durations("Suspended", parse_duration, runs, start, end, *options)

    def recorded(self, ids: Collection[str], start: int, end: int) -> set[str]:
        """Return those of the job ids that have a record in the span."""
        rows = self._sacct_by_id(ids, ("JobIDRaw",), start, end, "--allocations")
        return {job_id for job_id, _ in rows}

    def running_between(self, fields: Sequence[str], start: int, end: int) -> Iterator[list[str]]:
        """Give these fields of each job that ran at any time in the span."""
        return self._sacct(fields, start, end, "--allocations", "--state=RUNNING")

    def events(self, start: int, end: int) -> list[Event]:
        """Return the events of the cluster and its nodes that touch the span."""
        return parse_events(self._lines(*events_command(self._cluster, start, end)))

    def events_kept_for(self) -> sacctmgr.Retention | None:
        """Return PurgeEventAfter, or None if events are never purged."""
        return self._retention("PurgeEventAfter")

    def maintenance(self, start: int, end: int) -> list[Reservation] | None:
        """Return the maintenance reservations that touch the span, or None if they are private."""
        argv = reservations_command(self._cluster, start, end)
        try:
            return parse_maintenance(self._lines(*argv), self._cluster)
        except CommandError as error:
            if "Access/permission denied" in error.stderr:
                return None
            raise

    def reservations_kept_for(self) -> sacctmgr.Retention | None:
        """Return PurgeResvAfter, or None if reservations are never purged."""
        return self._retention("PurgeResvAfter")

    def jobs_kept_for(self) -> sacctmgr.Retention | None:
        """Return PurgeJobAfter, or None if jobs are never purged."""
        return self._retention("PurgeJobAfter")

    def purges_by_submit_time(self) -> bool:
        """Return whether slurmdbd may be older than 23.02, which began to go by a job's end."""
        slurmdbd_version = self._settings.get("SLURMDBD_VERSION", "")
        version = sacctmgr.parse_version([f"slurmdbd {slurmdbd_version}"]) or self._client_version
        return version is None or version < (23, 2)

    def rollup(self, start: int, end: int) -> Rollup | None:
        """Return what sreport has for the span, or None if it has nothing."""
        return parse_rollup(self._lines(*rollup_command(self._cluster, start, end), is_quick=True))

    def controller_job_ids(self) -> set[str]:
        """Return the raw id of each job that slurmctld still has, in any state."""
        argv = ("squeue", "--all", "--local", "--states=all", "--format=job %A")
        return _parse_job_ids(self._lines(*argv, is_quick=True))

    def parents(self) -> dict[str, str]:
        """Return each account's parent."""
        # An empty `user=` leaves out the users' associations.
        lines = self._show(
            "assoc", f"cluster={self._cluster}", "user=", "format=Account,ParentName"
        )
        parents = sacctmgr.parse_parents(lines)
        # A wrapper's notice with no line break becomes the start of an account's name.
        accounts = {line.lower() for line in self._show("account", "format=Account")}
        unlisted = [name for name in parents if name.lower() not in accounts]
        if unlisted and "root" in accounts:
            raise sacctmgr.not_slurms("sacctmgr", unlisted[0])
        return parents

    def knows_cluster(self) -> bool:
        """Return whether slurmdbd lists the cluster, or at least has a job of it."""
        clusters = [name.strip().lower() for name in self._show("cluster", "format=Cluster")]
        if self._cluster.lower() in clusters:
            return True
        if not self._cluster:
            return False
        try:
            return any(self._ever_further_back(("JobIDRaw",), _EVER_DAYS))
        except SourceError:
            # Some releases refuse the name, where others answer with no rows.
            return False

    def hides_jobs(self, days: float = _EVER_DAYS) -> bool:
        """Return whether slurmdbd's own PrivateData, not slurm.conf's, hides other users' jobs.

        Where slurmdbd does not show that setting, this looks so many days back for such a job.
        """
        uid = slurm_uid()
        # SlurmUser              = slurm(64030)
        if not uid or self._settings.get("SlurmUser", "").endswith(f"({uid})"):
            return False
        private_data = self._private_data()
        if private_data is not None and private_data.isdisjoint({"jobs", "all"}):
            return False
        rights = self._rights(uid)
        if rights.admin_level in ("Operator", "Administrator"):
            return False
        # A token's user that this host does not know has a negative uid.
        if private_data is not None or uid < 0:
            return True
        return not self._shows_a_stranger(uid, rights.coordinated_accounts, days)

    def _private_data(self) -> set[str] | None:
        """Return the words of slurmdbd's PrivateData, or None if sacctmgr does not show them."""
        if "PrivateData" not in self._settings:
            return None
        # From 26.05, sacctmgr prints the client's PrivateData under both headings.
        if self._client_version is None or self._client_version >= (26, 5):
            return None
        return set(self._settings["PrivateData"].split(","))

    @cached_property
    def _settings(self) -> dict[str, str]:
        return sacctmgr.parse_settings(self._lines("sacctmgr", "show", "config"))

    @cached_property
    def _client_version(self) -> tuple[int, int] | None:
        return sacctmgr.parse_version(self._lines("sacctmgr", "--version"))

    def _retention(self, name: str) -> sacctmgr.Retention | None:
        return sacctmgr.parse_retention(name, self._settings.get(name, ""))

    def _rights(self, uid: int) -> sacctmgr.Rights:
        try:
            name = token_user() or pwd.getpwuid(uid).pw_name
        except KeyError:
            return sacctmgr.Rights("", [])
        lines = self._show("user", f"name={name}", "withcoord", "format=AdminLevel,Coordinators")
        return sacctmgr.parse_rights(lines)

    def _shows_a_stranger(self, uid: int, coordinated_accounts: list[str], days: float) -> bool:
        """Return whether sacct shows a job, within so many days, that PrivateData would hide."""
        for job_uid, account, _ in self._ever_further_back(("UID", "Account"), days):
            if job_uid != str(uid) and account not in coordinated_accounts:
                return True
        return False

    def _ever_further_back(self, fields: Sequence[str], most_days: float) -> Iterator[list[str]]:
        """Give the jobs of ever longer spans up to now, for a caller that needs only one."""
        now = int(time.time())
        steps = [days for days in _SEARCH_STEPS_DAYS if days < most_days]
        for days in (*steps, most_days):
            yield from self._sacct(fields, now - int(days * DAY), now, "--allocations")

    def _durations(
        self,
        field: str,
        parse: Callable[[str], float],
        runs: Sequence[Run],
        start: int,
        end: int,
        *options: str,
    ) -> list[float]:
        """Return one field of each run in seconds, or 0 where sacct has no row for the run."""
        ids = {run.id for run in runs}
        seconds = {}
        # 7|100|04:10|
        for row in self._sacct_by_id(ids, ("JobIDRaw", "Submit", field), start, end, *options):
            job_id, submit, duration, _ = row
            try:
                seconds[job_id, submit] = parse(duration)
            except ValueError as error:
                raise unreadable(row, error) from None
        return [seconds.get((run.id, run.submit), 0) for run in runs]

    def _sacct_by_id(
        self, ids: Collection[str], fields: Sequence[str], start: int, end: int, *options: str
    ) -> Iterator[list[str]]:
        ordered_ids = sorted(ids)
        for first in range(0, len(ordered_ids), IDS_PER_CALL):
            batch = ordered_ids[first : first + IDS_PER_CALL]
            yield from self._sacct(fields, start, end, f"--jobs={','.join(batch)}", *options)

    def _sacct(
        self, fields: Sequence[str], start: int, end: int, *options: str
    ) -> Iterator[list[str]]:
        argv = sacct_command(self._cluster, fields, start, end, self._delimiter)
        return job_rows(self._lines(*argv, *options), self._delimiter, len(fields))

    def _show(self, *what: str) -> Iterator[str]:
        """Run `sacctmgr show`, with no header and with bars between the fields."""
        return self._lines("sacctmgr", "-nP", "show", *what)

    def _lines(self, *argv: str, is_quick: bool = False) -> Iterator[str]:
        """Start a command. One that `is_quick` has a collection's deadline, not that of sacct."""
        timeout = self._config.timeout if is_quick else self._config.usage.timeout
        option = "timeout" if is_quick else self._timeout_option
        deadline = time.monotonic() + timeout
        chunks = runner.run(self._config.cli, argv, deadline, MAX_ANSWER, option, tells_start=True)
        next(chunks)
        return _lines_of_answer(chunks)


def _lines_of_answer(chunks: Chunks) -> Iterator[str]:
    """Give the lines of a command that has started. Raises TooWideError if it was refused so."""
    try:
        with contextlib.closing(chunks):
            yield from lines_of(chunks)
    except CommandError as error:
        # sacct: error: Too wide of a date range in query
        if "Too wide" in error.stderr:
            raise TooWideError(str(error)) from None
        raise


# job JOBID
# job 17
def _parse_job_ids(lines: Iterable[str]) -> set[str]:
    """Return the ids in squeue's answer."""
    ids = set()
    for line in lines:
        # The word `job` tells squeue's rows from a wrapper's text, even where they share a line.
        row = _SQUEUE_ROW.search(line)
        if row:
            ids.add(row.group(1))
    # The header tells an empty queue from an answer that is not squeue's.
    if "JOBID" not in ids:
        raise SourceError("squeue printed no header; check that it is Slurm's own")
    return ids - {"JOBID"}
