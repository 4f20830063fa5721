"""Totals from the usage ledger."""

from msgspec import Struct


class Usage(Struct):
    pass
