"""Two clusters in one federation, whose commands show both unless given `--local`."""

import contextlib

from .cluster import Cluster, node
from .daemon import wait_for

PARTITION = "PartitionName=p Nodes=ALL Default=YES MaxTime=INFINITE"
# Both have a node `twin`, with different hardware.
LAYOUTS = {
    "east": [node("e1", 4), node("twin", 8, more="Gres=gpu:a100:2"), PARTITION],
    "west": [node("w1", 4), node("twin", 16, more="Gres=gpu:h100:4"), PARTITION],
}
SETTINGS = {"FederationParameters": "fed_display"}


@contextlib.contextmanager
def federation(root, database, layouts=LAYOUTS):
    """Gives the two Clusters. `-M NAME` keeps a job to one of them."""
    (first, first_layout), (second, second_layout) = layouts.items()
    with (
        Cluster(root, database, first_layout, first, SETTINGS) as one,
        Cluster(root, database, second_layout, second, SETTINGS, sibling=one) as other,
    ):
        one.run(f"sacctmgr -i add federation both clusters={first},{second}")
        wait_for(lambda: _joined(one) and _joined(other), "the siblings to connect", 90, 0.5)
        yield one, other


def _joined(cluster):
    return "PersistConnSend/Recv:Yes/Yes Synced:Yes" in cluster.run("scontrol show federation")
