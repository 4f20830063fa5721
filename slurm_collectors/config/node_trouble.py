"""The `node_trouble` block."""

from typing import Annotated

from .values import DAY, Block, option, seconds


class NodeTroubleConfig(Block, frozen=True):
    window: Annotated[float, seconds("How far back slurmdbd is asked.", ge=60, le=DAY)] = 3600
    quick: Annotated[float, seconds("A job that fails within this time failed quickly.")] = 60
    failures: Annotated[
        int,
        option(
            "This many quick failures put a node in trouble, if they are half its jobs.",
            ge=1,
        ),
    ] = 5
    completing: Annotated[
        float, seconds("A node is in trouble once it has been COMPLETING for this long.", ge=0)
    ] = 30
