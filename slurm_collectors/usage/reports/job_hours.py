"""Each run's hours and cost in a range, from the same charges that make the days' totals."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct

from ...model.usage import Owner
from ...model.users import canonical_user
from ..days import TIME_KEYS, time_labels
from ..ledger.job_store import RunKey
from ..ledger.queries import Query
from ..ledger.records import Charge
from ..ledger.store import Ledger
from ..rates.price_list import PriceList

SPLITS = (*TIME_KEYS, "gpu_type")
"""The keys of `--by` that can cut a run into several rows."""


class RunHours(Struct, gc=False):
    """What one run adds to a report. The user and the account are as the report shows them."""

    owner: Owner
    split: tuple[str, ...]
    """Its values of those SPLITS that were asked for."""
    first_since: int
    """When the day of its first charge in the range begins."""
    last_charge: Charge
    """It has the run's id, and its outcome if it ended in the range."""
    cpu_seconds: int = 0
    gpu_seconds: int = 0
    cost: float = 0
    """Not rounded."""


class WantedJobs(NamedTuple):
    """The runs that `--job` names."""

    raw_ids: Collection[str]
    """Any run with one of these ids is wanted, even one that has only its charges."""
    runs: Collection[RunKey]
    """The tasks and components that are known to belong to the jobs."""


class JobHours:
    """Sums the charges that pass a query's filters, by run. It holds only a day's runs at once."""

    def __init__(
        self, ledger: Ledger, query: Query, prices: PriceList | None, wanted: WantedJobs | None
    ) -> None:
        self._ledger = ledger
        self._query = query
        self._prices = prices
        self._wanted = wanted
        self._shown_owners: dict[Owner, Owner | None] = {}
        self._splits = [key for key in query.by if key in SPLITS]
        self.listed: dict[str, tuple[int, int]] = {}
        """The CPU-seconds and GPU-seconds given so far, for each day that has charges."""

    def of_days(self, days: Sequence[date]) -> Iterator[RunHours]:
        """Give each run once its last charge in these days, which are in order, has gone by."""
        open_runs: dict[RunKey, list[RunHours]] = {}
        moves_to_come = sorted(self._query.cuts)
        for day in days:
            if moves_to_come and moves_to_come[0] <= str(day):
                moves_to_come = [move for move in moves_to_come if move > str(day)]
                self._shown_owners.clear()
            charges = self._charges(day)
            if charges is None:
                continue
            # A run has a charge on each of its days, even while it is suspended.
            present = {(charge.id, charge.submit) for charge in charges}
            for key in [key for key in open_runs if key not in present]:
                yield from open_runs.pop(key)
            self._add_day(str(day), charges, open_runs)
        for rows in open_runs.values():
            yield from rows

    def _charges(self, day: date) -> list[Charge] | None:
        wanted = self._wanted
        if wanted is None:
            return self._ledger.charges(day)
        ids = {*wanted.raw_ids, *(job_id for job_id, _ in wanted.runs)}
        charges = self._ledger.charges(day, ids)
        if charges is None:
            return None
        return [
            charge
            for charge in charges
            if charge.id in wanted.raw_ids or (charge.id, charge.submit) in wanted.runs
        ]

    def _add_day(
        self, day: str, charges: list[Charge], open_runs: dict[RunKey, list[RunHours]]
    ) -> None:
        """Add the charges to their runs, in the way that `rows_of` adds them to the day's rows."""
        cpu_seconds = 0
        gpu_seconds = 0
        for charge in charges:
            if charge.owner not in self._shown_owners:
                self._shown_owners[charge.owner] = shown_owner(self._query, day, charge.owner)
            owner = self._shown_owners[charge.owner]
            if owner is None:
                continue
            rows = open_runs.setdefault((charge.id, charge.submit), [])
            for gpu_type, amounts in charge.priced_amounts():
                row = _row_in(rows, owner, self._split(day, gpu_type), charge)
                cpu, gpu, _, _, _, _ = amounts
                row.cpu_seconds += cpu
                row.gpu_seconds += gpu
                cpu_seconds += cpu
                gpu_seconds += gpu
                if self._prices:
                    partition, account, _, qos = charge.owner
                    row.cost += self._prices.exact_cost(
                        day, partition, account, qos, gpu_type, amounts
                    )
        self.listed[day] = (cpu_seconds, gpu_seconds)

    def _split(self, day: str, gpu_type: str) -> tuple[str, ...]:
        if not self._splits:
            return ()
        values = {**time_labels(day), "gpu_type": gpu_type}
        return tuple(values[key] for key in self._splits)


def shown_owner(query: Query, day: str, owner: Owner) -> Owner | None:
    """Return the owner as a report names it on this day, or None if the filters leave it out."""
    partition, account, login, qos = owner
    user = canonical_user(login)
    names = {"partition": partition, "user": user, "qos": qos}
    for key, allowed in query.filters.items():
        if names[key] not in allowed:
            return None
    if query.roll_up is None:
        return (partition, account, user, qos)
    rolled_up = query.roll_up(day, account)
    if rolled_up is None:
        return None
    return (partition, rolled_up, user, qos)


def _row_in(rows: list[RunHours], owner: Owner, split: tuple[str, ...], charge: Charge) -> RunHours:
    """Return the run's row that the charge belongs to, which is added if there is none yet."""
    for row in reversed(rows):
        if row.owner == owner and row.split == split:
            # A day with a change of weights has its later charge first.
            if charge.since > row.last_charge.since:
                row.last_charge = charge
            return row
    rows.append(RunHours(owner, split, charge.since, charge))
    return rows[-1]
