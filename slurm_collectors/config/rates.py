"""An entry of `usage.rates`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, ClassVar, NamedTuple, Optional, Union

from .values import Block, option

MAX_RATE = 1e9
RESOURCES = ("cpu_hour", "gpu_hour", "memory_gib_hour", "billing_hour", "shard_hour")


class Price(NamedTuple):
    """One number of an entry. Empty text stands for every QOS, partition, day or GPU type.

    Of those that fit, the greatest applies.
    """

    resource: str
    qos: str
    partition: str
    since: str
    gpu_type: str
    amount: float


class Rate(Block, frozen=True):
    NEVER_BLANK: ClassVar[tuple[str, ...]] = RESOURCES
    """A price that was left blank must not pass for one that was left out."""

    since: Annotated[Optional[str], option("The first day that it applies to, as YYYY-MM-DD.")] = (
        None
    )
    partition: Annotated[Optional[str], option("The partition that it is for. Else all.")] = None
    qos: Annotated[Optional[str], option("The QOS that it is for. Else all.")] = None
    cpu_hour: Annotated[Optional[float], option("The price of a CPU for an hour.")] = None
    gpu_hour: Annotated[
        Union[float, dict[str, float], None],
        option("The same for a GPU: one number, or one for each type."),
    ] = None
    memory_gib_hour: Annotated[Optional[float], option("The same for a GiB of memory.")] = None
    billing_hour: Annotated[Optional[float], option("The same for the TRES `billing`.")] = None
    shard_hour: Annotated[Optional[float], option("The same for a GPU shard.")] = None

    def check(self) -> None:
        for key in ("partition", "qos"):
            if len((getattr(self, key) or "").replace(",", " ").split()) > 1:
                raise ValueError(f"{key}: takes one name; write an entry for each")
        prices = list(self.prices())
        if not prices:
            raise ValueError(f"has no price; give one of {', '.join(RESOURCES)}")
        for price in prices:
            if not 0 <= price.amount <= MAX_RATE:
                raise ValueError(f"{price.resource}: must be from 0 to {MAX_RATE:,.0f}")

    def prices(self) -> Iterator[Price]:
        scope = (self.qos or "").lower(), self.partition or "", _day(self.since)
        for resource in RESOURCES:
            given = getattr(self, resource)
            for kind, amount in given.items() if isinstance(given, dict) else [("", given)]:
                if amount is not None:
                    yield Price(resource, *scope, kind.lower(), amount)


def _day(text: Optional[str]) -> str:
    try:
        return datetime.strptime(text, "%Y-%m-%d").date().isoformat() if text else ""
    except ValueError:
        raise ValueError(f"since: {str(text)[:40]!r} is not a date, written YYYY-MM-DD") from None
