import socket
import time

import pytest

from slurm_collectors.config import Config
from slurm_collectors.config.outputs import CarbonOutput
from slurm_collectors.outputs import carbon as output
from slurm_collectors.outputs.sink import ServerUnavailableError, batches_of

from ..lab.carbon import Carbon
from ..lab.daemon import wait_for
from .feeding import Feeder

CPU = "cluster.slurm_cpu_util.gauge-percent_cpu_util"


@pytest.fixture(scope="module")
def carbon():
    with Carbon() as server:
        yield server


def keys(carbon, protocol):
    port = carbon.pickle_port if protocol == "pickle" else carbon.port
    return {"type": "carbon", "port": port, "protocol": protocol}


@pytest.mark.lab
@pytest.mark.parametrize("protocol", ["pickle", "plaintext"])
def test_nothing_is_missing_after_an_outage(carbon, protocol):
    times = [int(time.time()) - 50 + 10 * n for n in range(5)]
    path = f"slurm.{protocol}.cluster.cpus_allocated"
    options = {"cluster": protocol, "include": ["slurm_cluster.cpus_allocated"]}
    with Feeder(keys(carbon, protocol), **options) as feeder:
        feeder.ride_out(carbon.daemon, times, lambda: carbon.history(path))
    wait_for(lambda: times[-1] in carbon.history(path), "the last value")
    assert carbon.history(path) == dict.fromkeys(times, 127)


@pytest.mark.lab
def test_a_batch_of_over_a_mebibyte_goes_in_pickles_that_carbon_takes(carbon):
    # Five series with long names and a thousand values each.
    paths, now = [f"{'x' * 200}.{'y' * 200}.n{n}" for n in range(5)], int(time.time())
    lines = [f"{path} {age} {now - age}\n" for path in paths for age in range(1000)]
    assert sum(map(len, lines)) > 2_000_000
    (batch,) = batches_of(lines)
    output.Carbon(CarbonOutput(port=carbon.pickle_port), Config()).send(batch)
    wait_for(lambda: all(len(carbon.history(path)) == 1000 for path in paths), "every value")
    assert carbon.history(paths[4]) == {now - age: age for age in range(1000)}


def test_a_write_that_nobody_reads_is_not_taken_for_delivered():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        sink = output.Carbon(CarbonOutput(port=deaf.getsockname()[1], timeout=0.05), Config())
        with pytest.raises(ServerUnavailableError, match="timed out"):
            sink.send(*batches_of([f"{CPU} 1 1\n"]))
