"""The `usage` block."""

from typing import Annotated, Optional

from .rates import Price, Rate
from .values import DAY, Block, option, seconds

MAX_WEIGHT = 1e6


class UsageConfig(Block, frozen=True):
    timezone: Annotated[
        Optional[str],
        option("Where days begin, such as `Europe/London`. Else this host's at the first sync."),
    ] = None
    gpu_weights: Annotated[
        dict[str, float], option("What an hour of each GPU type counts for. Other types count 1.")
    ] = {}
    late_days: Annotated[
        int, option("For how many days a day is read again, for late records.", ge=1, le=366)
    ] = 7
    cpu_time: Annotated[
        bool, option("Read job steps, for CPU efficiency. Without them sacct is much faster.")
    ] = True
    timeout: Annotated[float, seconds("The deadline of each call to sacct.", le=DAY)] = 900
    rates: Annotated[
        tuple[Rate, ...], option("Prices, for `cost`: one [entry](#rates), or a list.")
    ] = ()
    currency: Annotated[
        Optional[str], option("The money of the rates, such as `EUR`. Reports warn if it changes.")
    ] = None

    def check(self) -> None:
        for kind, weight in self.gpu_weights.items():
            if not 0 <= weight <= MAX_WEIGHT:
                raise ValueError(f"gpu_weights.{kind}: must be from 0 to {MAX_WEIGHT:,.0f}")
        if len(self.weights) < len(self.gpu_weights):
            raise ValueError("gpu_weights: two types differ only in case; remove one")
        for one, other in zip(self.prices, self.prices[1:]):
            if one[:-1] == other[:-1]:
                raise ValueError(
                    f"rates: {one.resource} is given twice for the same jobs and days;"
                    " remove one, or give it a later `since`"
                )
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
        """By type in lower case, since accounting ignores the case of a TRES."""
        return {kind.lower(): weight for kind, weight in self.gpu_weights.items()}

    @property
    def prices(self) -> list[Price]:
        return sorted(price for rate in self.rates for price in rate.prices())
