"""The entries of `outputs`, told apart by `type`."""

from .values import Block


class OutputConfig(Block, frozen=True, tag_field="type", tag="prometheus"):
    listen: str = ""
