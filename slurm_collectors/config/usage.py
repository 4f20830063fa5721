"""The `usage` block."""

from .values import Block


class UsageConfig(Block, frozen=True):
    timezone: str = ""
