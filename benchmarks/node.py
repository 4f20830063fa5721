"""Measures `local_jobs` under collectd on a real node with 128 batch jobs, with `by: [job]`.

It needs root, cgroup v1 and `make lab`. `benchmarks.node_memory` has the long run.
"""

from __future__ import annotations

import argparse
import compileall
import contextlib
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Union

import slurm_collectors
from slurm_collectors.sources.node.prolog import SCRIPT
from tests.lab.daemon import wait_for
from tests.lab.node import CGROUPS, ComputeNode
from tests.lab.roots import RELEASES
from tests.support import write_config

from .measure import peak_mb, resident_mb
from .node_contenders import JOBS, Peer, Reading, UnderCollectd, peer, under_collectd

ROUNDS = 25
# The first collection starts Python and the state file, and takes two samples a second apart.
ROUNDS_TO_WARM_UP = 3
# It uses a little CPU between any two collections, so that there are new counters to store.
JOB_SCRIPT = "while sleep 2; do :; done"
STAYING = "collectd, and the core that stays"
WITH_SUMMARIES = "the same, with `job_summaries`"
NEW_EACH_TIME = "collectd, and `Persistent false`"
PEER = "cgroup_exporter"

Contender = Union[UnderCollectd, Peer]


@contextlib.contextmanager
def shared_node() -> Iterator[Any]:
    """Start a node with the Prolog, whose memory has room for JOBS jobs of `submit_jobs`."""
    # As pip and the packages do. Under PYTHONDONTWRITEBYTECODE, each run would compile a checkout.
    compileall.compile_dir(Path(slurm_collectors.__file__).parent, quiet=1)
    shared = f"OverSubscribe=FORCE:{JOBS}"
    with ComputeNode(RELEASES["26.05"], prolog=SCRIPT, partition=shared) as node:
        yield node


def submit_jobs(node: Any, count: int, script: str) -> None:
    """Submit this many batch jobs, as an array for each of four users."""
    options = f"-A lab -n1 --mem=31 -o /dev/null --array=1-{count // 4}"
    for user in ("user1", "user2", "user3", "user4"):
        node.submit(user, options, script)


def wait_for_jobs(node: Any, count: int) -> None:
    """Wait until this many batch jobs run."""
    tree = CGROUPS / "cpuacct" / f"slurm_{node.node}"
    wait_for(lambda: len(list(tree.glob("*/*/step_batch"))) >= count, "the jobs", 180, every=1)


def on_the_node(node: Any) -> list[object]:
    """Return the start of a command line whose program sees the node's own /run.

    The lab's links to /sys and /run would make each path twice as long as on a real node.
    """
    with_run = 'mount --bind "$0" /run; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", with_run, node.folder / "run"]


def config_by_job(node: Any, folder: Path, **more_keys: str) -> Path:
    """Write a config for `on_the_node` into a new folder, which also gets its state file."""
    folder.mkdir()
    keys = {**node.config, "sections": ["local_jobs"], "local_jobs": {"by": ["job"]}}
    config: Path = write_config(folder, **keys, **more_keys)
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, metavar="PATH", help="treydock/cgroup_exporter")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--disk", default="/var/tmp", help="a folder on a disk, for the state")
    options = parser.parse_args()
    _require_disk(options.disk)
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(shared_node())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.disk)))
        submit_jobs(node, JOBS, JOB_SCRIPT)
        wait_for_jobs(node, JOBS)

        def start_collectd(name: str, is_persistent: bool, **keys: str) -> UnderCollectd:
            config = config_by_job(node, scratch / name, **keys)
            collectd = stack.enter_context(under_collectd(config, on_the_node(node), is_persistent))
            # Each collectd keeps the rhythm in which it began, so the next begins in a pause.
            collectd.read()
            collectd.read()
            return collectd

        summaries = scratch / "shared"
        summaries.mkdir(mode=0o700)
        staying = {
            STAYING: start_collectd("staying", True),
            WITH_SUMMARIES: start_collectd("summaries", True, job_summaries=str(summaries)),
        }
        contenders: dict[str, Contender] = {**staying, NEW_EACH_TIME: start_collectd("new", False)}
        if options.peer:
            running_peer = peer(options.peer.resolve(), f"/slurm_{node.node}", scratch / "peer.log")
            contenders[PEER] = stack.enter_context(running_peer)
        _compare(contenders, staying, options.rounds)


def _require_disk(folder: str) -> None:
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", folder], text=True)
    if kind.strip() in ("tmpfs", "ramfs"):
        raise SystemExit(f"{folder} is in memory, where writes are not counted; give --disk")


