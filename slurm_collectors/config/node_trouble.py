"""The `node_trouble` block."""

from typing import Annotated

from .values import DAY, Block, option, seconds


class NodeTroubleConfig(Block, frozen=True):
    window: Annotated[
        float, seconds("How far back to look for node events and failed jobs.", ge=60, le=DAY)
    ] = 3600
    quick: Annotated[
        float, seconds("A job that fails this soon after its start is a quick failure.")
    ] = 60
    failures: Annotated[
        int,
        option(
            "A node is in trouble if it has this many quick failures, and they are at least half"
            " of the jobs that ended on it.",
            ge=1,
        ),
    ] = 5
    completing: Annotated[
        float, seconds("A node is in trouble once it has been COMPLETING for this long.", ge=0)
    ] = 30
