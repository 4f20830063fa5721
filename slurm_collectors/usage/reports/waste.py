"""`usage waste`: what was held and not used, and what that cost. A run counts on its last day."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import ConfigError
from ...model.usage import Amounts
from ..ledger.queries import GROUPINGS
from .columns import Known
from .costs import note_free_hours, price_list_of
from .hours import filtered_query, known_in, note_blanks
from .options import Names, check_positive, parse_filters, parse_keys
from .period import NOTHING_FITS, Period
from .ranking import Footer, Ranking, Sum, parse_sort
from .render import Report
from .spool import Spool
from .unused_cost import BILLING_NOTE, PAYS_BY_BILLING
from .waste_columns import COST_COLUMNS, GPU_COLUMNS, JOB_WASTE, MEMORY_COLUMNS, WASTE
from .waste_jobs import JOB_KEYS, JobWaste
from .waste_sums import waste_sums

KEYS = (*GROUPINGS, "job")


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
            if not set(self._by) <= set(JOB_KEYS):
                raise ConfigError(f"--by job has the keys {', '.join(JOB_KEYS)}, and no others")
            self._by = list(JOB_KEYS)
            self._columns = JOB_WASTE
        check_positive("--depth", depth)
        if depth and "account" not in self._by:
            raise ConfigError("--depth rolls accounts up, so --by must have account")
        self._depth = depth
        self._sort = parse_sort(sort, (*self._by, *self._columns.names), self._columns.default_sort)
        self._ranking = Ranking(self._by, self._columns, self._sort, top)

    def __call__(self, period: Period) -> Report:
        columns = self._columns
        period.note_unknown_names(self._filters)
        by = () if columns is JOB_WASTE else self._by
        query = filtered_query(period, by, self._filters, self._depth)
        price_list = price_list_of(period, query)
        if self._sort in COST_COLUMNS and not price_list:
            raise ConfigError(f"--sort {self._sort} needs usage.rates in the config")
        period.note_gaps(query)
        known = known_in(period, price_list)

        sums: Iterable[Sum]
        if columns is JOB_WASTE:
            sums = JobWaste(period, query, price_list).sums()
        else:
            sums = waste_sums(period, query, price_list)
        footer = Footer()
        rows = Spool(self._ranking.rows(sums, known, footer), period.temporary_files)
        total = footer.total

        if self._filters and not any(total.values()):
            period.note(NOTHING_FITS)
        note_blanks(period, total)
        if total[PAYS_BY_BILLING]:
            period.note(BILLING_NOTE)
        if price_list:
            note_free_hours(period, query, price_list)
        return Report(
            by=self._by,
            figures=columns.names,
            rows=rows,
            total=columns.cells(total, known),
            heading=period.heading(columns.title, self._filters),
            hidden=_hidden_columns(total, known),
            others=columns.cells(footer.others, known) if footer.has_others else None,
            table_breaks=("gpu_hours", "cost" if "cost" in columns.names else "cost_measured"),
            footnotes=_footnotes(total),
        )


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
            " or jobstats."
        )
    return footnotes
