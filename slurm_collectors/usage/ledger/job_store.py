"""Reads and writes single jobs, what was measured of them, and the totals of their waste.

A sync stores runs (`put_runs`) and measurements (`put_node_uses`), in any order. Both mark the day
of the run's end as stale. At its end, the sync works out each stale day's RunUses and waste anew
(`sync/waste.py`), so nothing counts twice, however often it is stored. Reports read the rest.

All that writes must be called inside `Ledger.writing`.
"""

from __future__ import annotations

import posixpath
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import msgspec

from . import usage_rows
from .job_records import SACCT, JobRun, MeasuredRun, NodeUse, RunUse, SummaryFile
from .records import Rows

T = TypeVar("T")
RunKey = tuple[str, str]
"""A run's `id` and `submit`."""

_RUN_DECODER = msgspec.json.Decoder(JobRun)
_RUN_USE_DECODER = msgspec.json.Decoder(RunUse)
_NODE_USE_DECODER = msgspec.json.Decoder(NodeUse)
_SUMMARY_FILE_DECODER = msgspec.json.Decoder(SummaryFile)
_MEASURED_RUN_COLUMNS = "run, sacct_cpu_seconds, run_use"
# The `day` of a run with no end.
_RUNNING = ""
# Is true of a measurement whose job has a run with no end. The plus keeps SQLite off `day`'s index.
_JOB_RUNS = "EXISTS (SELECT 1 FROM usage_runs WHERE id = usage_node_uses.id AND +day = '')"
# Before 3.32, SQLite takes at most 999 values in a statement.
_IDS_PER_STATEMENT = 500
# 12_3, 12_[4-9] or 12+1
_PART_OF_A_JOB = re.compile(r"([0-9]+)[_+]")


class RunRead(NamedTuple):
    """A run as a sync has read it."""

    run: JobRun
    day: date | None
    """The day of its end, if it has one."""
    cpu_used_seconds: int
    """sacct's TotalCPU, or 0 if it has no believable one."""


