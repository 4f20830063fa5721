"""A source may have an `_other` of its own, as sdiag's table of users does."""

from slurm_collectors.collection.series import points_of
from slurm_collectors.config import Config
from slurm_collectors.metrics.declare import metric
from slurm_collectors.metrics.view import View
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.points import int_field
from slurm_collectors.state.cache import StateCache

from ..support import column, snapshot_of


@metric(
    "slurm_calls",
    "Counters, which are never summed.",
    tags=("user",),
    sections=("scheduler",),
    fields=(int_field("calls_total", "Calls."),),
    fold=("user", "calls_total"),
)
def calls(view):
    for user, count in {"ann": 3, "bob": 2, "eve": 1, "_other": 9000}.items():
        yield (user,), {"calls_total": count}


def test_it_stays_where_folding_sums_nothing():
    view = View(snapshot_of(health={"scheduler": SectionStatus()}), Config(max_series_per_tag=1))
    points = points_of(calls, view, StateCache(), 0)
    assert column(points, "slurm_calls", "user", "calls_total") == {"ann": 3, "_other": 9000}
    assert view.folded["scheduler"] == 2
