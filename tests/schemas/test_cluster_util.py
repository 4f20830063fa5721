import pytest

from slurm_collectors.config import Config
from slurm_collectors.formats import graphite

from ..support import replay


@pytest.mark.parametrize("config", [Config(), Config(graphite_tags=True, prefix="other")])
def test_the_two_paths(any_release, config):
    series = graphite.series(replay(any_release, schemas=["cluster-util"]), config)
    assert {path: value for path, value, _ in series} == {
        "cluster.slurm_cpu_util.gauge-percent_cpu_util": pytest.approx(100 * 127 / 480),
        "cluster.slurm_mem_util.gauge-percent_mem_util": pytest.approx(100 * 793_824 / 3_456_000),
    }
