"""Reads the nodes' new summaries from the folder, and deletes the files that the ledger has.

The ledger notes how far each file has been read, in the transaction that stores its summaries. So
a sync that is killed loses none. A summary that is read twice all the same is merged with itself.
"""

from __future__ import annotations

import logging
import re
from datetime import date, datetime, timedelta, timezone

from ...config.values import DAY
from ...model.job_summaries import FORMAT_VERSION, MAX_LINE_BYTES, JobSummary, decode
from ..ledger.job_records import SummaryFile
from ..sync.context import SyncContext
from . import joining
from .folder import FileEntry, FolderError, SummaryFolder

# A file stays for so long after it was read, so a ledger from a backup can catch up.
KEEP_DAYS = 7
# So many summaries and files wait in memory for one transaction.
BATCH = 5000
MOST_FILES_NAMED = 3
# For how many seconds to wait for one answer, such as the listing of a day's files.
ANSWER_TIMEOUT = 60.0

_FORMAT = re.compile(rb'"format" *: *([0-9]{1,9})')

log = logging.getLogger(__name__)


def read_summaries(context: SyncContext, path: str | None) -> None:
    """Join the nodes' summaries to their runs. A fault of the folder is noted, and not raised."""
    joining.join_waiting(context)
    error = ""
    if path:
        reader = _Reader(context)
        try:
            reader.read_folder(path)
        except FolderError as failure:
            reader.faults.insert(0, str(failure))
        reader.flush()
        reader.warn_of_skipped_lines()
        error = _first_few(reader.faults)
    if error and error != context.header.summaries_error:
        log.warning("the hours are up to date, but not all job summaries were read: %s", error)
    context.header.summaries_error = error


def skipped_text(files: list[SummaryFile]) -> str:
    """Return how many lines of these files were skipped and why, or nothing if none were."""
    counts = {
        "cut off, malformed or oversized": sum(file.bad_lines for file in files),
        "of another cluster": sum(file.foreign_lines for file in files),
        "of a newer format": sum(file.newer_lines for file in files),
    }
    reasons = [f"{count:,} {reason}" for reason, count in counts.items() if count]
    if not reasons:
        return ""
    names = [file.name for file in files if file.skipped_lines]
    return f"job summaries were skipped: {'; '.join(reasons)} (in {_first_few(names)})"


def _first_few(texts: list[str]) -> str:
    named = texts[:MOST_FILES_NAMED]
    if len(texts) > MOST_FILES_NAMED:
        named.append(f"and {len(texts) - MOST_FILES_NAMED:,} more")
    return "; ".join(named)


class _Reader:
    """One sync's pass through the folder."""

    def __init__(self, context: SyncContext) -> None:
        self._context = context
        self._cluster = context.header.cluster.lower()
        # The nodes name their folders by UTC.
        self._today = datetime.fromtimestamp(context.now, timezone.utc).date()
        self._summaries: list[JobSummary] = []
        self._advanced_files: dict[str, SummaryFile] = {}
        self._files_with_new_skips: dict[str, SummaryFile] = {}
        self.faults: list[str] = []

    def read_folder(self, path: str) -> None:
        folder = SummaryFolder(path, ANSWER_TIMEOUT)
        if folder.is_open_to_others:
            raise FolderError(f"{path} is open to all users, who could read or forge summaries")
        days = folder.days()
        for day in days:
            try:
                self._read_day(folder, day)
            except OSError as error:
                self.faults.append(f"{day}: {error.strerror}")
        ledger = self._context.ledger
        with ledger.writing():
            ledger.jobs.keep_summary_files_of(days)

    def flush(self) -> None:
        """Store the summaries that have been read, together with how far their files are read."""
        if not self._advanced_files:
            return
        ledger = self._context.ledger
        with ledger.writing():
            joining.add(self._context, self._summaries)
            ledger.jobs.put_summary_files(self._advanced_files.values())
        self._summaries = []
        self._advanced_files = {}

    def warn_of_skipped_lines(self) -> None:
        if self._files_with_new_skips:
            log.warning("%s", skipped_text(list(self._files_with_new_skips.values())))

    def _read_day(self, folder: SummaryFolder, day: date) -> None:
        ledger = self._context.ledger
        entries, refusals = folder.files(day)
        self.faults.extend(refusals)
        known_files = {file.name: file for file in ledger.jobs.summary_files(day, day)}
        gone_names = set(known_files) - {entry.name for entry in entries}
        # No agent writes to a day that is long over, even with a clock that is a little wrong.
        is_day_over = day < self._today - timedelta(days=1)
        for entry in entries:
            file = known_files.get(entry.name)
            if file is None or file.inode != entry.inode or file.offset > entry.size:
                file = SummaryFile(entry.name, entry.inode, read_at=self._context.now)
                self._advanced_files[file.name] = file
            try:
                if file.offset < entry.size:
                    self._read_file(folder, entry, file, is_day_over)
                elif is_day_over and self._may_delete(file) and folder.delete(entry):
                    gone_names.add(file.name)
            except OSError as error:
                self.faults.append(f"{entry.name}: {error.strerror}")
        if gone_names:
            with ledger.writing():
                ledger.jobs.forget_summary_files(day, gone_names)
        if is_day_over:
            folder.delete_if_empty(day)

    def _may_delete(self, file: SummaryFile) -> bool:
        """Return whether an earlier sync stored all that a file has for any ledger."""
        if file.foreign_lines or file.newer_lines:
            return False
        return self._context.now - file.read_at >= KEEP_DAYS * DAY

    def _read_file(
        self, folder: SummaryFolder, entry: FileEntry, file: SummaryFile, is_day_over: bool
    ) -> None:
        """Take a file's new lines. An unfinished one is left for later, unless the day is over."""
        while file.offset < entry.size:
            chunk = folder.read(entry, file.offset)
            lines, newline, unfinished = chunk.rpartition(b"\n")
            is_last = file.offset + len(chunk) == entry.size
            if newline:
                length = len(lines) + 1
            elif len(unfinished) > MAX_LINE_BYTES or (is_last and is_day_over):
                # This line will never be short enough, or never be finished.
                lines = unfinished
                length = len(unfinished)
            else:
                return

            if file.is_inside_line:
                # The start of this line has been counted.
                _, _, lines = lines.partition(b"\n")
            for line in lines.split(b"\n"):
                self._take_line(line, file)
            file.is_inside_line = not newline
            file.offset += length
            file.read_at = self._context.now
            self._advanced_files[file.name] = file
            if len(self._summaries) + len(self._advanced_files) >= BATCH:
                self.flush()

    def _take_line(self, line: bytes, file: SummaryFile) -> None:
        if not line:
            return
        summary = decode(line)
        # A node that cannot tell its cluster leaves the name empty.
        if summary and summary.cluster in ("", self._cluster):
            self._summaries.append(summary)
            return
        if summary:
            file.foreign_lines += 1
        elif _is_of_newer_format(line):
            file.newer_lines += 1
        else:
            file.bad_lines += 1
        self._files_with_new_skips[file.name] = file


def _is_of_newer_format(line: bytes) -> bool:
    version = _FORMAT.search(line)
    return version is not None and int(version.group(1)) > FORMAT_VERSION
