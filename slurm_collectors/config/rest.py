"""The `rest` block."""

from .values import Block


class Rest(Block, frozen=True):
    url: str = ""
