"""The `node_trouble` block."""

from typing import Annotated

from .values import DAY, Block, option, seconds


class NodeTroubleConfig(Block, frozen=True):
    window: Annotated[float, seconds("How far back slurmdbd is asked.", ge=60, le=DAY)] = 3600
    quick: Annotated[float, seconds("A job that fails within this time failed quickly.")] = 60
    failures: Annotated[
        int, option("So many quick failures put a node in trouble, if half its jobs.", ge=1)
    ] = 5
    completing: Annotated[float, seconds("So does completing for this long.", ge=0)] = 30
