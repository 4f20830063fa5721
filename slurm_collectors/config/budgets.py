"""An entry of `usage.budgets`."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Optional

from ..model.usage import BudgetUse
from .rates import check_one_name, iso_day
from .values import Block, option

RESOURCES = ("cost", "cpu_hours", "gpu_hours", "billing_hours")
MAX_BUDGET = 1e15
_LAST_DAY = "2999-12-31"


class Budget(Block, frozen=True):
    NEVER_BLANK: ClassVar[tuple[str, ...]] = RESOURCES
    WARN_IF_BLANK: ClassVar[tuple[str, ...]] = ("since", "until")

    account: Annotated[str, option("The account that spends it, with all below it.")]
    since: Annotated[
        Optional[str], option("Its first day, as YYYY-MM-DD. Default: the ledger's first day.")
    ] = None
    until: Annotated[Optional[str], option("Its last day, included. Default: no end.")] = None
    cost: Annotated[Optional[float], option("A budget in `usage.currency`.")] = None
    cpu_hours: Annotated[Optional[float], option("A budget in CPU-hours.")] = None
    gpu_hours: Annotated[Optional[float], option("A budget in GPU-hours.")] = None
    billing_hours: Annotated[Optional[float], option("A budget in hours of `billing`.")] = None

    def check(self) -> None:
        check_one_name("account", self.account)
        amounts = list(self.amounts())
        if not amounts:
            raise ValueError(f"has no amount; give one of {', '.join(RESOURCES)}")
        for amount in amounts:
            if not 0 <= amount.budget <= MAX_BUDGET:
                raise ValueError(f"{amount.resource}: must be from 0 to {MAX_BUDGET:,.0f}")
        since = amounts[0].since
        until = amounts[0].until
        for key, day in (("since", since), ("until", until)):
            if day and not "2000-01-01" <= day <= _LAST_DAY:
                raise ValueError(f"{key}: must be in the years 2000 to 2999")
        if until and until < since:
            raise ValueError(f"until: {until} is before since: {since}")

    def amounts(self) -> Iterator[BudgetUse]:
        """Give each of the entry's budgets, with its use not yet known."""
        since = iso_day("since", self.since)
        until = iso_day("until", self.until)
        for resource in RESOURCES:
            amount = getattr(self, resource)
            if amount is not None:
                yield BudgetUse(self.account.lower(), resource, since, until, amount)


def check_no_overlap(budgets: Iterable[BudgetUse]) -> None:
    """Raise ValueError if an account has two budgets for one resource on any day."""
    ordered = sorted(budgets, key=lambda budget: (budget.account, budget.resource, budget.since))
    for earlier, later in zip(ordered, ordered[1:]):
        is_same_kind = earlier.account == later.account and earlier.resource == later.resource
        if is_same_kind and later.since <= (earlier.until or _LAST_DAY):
            raise ValueError(
                f"budgets: two budgets of {earlier.account} for {earlier.resource} overlap,"
                f" {period_text(earlier)} and {period_text(later)}; `until` is included, so end"
                " the first a day before the second begins, or add them up"
            )


def period_text(budget: BudgetUse) -> str:
    """Return text such as `from 2026-04-01 to 2027-03-31`."""
    if budget.since and budget.until:
        return f"from {budget.since} to {budget.until}"
    if budget.since:
        return f"from {budget.since} on"
    if budget.until:
        return f"up to {budget.until}"
    return "for all time"
