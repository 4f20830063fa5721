"""The programs that `benchmarks.node` compares, each in a cgroup that counts its CPU time."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socketserver
import threading
import urllib.request
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tests.lab.collectd import Collectd
from tests.lab.daemon import Daemon, free_port, listening, wait_for
from tests.lab.node import CGROUPS

JOBS = 128
# Time enough for all contenders to take their turns, and for each job to use some CPU.
INTERVAL = 4
# cgroup_cpu_total_seconds{cgroup="/slurm_n1/uid_3001/job_7"} 0.052
_PEERS_JOB = re.compile(r'^cgroup_cpu_total_seconds\{cgroup="(.*/job_\d+)"\} (.+)$', re.MULTILINE)
# n1.slurm_node_job_use-7~user1.gauge-cpu_used_seconds_total
_OUR_JOB = re.compile(r".*\.slurm_node_job_use-.*\.gauge-cpu_used_seconds_total")

# The CPU-seconds that each job has used, by the contender's own name for the job.
Reading = dict[str, float]


class CpuCgroup:
    """A cgroup (v1) below our own. It also counts the children of a parent that ignores SIGCHLD."""

    def __init__(self) -> None:
        # 2:cpu,cpuacct:/user.slice
        own = re.findall(r"cpuacct[^:]*:/(.*)", Path("/proc/self/cgroup").read_text())[0]
        self.folder: Path = CGROUPS / "cpuacct" / own / f"benchmark-{uuid.uuid4().hex[:8]}"

    def __enter__(self) -> CpuCgroup:
        self.folder.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        wait_for(self._kill_all, "the benchmark's cgroup to empty")
        self.folder.rmdir()

    def _kill_all(self) -> bool:
        """Kill what a contender has left behind, and return whether nothing was there."""
        pids = self.pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    def command(self, argv: Sequence[object]) -> list[object]:
        """Return the command line that runs `argv` in this cgroup."""
        return ["sh", "-ec", 'echo $$ > "$0"; exec "$@"', self.folder / "cgroup.procs", *argv]

    def pids(self) -> list[int]:
        return [int(pid) for pid in (self.folder / "cgroup.procs").read_text().split()]

    def cpu_seconds(self) -> float:
        return int((self.folder / "cpuacct.usage").read_text()) / 1e9


class Receiver:
    """Takes carbon's place, which would compete for the CPUs while it makes a file per series."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.batches: dict[int, dict[str, float]] = defaultdict(dict)
        """The values by their timestamp and path."""
        self.complete: list[int] = []
        """The timestamps whose `up` has come, which is in the last point of a batch."""

    def __enter__(self) -> Receiver:
        receive = self._receive

        class Lines(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                for line in self.rfile:
                    receive(line.decode())

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Lines)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    # n1.slurm_collector-local_jobs.gauge-up 1 1798370000
    def _receive(self, line: str) -> None:
        path, value, timestamp = line.split()
        self.batches[int(timestamp)][path] = float(value)
        if path.endswith(".gauge-up"):
            self.complete.append(int(timestamp))


class UnderCollectd:
    """A real collectd with our plugin and write_graphite. It collects by its own clock."""

    def __init__(self, agent: Any, cgroup: CpuCgroup) -> None:
        self.cgroup = cgroup
        self.state_dir: Path = agent.config.parent / "state"
        self._agent = agent
        self._receiver: Receiver = agent.store
        self.readings = 0
        """How many it had taken when `read` last returned."""

    def read(self) -> Reading:
        """Wait for the next collection's values."""
        complete = self._receiver.complete
        awaited = self.readings + 1
        wait_for(lambda: len(complete) >= awaited, self._agent.log, every=0.05)
        timestamp = complete[-1]
        # collectd has several threads that write, so `up` may have overtaken a job's value.
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: len(self._jobs_at(timestamp)) >= JOBS, "all jobs", timeout=INTERVAL)
        self.readings = len(complete)
        return self._jobs_at(timestamp)

    def _jobs_at(self, timestamp: int) -> Reading:
        batch = self._receiver.batches[timestamp].copy()
        return {path: value for path, value in batch.items() if _OUR_JOB.fullmatch(path)}

    def values_in_a_batch(self) -> int:
        return max(len(batch) for batch in list(self._receiver.batches.values()))

    def core_pids(self) -> list[int]:
        """Return the processes that collectd has started, and that still run."""
        return [pid for pid in self.cgroup.pids() if pid != self._agent.pid]


@contextlib.contextmanager
def under_collectd(
    config: Path, start: Sequence[object], is_persistent: bool
) -> Iterator[UnderCollectd]:
    """Run a collectd, with `start` before its command line and its files beside `config`."""

    def edit(block: str) -> str:
        # The sample has this line, and the lab takes it out.
        settings = 'Layout "measurement"\n'
        if not is_persistent:
            settings += "Persistent false\n"
        return block.replace("</Module>", f"{settings}</Module>")

    with CpuCgroup() as cgroup:
        agent = Collectd(config, INTERVAL, edit=edit)
        agent.Store = lambda: Receiver(config.parent)
        prepare = agent.prepare
        agent.prepare = lambda block: cgroup.command([*start, *prepare(block)])
        with agent:
            yield UnderCollectd(agent, cgroup)


class Peer:
    """treydock/cgroup_exporter, which reads the cgroups whenever it is scraped."""

    def __init__(self, port: int, cgroup: CpuCgroup) -> None:
        self.cgroup = cgroup
        self._url = f"http://127.0.0.1:{port}/metrics"
        self.readings = 0

    def read(self) -> Reading:
        """Scrape it once. Prometheus would ask for gzip, which costs the exporter more."""
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(self._url, timeout=60) as answer:
            page = answer.read().decode()
        self.readings += 1
        return {job: float(seconds) for job, seconds in _PEERS_JOB.findall(page)}


@contextlib.contextmanager
def peer(program: Path, tree: str, log: Path) -> Iterator[Peer]:
    """Run cgroup_exporter on loopback, for the jobs below `tree`, such as `/slurm`."""
    port = free_port()
    argv = [program, f"--web.listen-address=127.0.0.1:{port}", f"--config.paths={tree}"]
    with CpuCgroup() as cgroup, Daemon(cgroup.command(argv), log, lambda: listening(port)):
        yield Peer(port, cgroup)
