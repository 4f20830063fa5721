"""The price of the CPUs, GPUs and memory that were measured, and of those that were not used."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from ...model.usage import Amounts, GpuCounts
from ..days import Calendar
from ..ledger.job_records import JobRun, RunUse
from ..rates.price_list import PriceList

COST_MEASURED = "cost_measured"
COST_UNUSED = "cost_unused"
PAYS_BY_BILLING = "pays_by_billing"
"""Above 0 if some of what was measured has a `billing_hour` or `node_hour` price.

Its cost is then unknown.
."""
BILLING_NOTE = (
    "cost_unused is blank where jobs pay by billing_hour or node_hour, since nothing says how much"
    " of that price is for a job's CPUs, GPUs and memory"
)


class UnitPrices(NamedTuple):
    """What one second of each costs. Shards have no measured use, so their price is not here."""

    cpu: float
    gpu: float
    memory_mib: float
    billing: float
    """With that of a node."""

    def costs(self, amounts: Mapping[str, float]) -> Amounts:
        """Return the three costs of the measured and used amounts, or none if none is measured."""
        cpu_seconds = amounts["cpu_measured_seconds"]
        gpu_seconds = amounts["gpu_measured_seconds"]
        mib_seconds = amounts["memory_measured_mib_seconds"]
        if not (cpu_seconds or gpu_seconds or mib_seconds):
            return {}
        measured = self.cpu * cpu_seconds + self.gpu * gpu_seconds + self.memory_mib * mib_seconds
        unused = self.cpu * (cpu_seconds - amounts["cpu_used_seconds"])
        unused += self.gpu * (gpu_seconds - amounts["gpu_used_seconds"])
        unused += self.memory_mib * (mib_seconds - amounts["memory_used_mib_seconds"])
        return {COST_MEASURED: measured, COST_UNUSED: unused, PAYS_BY_BILLING: self.billing}


def measured_amounts(use: RunUse) -> Amounts:
    """Return a run's figures under the names that the ledger's sums have."""
    return {
        "cpu_measured_seconds": use.cpu_measured_seconds,
        "cpu_used_seconds": use.cpu_used_seconds,
        "gpu_measured_seconds": use.gpu_measured_seconds,
        "gpu_used_seconds": use.gpu_used_seconds,
        "memory_measured_mib_seconds": use.memory_measured_mib_seconds,
        "memory_used_mib_seconds": use.memory_used_mib_seconds,
    }


class WastePrices:
    """The prices of a day, and the mean prices of a run, whose waste is taken to be even."""

    def __init__(self, prices: PriceList, calendar: Calendar) -> None:
        self._prices = prices
        self._changes_newest_first = [
            (day, calendar.start(date.fromisoformat(day)) if day else 0)
            for day in reversed(prices.changes)
        ]
        self._cached_prices = lru_cache(maxsize=4096)(self._prices_of)

    def on(self, period: str, partition: str, account: str, qos: str, gpu_type: str) -> UnitPrices:
        """Return the prices on a day, or in a month that has no change in its middle."""
        day = self._prices.last_change_by(period)
        return self._cached_prices(day, partition, account, qos, ((gpu_type, 1),))

    def of_run(self, run: JobRun, gpus: GpuCounts) -> UnitPrices:
        """Return the mean over the run's time, and over these of its GPUs."""
        partition, account, _, qos = run.owner
        shares = list(self._shares_by_change(run))
        if len(shares) == 1:
            ((day, _),) = shares
            return self._cached_prices(day, partition, account, qos, gpus)
        mean = [0.0] * len(UnitPrices._fields)
        for day, share in shares:
            for place, price in enumerate(self._cached_prices(day, partition, account, qos, gpus)):
                mean[place] += share * price
        return UnitPrices(*mean)

    def _shares_by_change(self, run: JobRun) -> Iterator[tuple[str, float]]:
        """Give the first day of each set of prices that the run met, and its share of the run."""
        if run.start is None or run.end is None:
            return
        until = run.end
        for day, midnight in self._changes_newest_first:
            since = max(midnight, run.start)
            if since < until:
                yield day, (until - since) / (run.end - run.start)
                until = since
            if until == run.start:
                return

    def _prices_of(
        self, day: str, partition: str, account: str, qos: str, gpus: GpuCounts
    ) -> UnitPrices:
        def cost(gpu_type: str, *amounts: int) -> float:
            return self._prices.exact_cost(day, partition, account, qos, gpu_type, amounts)

        # A measurement does not name a card's type in Slurm, so types share by their numbers.
        gpu_count = sum(count for _, count in gpus)
        cost_of_gpus = sum(cost(gpu_type, 0, count, 0, 0, 0, 0) for gpu_type, count in gpus)
        main_type, _ = gpus[0]
        # The amounts are in the order of PRICED_MEASURES.
        return UnitPrices(
            cpu=cost(main_type, 1, 0, 0, 0, 0, 0),
            gpu=cost_of_gpus / gpu_count if gpu_count else 0,
            memory_mib=cost(main_type, 0, 0, 1, 0, 0, 0),
            billing=cost(main_type, 0, 0, 0, 1, 0, 1),
        )
