"""An entry of `usage.rates`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, ClassVar, NamedTuple, Optional, Union

from .values import Block, option

MAX_RATE = 1e9
RESOURCES = ("cpu_hour", "gpu_hour", "memory_gib_hour", "billing_hour", "shard_hour", "node_hour")
FACTOR = "factor"
"""What a Price has for its resource if it multiplies the others."""


class Price(NamedTuple):
    """One number of an entry. Empty text stands for every QOS, partition, day, type or account.

    Of one account's prices that fit a job, the one that sorts last applies, so the order of the
    fields matters.
    """

    resource: str
    qos: str
    partition: str
    since: str
    gpu_type: str
    amount: float
    account: str = ""

    @property
    def scope(self) -> tuple[str, str, str, str, str]:
        """What it is the price of, whatever the day."""
        return self.resource, self.qos, self.partition, self.gpu_type, self.account


class Rate(Block, frozen=True):
    NEVER_BLANK: ClassVar[tuple[str, ...]] = (*RESOURCES, FACTOR)
    """A price that was left blank must not pass for one that was left out."""
    WARN_IF_BLANK: ClassVar[tuple[str, ...]] = ("since", "account", "partition", "qos")
    """Left blank, these make the price apply to every job, which may not be meant."""

    since: Annotated[
        Optional[str], option("The first day that it applies to, as YYYY-MM-DD. Default: all days.")
    ] = None
    account: Annotated[
        Optional[str],
        option("The account that it applies to, with all below it. Default: every account."),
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
    node_hour: Annotated[
        Optional[float],
        option("The price of a node for an hour, which a job pays even if it shares the node."),
    ] = None
    factor: Annotated[
        Optional[float], option("Multiplies whichever prices apply: 0.5 is half price.")
    ] = None

    def check(self) -> None:
        for key in ("account", "partition", "qos"):
            check_one_name(key, getattr(self, key))
        prices = list(self.prices())
        if not prices:
            raise ValueError(f"has no price; give one of {', '.join(RESOURCES)}, or a factor")
        for price in prices:
            if not 0 <= price.amount <= MAX_RATE:
                raise ValueError(f"{price.resource}: must be from 0 to {MAX_RATE:,.0f}")

    def prices(self) -> Iterator[Price]:
        """Give each of the entry's numbers, with the jobs and the days that it is for."""
        account = (self.account or "").lower()
        qos = (self.qos or "").lower()
        partition = self.partition or ""
        since = iso_day("since", self.since)
        for resource in (*RESOURCES, FACTOR):
            value = getattr(self, resource)
            amounts_by_gpu_type = value if isinstance(value, dict) else {"": value}
            for gpu_type, amount in amounts_by_gpu_type.items():
                if amount is not None:
                    yield Price(resource, qos, partition, since, gpu_type.lower(), amount, account)


def check_one_name(key: str, text: Optional[str]) -> None:
    """Raise ValueError if the key has a list of names. Only an account's name may have spaces."""
    names = (text or "").split(",")
    if key != "account":
        names = " ".join(names).split()
    if len(names) > 1:
        raise ValueError(f"{key}: takes one name; write an entry for each")


def iso_day(key: str, text: Optional[str]) -> str:
    """Return `2026-01-05` for `2026-1-5`, so that days sort as text. No day is empty text."""
    if not text:
        return ""
    try:
        return datetime.strptime(text, "%Y-%m-%d").date().isoformat()
    except ValueError:
        raise ValueError(f"{key}: {str(text)[:40]!r} is not a date, written YYYY-MM-DD") from None