class JobStore:
    """`Ledger.jobs`. A file of a format that has no single jobs reads as having none."""

    def __init__(self, connection: sqlite3.Connection, has_tables: bool) -> None:
        self._sql = connection
        self._has_tables = has_tables

    # For reports, and for whatever looks for the run of a measurement.

    def find(self, job: str) -> list[MeasuredRun]:
        """Return the runs that a user means by a job id, in order of their submit times.

        `12` gives each run that has had that id, and all tasks or components of job 12. `12_3` and
        `12+1` give that task or component.
        """
        parent_id = _parent_id(job)
        if parent_id:
            runs = self._measured_runs("parent_id = ?", parent_id)
            runs = (measured for measured in runs if measured.run.job == job)
        else:
            runs = self._measured_runs("id = ? OR parent_id = ?", job, job)
        return sorted(runs, key=_submit_order)

    def run(self, job_id: str, submit: str) -> MeasuredRun | None:
        """Return one run, such as that of a Charge, if it is kept."""
        runs = list(self._measured_runs("id = ? AND submit = ?", job_id, submit))
        return runs[0] if runs else None

    def measured_by_key(self, job_ids: Iterable[str]) -> dict[RunKey, MeasuredRun]:
        """Return all the kept runs that have had these JobIDRaws."""
        runs = {}
        for ids, placeholders in _in_batches(job_ids):
            for measured in self._measured_runs(f"id IN ({placeholders})", *ids):
                runs[measured.run.id, measured.run.submit] = measured
        return runs

    def runs_by_id(self, job_ids: Iterable[str]) -> dict[str, list[JobRun]]:
        """Return the runs that have had each JobIDRaw, running or not, in no order."""
        runs: dict[str, list[JobRun]] = {job_id: [] for job_id in job_ids}
        for ids, placeholders in _in_batches(runs):
            statement = f"SELECT id, run FROM usage_runs WHERE id IN ({placeholders})"
            for job_id, run in self._select(statement, *ids):
                runs[job_id].append(_decode(_RUN_DECODER, run))
        return runs

    def runs_ended(self, first: date, last: date) -> Iterator[MeasuredRun]:
        """Give the runs that ended from one day to another, one at a time."""
        return self._measured_runs("day BETWEEN ? AND ?", str(first), str(last))

    def node_uses(self, run: JobRun) -> list[NodeUse]:
        """Return what was measured of the run, by node and then by time."""
        return self._node_uses("id = ? AND submit = ? ORDER BY node, since", run.id, run.submit)

    def uses_of_cgroups(self, cgroups: Collection[tuple[str, str, str]]) -> Iterator[NodeUse]:
        """Give what is stored of these cgroups, each named by a job id, a node and its own name."""
        for ids, placeholders in _in_batches({job_id for job_id, _, _ in cgroups}):
            statement = (
                "SELECT id, node, cgroup, node_use FROM usage_node_uses"
                f" WHERE id IN ({placeholders})"
            )
            for job_id, node, cgroup, use in self._select(statement, *ids):
                if (job_id, node, cgroup) in cgroups:
                    yield _decode(_NODE_USE_DECODER, use)

    def waiting_node_uses(self, page_size: int) -> Iterator[list[NodeUse]]:
        """Give the measurements with no `submit` whose id is that of a run on a stale day.

        Between pages, the caller may store them again with a `submit`.
        """
        clause = (
            "submit = '' AND (id, node, since, cgroup) > (?, ?, ?, ?) AND EXISTS ("
            " SELECT 1 FROM usage_runs CROSS JOIN usage_stale_days USING (day)"
            " WHERE usage_runs.id = usage_node_uses.id"
            ") ORDER BY id, node, since, cgroup LIMIT ?"
        )
        page = self._node_uses(clause, "", "", 0, "", page_size)
        while page:
            yield page
            page = self._node_uses(clause, *_key_of(page[-1]), page_size)

    def waiting_by_node(self, since: int, until: int) -> dict[str, int]:
        """Count each node's measurements that began in this time, and whose job does not run."""
        statement = (
            "SELECT node, count(*) FROM usage_node_uses"
            f" WHERE submit = '' AND since BETWEEN ? AND ? AND NOT {_JOB_RUNS} GROUP BY node"
        )
        return dict(self._select(statement, since, until))

    # For the sync, while it reads sacct and the summaries.

    def put_runs(self, runs: Sequence[RunRead]) -> None:
        """Add or replace runs. Each keeps its measurements, and the CPU time of purged steps."""
        rows = []
        for run, day, cpu_used_seconds in runs:
            day_text = day.isoformat() if day else _RUNNING
            parent_id = _parent_id(run.job)
            rows.append((run.id, run.submit, parent_id, day_text, _encode(run), cpu_used_seconds))
        self._sql.executemany(
            "INSERT INTO usage_runs (id, submit, parent_id, day, run, sacct_cpu_seconds)"
            " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id, submit) DO UPDATE SET"
            " parent_id = excluded.parent_id, day = excluded.day, run = excluded.run,"
            " sacct_cpu_seconds = max(sacct_cpu_seconds, excluded.sacct_cpu_seconds)"
            " WHERE run != excluded.run OR sacct_cpu_seconds < excluded.sacct_cpu_seconds",
            rows,
        )
        for day in {read.day for read in runs}:
            if day:
                self.mark_stale(day)

    def put_node_uses(self, uses: Sequence[NodeUse]) -> None:
        """Add measurements. One replaces another of the same id, node, `since` and cgroup."""
        self._sql.executemany(
            "INSERT OR REPLACE INTO usage_node_uses"
            " (id, node, since, cgroup, submit, node_use) VALUES (?, ?, ?, ?, ?, ?)",
            [(*_key_of(use), use.submit, _encode(use)) for use in uses],
        )
        for ids, placeholders in _in_batches({use.id for use in uses}):
            self._sql.execute(
                "INSERT OR IGNORE INTO usage_stale_days (day)"
                f" SELECT DISTINCT day FROM usage_runs WHERE id IN ({placeholders}) AND +day != ?",
                (*ids, _RUNNING),
            )

    def delete_node_uses(self, uses: Sequence[NodeUse]) -> None:
        """Delete measurements, before `put_node_uses` stores better ones in their place."""
        self._sql.executemany(
            "DELETE FROM usage_node_uses WHERE id = ? AND node = ? AND since = ? AND cgroup = ?",
            [_key_of(use) for use in uses],
        )

    def mark_stale(self, day: date) -> None:
        """Have the day's RunUses and waste worked out anew."""
        self._sql.execute("INSERT OR IGNORE INTO usage_stale_days (day) VALUES (?)", (str(day),))

    # How far the files in `job_summaries` have been read. A day is that of a file's folder.

    def summary_files(self, first: date, last: date) -> Iterator[SummaryFile]:
        statement = "SELECT summary_file FROM usage_summary_files WHERE day BETWEEN ? AND ?"
        for (text,) in self._select(statement, str(first), str(last)):
            yield _decode(_SUMMARY_FILE_DECODER, text)

    def put_summary_files(self, files: Iterable[SummaryFile]) -> None:
        self._sql.executemany(
            "INSERT OR REPLACE INTO usage_summary_files (day, name, summary_file) VALUES (?, ?, ?)",
            [(posixpath.dirname(file.name), file.name, _encode(file)) for file in files],
        )

    def forget_summary_files(self, day: date, names: Iterable[str]) -> None:
        self._sql.executemany(
            "DELETE FROM usage_summary_files WHERE day = ? AND name = ?",
            [(str(day), name) for name in names],
        )

    def keep_summary_files_of(self, days: Iterable[date]) -> None:
        """Forget the files of all other days."""
        stored = set(self._select("SELECT DISTINCT day FROM usage_summary_files"))
        gone = stored - {(str(day),) for day in days}
        self._sql.executemany("DELETE FROM usage_summary_files WHERE day = ?", gone)

    # For the sync, at its end.

    def stale_days(self) -> list[date]:
        rows = self._select("SELECT day FROM usage_stale_days ORDER BY day")
        return [date.fromisoformat(day) for (day,) in rows]

    def runs_with_node_uses(self, day: date) -> Iterator[tuple[JobRun, list[NodeUse]]]:
        """Give each run that ended on the day and has measurements, with those."""
        rows = self._select(
            "SELECT run, node_use FROM usage_runs CROSS JOIN usage_node_uses USING (id, submit)"
            " WHERE day = ? ORDER BY usage_runs.id, usage_runs.submit",
            str(day),
        )
        for run, rows_of_run in groupby(rows, itemgetter(0)):
            uses = [_decode(_NODE_USE_DECODER, use) for _, use in rows_of_run]
            yield _decode(_RUN_DECODER, run), uses

    def waste(self, day: date) -> Rows:
        """Return the day's WASTE_MEASURES. Reports ask for them in a Query."""
        return usage_rows.read_day(self._sql, day, usage_rows.WASTE)

    def settle_day(self, day: date, uses: Iterable[tuple[RunKey, RunUse]], waste: Rows) -> None:
        """Replace the RunUses of the runs that ended on a stale day, and its waste."""
        self._sql.execute(
            "UPDATE usage_runs SET run_use = NULL WHERE day = ? AND run_use IS NOT NULL",
            (str(day),),
        )
        self._sql.executemany(
            "UPDATE usage_runs SET run_use = ? WHERE id = ? AND submit = ?",
            ((_encode(use), *key) for key, use in uses),
        )
        usage_rows.replace_day(self._sql, day, waste, usage_rows.WASTE)
        self._sql.execute("DELETE FROM usage_stale_days WHERE day = ?", (str(day),))

    def keep_only(self, day: date | None, keys: Collection[RunKey]) -> None:
        """Delete the other runs that ended on the day, or with None the others that have no end."""
        day_text = str(day) if day else _RUNNING
        stored = self._select("SELECT id, submit FROM usage_runs WHERE day = ?", day_text)
        unwanted = [key for key in stored if key not in keys]
        for table in ("usage_runs", "usage_node_uses"):
            self._sql.executemany(f"DELETE FROM {table} WHERE id = ? AND submit = ?", unwanted)

    def days_before(self, day: date) -> list[date]:
        """Return the earlier days on which a run that is still kept ended."""
        statement = "SELECT DISTINCT day FROM usage_runs WHERE day > ? AND day < ? ORDER BY day"
        rows = self._select(statement, _RUNNING, str(day))
        return [date.fromisoformat(text) for (text,) in rows]

    def forget_day(self, day: date) -> None:
        """Delete the runs that ended on the day, with their measurements. Its waste stays."""
        self._sql.execute(
            "DELETE FROM usage_node_uses"
            " WHERE (id, submit) IN (SELECT id, submit FROM usage_runs WHERE day = ?)",
            (str(day),),
        )
        self._sql.execute("DELETE FROM usage_runs WHERE day = ?", (str(day),))

    def forget_waiting(self, before: int) -> None:
        """Delete the measurements from before this time that have no run, nor one that may end."""
        self._sql.execute(
            f"DELETE FROM usage_node_uses WHERE submit = '' AND since < ? AND NOT {_JOB_RUNS}",
            (before,),
        )

    def _measured_runs(self, condition: str, *values: str) -> Iterator[MeasuredRun]:
        statement = f"SELECT {_MEASURED_RUN_COLUMNS} FROM usage_runs WHERE {condition}"
        for run_text, sacct_cpu_seconds, use_text in self._select(statement, *values):
            run = _decode(_RUN_DECODER, run_text)
            use = _decode(_RUN_USE_DECODER, use_text) if use_text else None
            if sacct_cpu_seconds and use is None:
                use = RunUse(SACCT)
            if sacct_cpu_seconds and use:
                # Either may be short: a node misses what follows its last sample, and sacct some
                # processes that were killed.
                cpu_seconds = max(sacct_cpu_seconds, use.cpu_used_seconds)
                use.cpu_measured_seconds = run.cpus * run.elapsed
                use.cpu_used_seconds = min(cpu_seconds, use.cpu_measured_seconds)
            yield MeasuredRun(run, use)

    def _node_uses(self, clause: str, *values: object) -> list[NodeUse]:
        rows = self._select(f"SELECT node_use FROM usage_node_uses WHERE {clause}", *values)
        return [_decode(_NODE_USE_DECODER, use) for (use,) in rows]

    def _select(self, statement: str, *values: object) -> Iterator[Any]:
        if not self._has_tables:
            return iter(())
        return self._sql.execute(statement, values)


