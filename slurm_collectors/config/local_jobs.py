"""The `local_jobs` block."""

from typing import Annotated, Literal

from .values import Block, option


class LocalJobsConfig(Block, frozen=True):
    by: Annotated[
        tuple[Literal["user", "account", "partition", "job"], ...],
        option(
            "Also report use by these tags, besides the node's total. Each one adds series on"
            " every node."
        ),
    ] = ()
    root: Annotated[
        str,
        option(
            "The folder that holds the host's `/sys`, `/proc` and `/run`. Set it in a container,"
            " or to read a saved copy."
        ),
    ] = "/"
