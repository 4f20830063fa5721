"""Single jobs in full, for the output that stores them."""

from msgspec import Struct


class JobDetail(Struct):
    pass
