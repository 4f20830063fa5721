"""An entry of `usage.rates`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, ClassVar, NamedTuple, Optional, Union

from .values import Block, option

MAX_RATE = 1e9
RESOURCES = ("cpu_hour", "gpu_hour", "memory_gib_hour", "billing_hour", "shard_hour")


class Price(NamedTuple):
    """One number of an entry. Empty text stands for every QOS, partition, day or GPU type.

    Of those that fit a job, the one that sorts last applies, so the order of the fields matters.
    """

    resource: str
    qos: str
    partition: str
    since: str
    gpu_type: str
    amount: float

    @property
    def scope(self) -> tuple[str, str, str, str]:
        """What it is the price of, whatever the day."""
        return self.resource, self.qos, self.partition, self.gpu_type


class Rate(Block, frozen=True):
    NEVER_BLANK: ClassVar[tuple[str, ...]] = RESOURCES
    """A price that was left blank must not pass for one that was left out."""
    WARN_IF_BLANK: ClassVar[tuple[str, ...]] = ("since", "partition", "qos")
    """Left blank, these make the price apply to every job, which may not be meant."""

    since: Annotated[
        Optional[str], option("The first day that it applies to, as YYYY-MM-DD. Default: all days.")
    ] = None
    partition: Annotated[
        Optional[str], option("The partition that it applies to. Default: every partition.")
    ] = None
    qos: Annotated[Optional[str], option("The QOS that it applies to. Default: every QOS.")] = None
    cpu_hour: Annotated[Optional[float], option("The price of a CPU for an hour.")] = None
    gpu_hour: Annotated[
        Union[float, dict[str, float], None],
        option("The price of a GPU for an hour: one number, or one for each type."),
    ] = None
    memory_gib_hour: Annotated[
        Optional[float], option("The price of a GiB of memory for an hour.")
    ] = None
    billing_hour: Annotated[
        Optional[float], option("The price of one unit of the TRES `billing` for an hour.")
    ] = None
    shard_hour: Annotated[Optional[float], option("The price of a GPU shard for an hour.")] = None

    def check(self) -> None:
        for key, text in (("partition", self.partition), ("qos", self.qos)):
            names = (text or "").replace(",", " ").split()
            if len(names) > 1:
                raise ValueError(f"{key}: takes one name; write an entry for each")
        prices = list(self.prices())
        if not prices:
            raise ValueError(f"has no price; give one of {', '.join(RESOURCES)}")
        for price in prices:
            if not 0 <= price.amount <= MAX_RATE:
                raise ValueError(f"{price.resource}: must be from 0 to {MAX_RATE:,.0f}")

    def prices(self) -> Iterator[Price]:
        """Give each of the entry's numbers, with the jobs and the days that it is for."""
        qos = (self.qos or "").lower()
        partition = self.partition or ""
        since = _iso_day(self.since)
        for resource in RESOURCES:
            value = getattr(self, resource)
            amounts_by_gpu_type = value if isinstance(value, dict) else {"": value}
            for gpu_type, amount in amounts_by_gpu_type.items():
                if amount is not None:
                    yield Price(resource, qos, partition, since, gpu_type.lower(), amount)


def _iso_day(text: Optional[str]) -> str:
    """Return `2026-01-05` for `2026-1-5`, so that days sort as text. No day is empty text."""
    if not text:
        return ""
    try:
        return datetime.strptime(text, "%Y-%m-%d").date().isoformat()
    except ValueError:
        raise ValueError(f"since: {str(text)[:40]!r} is not a date, written YYYY-MM-DD") from None
