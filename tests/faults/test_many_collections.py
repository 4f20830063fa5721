"""2,000 collections by one long-lived core, with users coming and going, leave nothing behind.

benchmarks/soak.py does the same with the real processes and agents, on the real clock.
"""

import gc
import itertools
import os
import sys
import threading
from typing import NamedTuple

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.formats import graphite, influx, prometheus, putval
from slurm_collectors.sources.io import LiveIO

from ..staging import NOW, fake_commands, job
from ..support import column, isolated

pytestmark = pytest.mark.slow

COLLECTIONS, INTERVAL, USERS = 2000, 60, 5
SETTLED = 200


class Minutes(LiveIO):
    """Live answers on a clock that the test moves. To be quick, most repeat without a command."""

    def __init__(self, queue):
        super().__init__()
        self.turn, self._queue, self._last = 0, queue, {}

    def now(self):
        return NOW + self.turn * INTERVAL

    def _chunks(self, name, ask):
        if self.turn % 20 == 1 or name not in self._last:
            self._last[name] = b"".join(ask())
        yield self._queue.read_bytes() if name == "jobs.txt" else self._last[name]


class Footprint(NamedTuple):
    objects: int
    descriptors: int
    threads: int
    state_bytes: int


def footprint(state_dir):
    """Leaves out the caches that have a bound, which 2,000 names are too few to reach."""
    for module in [m for name, m in sys.modules.items() if name.startswith("slurm_collectors.")]:
        for each in vars(module).values():
            if hasattr(each, "cache_info") and each.cache_info().maxsize:
                each.cache_clear()
    gc.collect()
    return Footprint(
        sys.getallocatedblocks(),
        len(os.listdir("/proc/self/fd")),
        threading.active_count(),
        sum(file.stat().st_size for file in state_dir.iterdir()),
    )


def user(number):
    return f"user{number:05}"


def test_a_long_lived_core_stays_flat(tmp_path):
    queue, taken = tmp_path / "jobs.txt", {}
    clock = Minutes(queue)
    commands = fake_commands(tmp_path, squeue=f"exec cat '{queue}'")
    config = from_mapping(isolated(tmp_path, cluster="lab", sections="jobs", **commands))
    collector = Collector(config, clock)
    for turn in range(1, COLLECTIONS + 1):
        # Each minute one user leaves for good, and one arrives with a new account and job size.
        present = range(turn, turn + USERS)
        rows = (job(tres=f"cpu=1,mem={n}M", user=user(n), account=f"a{n:05}") for n in present)
        queue.write_text("".join(f"{row}\n" for row in rows))
        clock.turn = turn
        points = collector.collect(clock.now()).points()
        gone = range(max(1, turn - 600 // INTERVAL), turn)
        expected = {**{user(n): 0 for n in gone}, **{user(n): 1 for n in present}}
        assert column(points, "slurm_user", "user", "jobs_running") == expected
        # A user is in 15 collections, so each name still goes through each format.
        if turn % 10 == 0:
            formats = (
                each.lines(points, config) for each in (graphite, influx, prometheus, putval)
            )
            assert all(itertools.chain(*formats))
        if turn in (SETTLED, COLLECTIONS):
            taken[turn] = footprint(tmp_path / "state")
    before, after = taken.values()
    # Keeping one object for each collection, or for each user, would add twice this.
    assert after.objects - before.objects < (COLLECTIONS - SETTLED) / 2
    assert after.descriptors <= before.descriptors
    assert after.threads <= before.threads
    assert after.state_bytes == before.state_bytes
