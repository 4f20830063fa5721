"""The `local_jobs` block."""

from typing import Annotated, Literal

from .values import Block, option


class LocalJobsConfig(Block, frozen=True):
    by: Annotated[
        tuple[Literal["user", "account", "partition", "job"], ...],
        option("What to report by, besides the whole node. Each adds series on every node."),
    ] = ()
    root: Annotated[
        str, option("Where `/sys`, `/proc` and `/run` are: for a container, or a saved tree.")
    ] = "/"