def _in_batches(job_ids: Iterable[str]) -> Iterator[tuple[list[str], str]]:
    """Give as many ids as fit in one statement, with a `?` for each."""
    ordered_ids = sorted(job_ids)
    for first in range(0, len(ordered_ids), _IDS_PER_STATEMENT):
        batch = ordered_ids[first : first + _IDS_PER_STATEMENT]
        yield batch, usage_rows.placeholders(len(batch))


def _key_of(use: NodeUse) -> tuple[str, str, int, str]:
    return use.id, use.node, use.since, use.cgroup


def _parent_id(job: str) -> str | None:
    """Return `12` for an array's task `12_3` or a component `12+1`, and None for any other job."""
    if job.isdecimal():
        return None
    part = _PART_OF_A_JOB.match(job)
    return part.group(1) if part else None


def _submit_order(measured: MeasuredRun) -> tuple[int, str, int, str]:
    """Return a key that sorts runs by submit time and then by id, which are numbers as text."""
    run = measured.run
    return len(run.submit), run.submit, len(run.id), run.id


def _encode(record: object) -> str:
    return msgspec.json.encode(record).decode()


def _decode(decoder: msgspec.json.Decoder[T], text: str) -> T:
    try:
        return decoder.decode(text)
    except (TypeError, ValueError, msgspec.DecodeError):
        raise sqlite3.DatabaseError("the ledger's record of a job is malformed") from None
