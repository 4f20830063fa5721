"""The Graphite dashboards find what a real collectd and Diamond write with the sample configs."""

import pytest

from ..lab.collectd import Collectd
from ..lab.diamond import DiamondNext
from ..lab.graphite_web import GraphiteWeb
from ..support import write_config
from .answers import WORKED_OUT
from .grafana import GraphiteViewer

pytestmark = pytest.mark.lab


class AsSetUp(Collectd):
    def adapt(self, block):
        return super().adapt(block).replace("</Module>", 'Layout "measurement"\n</Module>')

    def path(self, measurement, field, cluster):
        return f"{cluster}.{measurement}.gauge-{field}"


@pytest.mark.parametrize(
    ("agent", "dashboard"),
    [(Collectd, "graphite-collectd"), (AsSetUp, "collectd-measurement"), (DiamondNext, "graphite")],
)
def test_the_dashboard_needs_no_change(tmp_path, agent, dashboard):
    if reason := agent.why_unusable():
        pytest.skip(reason)
    with (
        agent(write_config(tmp_path), arguments=["--demo"]) as host,
        GraphiteWeb(host.store) as web,
    ):
        for title in ("CPUs of $partition", "GPUs in use", "CPUs by account"):

            def is_right(title=title):
                times = sorted(host.history("slurm_cluster", "cpus_free", cluster="lab"))[:1]
                if not times:
                    return False
                viewer = GraphiteViewer(dashboard, web, times)
                shown = viewer.look(title, cluster="lab", partition="gpu")[title]
                first = {name: values[0] for name, values in shown.items()}
                return first == pytest.approx(WORKED_OUT[title], rel=1e-5)

            host.wait_for(is_right, f"the right answers in {title}")
        assert GraphiteViewer(dashboard, web, []).options("cluster") == ["lab"]