class _Turns:
    """One contender's CPU time for each reading, with what it used while it waited."""

    def __init__(self, name: str, contender: Contender) -> None:
        self._name = name
        self._contender = contender
        self._last_reading: Reading = contender.read()
        self._last_cpu = contender.cgroup.cpu_seconds()
        self.cpu_seconds: list[float] = []
        self.moving_jobs: list[int] = []
        """For each turn, how many jobs' CPU time had risen since the last."""

    def take(self) -> None:
        readings_before = self._contender.readings
        reading = self._contender.read()
        cpu = self._contender.cgroup.cpu_seconds()
        if len(reading) != JOBS:
            raise SystemExit(f"{self._name} reports {len(reading)} jobs, and not {JOBS}")
        # On a busy machine, collectd may have collected twice since its last turn.
        readings = self._contender.readings - readings_before
        self.cpu_seconds.append((cpu - self._last_cpu) / readings)
        moving = [job for job in reading if reading[job] > self._last_reading.get(job, 0)]
        self.moving_jobs.append(len(moving))
        self._last_reading = reading
        self._last_cpu = cpu


class _StayingCore:
    """What the core of one collectd holds, and has written since this object was made."""

    def __init__(self, collectd: UnderCollectd) -> None:
        self._collectd = collectd
        self._pids = collectd.core_pids()
        if not self._pids:
            raise SystemExit("no core has stayed under collectd")
        _flush(collectd.state_dir)
        self._readings_before = collectd.readings
        self._written_before = _bytes_written(self._pids)

    def print_figures(self) -> None:
        if self._collectd.core_pids() != self._pids:
            raise SystemExit("the core that should stay was replaced")
        readings = self._collectd.readings - self._readings_before
        written = (_bytes_written(self._pids) - self._written_before) / readings
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self._pids)
        print(f"- {self._collectd.values_in_a_batch()} values in each collection")
        print(f"- {resident_mb(statuses):.1f} MB resident, {peak_mb(statuses):.1f} MB at its peak")
        print(f"- {written / 1024:.1f} KiB written to disk for each collection, as a mean")


def _compare(
    contenders: Mapping[str, Contender], staying: Mapping[str, UnderCollectd], rounds: int
) -> None:
    """Let the contenders read in turns, and print what each reading cost."""
    for _ in range(ROUNDS_TO_WARM_UP - 1):
        for contender in contenders.values():
            contender.read()
    turns = {name: _Turns(name, contender) for name, contender in contenders.items()}
    cores = {name: _StayingCore(collectd) for name, collectd in staying.items()}
    for _ in range(rounds):
        for turn in turns.values():
            turn.take()
        for collectd in staying.values():
            _flush(collectd.state_dir)

    _print_cpu(turns, rounds)
    for name, core in cores.items():
        print(f"\n{name}:\n")
        core.print_figures()
    moving_jobs = statistics.median_low(turns[STAYING].moving_jobs)
    print(f"\n{moving_jobs} of {JOBS} jobs' CPU time rose between two collections.")


def _print_cpu(turns: Mapping[str, _Turns], rounds: int) -> None:
    print(f"\nMedians of {rounds}, at a load average of {os.getloadavg()[0]:.1f}:\n")
    print("| | CPU for each reading, s | range | against cgroup_exporter |")
    print("|---|---|---|---|")
    for name, turn in turns.items():
        cpu = statistics.median(turn.cpu_seconds)
        span = f"{min(turn.cpu_seconds):.4f} to {max(turn.cpu_seconds):.4f}"
        ratio = ""
        if PEER in turns:
            ratio = f"{cpu / statistics.median(turns[PEER].cpu_seconds):.2f}"
        print(f"| {name} | {cpu:.4f} | {span} | {ratio} |")


def _flush(state_dir: Path) -> None:
    """Write the state to disk, as the kernel does within a minute.

    A page that is changed again before that would be counted only once.
    """
    for file in state_dir.iterdir():
        # SQLite's own files come and go.
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), file.open("rb") as opened:
            os.fsync(opened.fileno())


# write_bytes: 188416
def _bytes_written(pids: list[int]) -> int:
    """Return the bytes that these processes have sent to a disk, or left for the kernel to send."""
    counts = "".join(Path(f"/proc/{pid}/io").read_text() for pid in pids)
    return sum(int(count) for count in re.findall(r"^write_bytes: (\d+)", counts, re.MULTILINE))


if __name__ == "__main__":
    main()
