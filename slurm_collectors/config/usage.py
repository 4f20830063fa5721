"""The `usage` block."""

from typing import Annotated, Optional

from ..model.usage import BudgetUse, Outcome
from .budgets import Budget, check_no_overlap
from .rates import Price, Rate
from .values import DAY, Block, option, seconds

MAX_WEIGHT = 1e6


class UsageConfig(Block, frozen=True):
    timezone: Annotated[
        Optional[str],
        option(
            "The time zone of the ledger's days, such as `Europe/London`."
            " Default: this host's, at the first sync."
        ),
    ] = None
    gpu_weights: Annotated[
        dict[str, float], option("What an hour of each GPU type counts for. Other types count 1.")
    ] = {}
    late_days: Annotated[
        int, option("For how many days a day is read again, for late records.", ge=1, le=366)
    ] = 7
    keep_jobs_days: Annotated[
        int,
        option(
            "For how many days after its end a job's details and measurements are kept."
            " Hours, cost and the totals of waste stay for ever.",
            ge=1,
            le=36_600,
        ),
    ] = 400
    cpu_time: Annotated[
        bool, option("Read job steps, for CPU efficiency. Without them sacct is much faster.")
    ] = True
    timeout: Annotated[float, seconds("The deadline of each call to sacct.", le=DAY)] = 900
    rates: Annotated[
        tuple[Rate, ...], option("Prices, for `cost`: one [entry](#rates), or a list.")
    ] = ()
    currency: Annotated[
        Optional[str], option("The rates' currency, such as `EUR`. Reports warn if it changes.")
    ] = None
    refund: Annotated[
        tuple[Outcome, ...],
        option("Jobs with these outcomes are credited in full, on the day that they end."),
    ] = ()
    budgets: Annotated[
        tuple[Budget, ...], option("What accounts may spend: one [entry](#budgets), or a list.")
    ] = ()

    def check(self) -> None:
        check_no_overlap(self.budget_amounts)
        if not self.rates and any(budget.cost is not None for budget in self.budgets):
            raise ValueError("budgets: a budget for cost needs usage.rates")
        for gpu_type, weight in self.gpu_weights.items():
            if not 0 <= weight <= MAX_WEIGHT:
                raise ValueError(f"gpu_weights.{gpu_type}: must be from 0 to {MAX_WEIGHT:,.0f}")
        if len(self.weights) < len(self.gpu_weights):
            raise ValueError("gpu_weights: two types differ only in case; remove one")
        scopes_and_days = set()
        for price in self.prices:
            if (price.scope, price.since) in scopes_and_days:
                raise ValueError(
                    f"rates: {price.resource} is given twice for the same jobs and days;"
                    " remove one, or give it a later `since`"
                )
            scopes_and_days.add((price.scope, price.since))
        if self.timezone:
            from zoneinfo import ZoneInfo

            try:
                ZoneInfo(self.timezone)
            except (KeyError, OSError, ValueError):
                raise ValueError(
                    f"timezone: {self.timezone[:40]!r} is not known; write a name such as"
                    " Europe/London, and check that tzdata is installed"
                ) from None

    @property
    def weights(self) -> dict[str, float]:
        """The weights by type in lower case, since accounting ignores the case of a TRES."""
        return {gpu_type.lower(): weight for gpu_type, weight in self.gpu_weights.items()}

    @property
    def prices(self) -> list[Price]:
        """All the numbers of `rates`, sorted."""
        prices: list[Price] = []
        for rate in self.rates:
            prices.extend(rate.prices())
        return sorted(prices)

    @property
    def budget_amounts(self) -> list[BudgetUse]:
        """All the numbers of `budgets`, with their use not yet known."""
        amounts: list[BudgetUse] = []
        for budget in self.budgets:
            amounts.extend(budget.amounts())
        return amounts
