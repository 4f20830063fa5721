"""What Diamond's handlers other than Graphite's see: a path taken apart."""

import runpy
import sys
from unittest import mock

import pytest

from ..support import PROJECT, write_config
from .agents import DIAMONDS, each

HANDLER = """
from diamond.handler.graphite import GraphiteHandler as Graphite

class PartsHandler(Graphite):
    def process(self, m):
        with open(%r, "a") as file:
            parts = m.path, m.getPathPrefix(), m.host, m.getCollectorPath(), m.getMetricPath()
            file.write("%%s %%s %%s %%s %%s\\n" %% parts)
"""


@pytest.mark.parametrize(
    ("cluster", "host"), [("slurm", None), ("m", None), ("slurm2", "slurm2"), ("node", "node")]
)
def test_a_cluster_is_the_host_unless_diamond_would_find_it_in_the_prefix(cluster, host):
    names = ("diamond.collector", "diamond.metric", "diamond.utils.signals")
    with mock.patch.dict(sys.modules, dict.fromkeys(names, mock.Mock(Collector=object))):
        host_in = runpy.run_path(str(PROJECT / "diamond/slurm_diamond.py"))["host_in"]
    assert host_in(f"slurm.{cluster}.node.a3.cpus") == host


@each(DIAMONDS)
def test_a_path_comes_apart_whatever_the_clusters_name(kind, tmp_path):
    seen = tmp_path / "seen"
    seen.touch()
    (tmp_path / "parts.py").write_text(HANDLER % str(seen))

    class WithHandler(kind):
        def prepare(self, block):
            argv = super().prepare(block)
            ours = f"handlers_path = {tmp_path}\nhandlers = parts.PartsHandler, "
            argv[-1].write_text(argv[-1].read_text().replace("handlers = ", ours, 1))
            return argv

    def configure(cluster):
        written = write_config(
            tmp_path, "new", cluster=cluster, include=["slurm_cluster.cpus_free"]
        )
        return written.replace(tmp_path / "config.yaml")

    with WithHandler(configure("slurm"), 1, ["--demo"]) as agent:
        for cluster, host in (("slurm", None), ("lur", None), ("alpha", "alpha")):
            configure(cluster)
            agent.wait_for_value(229, "slurm_cluster", "cpus_free", cluster=cluster)
            line = f"slurm.{cluster}.cluster.cpus_free slurm {host} cluster cpus_free\n"
            assert line in seen.read_text()
