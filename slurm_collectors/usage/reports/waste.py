"""`usage waste`: what was held and not used, and what that cost. A run counts on its last day."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import ConfigError
from ...model.usage import Amounts
from . import clusters
from .clusters import CLUSTER
from .columns import Known
from .options import Names, check_positive, parse_filters, parse_keys
from .period import NOTHING_FITS, Period
from .ranking import Footer, Ranking, Sum, parse_sort
from .render import Report
from .selection import Selection
from .spool import Spool
from .unused_cost import BILLING_NOTE, PAYS_BY_BILLING
from .waste_columns import COST_COLUMNS, GPU_COLUMNS, JOB_WASTE, MEMORY_COLUMNS, WASTE
from .waste_jobs import JOB_KEYS, JobWaste
from .waste_sums import waste_sums

KEYS = (*clusters.KEYS, "job")


class WasteReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(
        self,
        by: Names = None,
        *,
        depth: int | None = None,
        sort: str | None = None,
        top: int | None = None,
        **filters: Names,
    ) -> None:
        self._filters = parse_filters(**filters)
        self._by = parse_keys(by, KEYS, "account" if depth else "user")
        self._columns = WASTE
        if "job" in self._by:
            if not set(self._by) <= {CLUSTER, *JOB_KEYS}:
                raise ConfigError(f"--by job has the keys {', '.join(JOB_KEYS)}, and no others")
            self._by = [CLUSTER, *JOB_KEYS] if CLUSTER in self._by else list(JOB_KEYS)
            self._columns = JOB_WASTE
        check_positive("--depth", depth)
        if depth and "account" not in self._by:
            raise ConfigError("--depth rolls accounts up, so --by must have account")
        self._depth = depth
        self._sort = parse_sort(sort, (*self._by, *self._columns.names), self._columns.default_sort)
        check_positive("--top", top)
        self._top = top

    def __call__(self, *periods: Period) -> Report:
        columns = self._columns
        by = self._by
        sums: Iterator[Sum]
        if columns is JOB_WASTE:
            # Each cluster numbers its own jobs.
            if len(periods) > 1:
                by = [CLUSTER, *JOB_KEYS]
            selection = Selection(periods, (), self._filters, self._depth)
            sums = _single_jobs(selection, shows_cluster=CLUSTER in by)
        else:
            selection = Selection(periods, by, self._filters, self._depth)
            sums_by_cluster = {part.period.cluster: waste_sums(*part) for part in selection.parts}
            sums = clusters.merged(by, sums_by_cluster)
        selection.check_sort(self._sort)
        known = selection.known

        footer = Footer()
        ranking = Ranking(by, columns, self._sort, self._top)
        rows = Spool(ranking.rows(sums, known, footer), periods[0].temporary_files)
        total = footer.total

        if self._filters and not any(total.values()):
            periods[0].note(NOTHING_FITS)
        selection.note_blanks(total)
        if total[PAYS_BY_BILLING]:
            periods[0].note(
                BILLING_NOTE,
                plain="Some jobs pay one price for all that they hold, so the cost of what they"
                " left unused is not known.",
            )
        selection.note_free_hours()
        return Report(
            by=by,
            figures=columns.names,
            rows=rows,
            total=columns.cells(total, known),
            heading=clusters.heading(periods, columns.title, self._filters),
            hidden=_hidden_columns(total, known),
            others=columns.cells(footer.others, known) if footer.has_others else None,
            table_breaks=("gpu_hours", "cost" if "cost" in columns.names else "cost_measured"),
            footnotes=_footnotes(total),
        )


def _single_jobs(selection: Selection, shows_cluster: bool) -> Iterator[Sum]:
    for part in selection.parts:
        for key, amounts in JobWaste(*part).sums():
            if shows_cluster:
                key = (part.period.cluster, *key)
            yield key, amounts


def _hidden_columns(total: Amounts, known: Known) -> list[str]:
    """Return the columns that a table leaves out, as having nothing to show."""
    hidden: list[str] = []
    if not total["gpu_measured_seconds"]:
        hidden.extend(GPU_COLUMNS)
    if not total["memory_measured_mib_seconds"]:
        hidden.extend(MEMORY_COLUMNS)
    if not known.cost:
        hidden.extend(COST_COLUMNS)
    return hidden


def _footnotes(total: Amounts) -> list[str]:
    footnotes = []
    if total["memory_measured_mib_seconds"]:
        footnotes.append("Unused memory is what a job held, less its sampled peak.")
    unmeasured = []
    if total["gpu_seconds"] and not total["gpu_measured_seconds"]:
        unmeasured.append("GPUs")
    if total["memory_mib_seconds"] and not total["memory_measured_mib_seconds"]:
        unmeasured.append("memory")
    if unmeasured:
        footnotes.append(
            f"The use of {' and '.join(unmeasured)} was not measured; that takes job_summaries"
            " or jobstats, and for GPUs a driver that reports their use."
        )
    return footnotes
