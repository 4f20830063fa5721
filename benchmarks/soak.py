"""2,000 collections in a row through each agent, with users coming and going.

`python -m benchmarks.soak` needs root and the lab, and takes 35 minutes: all agents run side by
side, every second (Diamond twice a second). Slurm's commands print a staged queue, in which a user
leaves for good and a new one arrives every few seconds. Ended series read 0 for ten minutes, so the
number of series grows for that long and is level from then on.

Each agent keeps one core alive. Under collectd and Diamond it is replaced after an hour, so a run
must be shorter than that.
"""

from __future__ import annotations

import contextlib
import os
import re
import socketserver
import statistics
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import click

from tests.agents.agents import DIAMONDS, PLUGINS, up
from tests.faults.service import Service
from tests.lab.roots import why_unusable
from tests.lab.telegraf import Telegraf
from tests.service.running import get
from tests.staging import fake_commands, job
from tests.support import write_config

AGENTS = {kind.__name__: kind for kind in (Service, *PLUGINS, Telegraf)}
USERS = 20
SECONDS_PER_USER = 5
SECONDS_BETWEEN_SAMPLES = 15


class Watched(NamedTuple):
    """Processes that last for the whole run, and are measured together."""

    name: str
    agent: Any
    pids: list[int]


class Resources(NamedTuple):
    memory_kib: int
    descriptors: int
    threads: int


class Sample(NamedTuple):
    """What some processes held after this many collections."""

    collections: int
    memory_kib: int
    descriptors: int
    threads: int
    state_kib: int


class CountingStore:
    """Takes carbon's place, which would spend more CPU on these values than all the agents do."""

    # Once in each collection: slurm.lab.collector.jobs.up 1 1798370000
    _UP = re.compile(rb"collector[.~]jobs\S*\bup 1\b")

    def __enter__(self) -> CountingStore:
        self.collections = 0
        store = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                for line in self.rfile:
                    if store._UP.search(line):
                        store.collections += 1

        self._folder = tempfile.TemporaryDirectory(prefix="soak-host-")
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.folder = Path(self._folder.name)
        _host, self.port = self._server.server_address[:2]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()


def write_queue(path: Path, first: int) -> None:
    """Replace what squeue prints with a job for each of USERS users, numbered from `first`."""
    draft = path.with_suffix(".new")
    users = range(first, first + USERS)
    draft.write_text("".join(job(user=f"user{n:05}", uid=n + 1000) + "\n" for n in users))
    draft.replace(path)


def make_agent(kind: Any, folder: Path, queue: Path) -> Any:
    folder.mkdir()
    commands = fake_commands(folder, squeue=f"exec cat '{queue}'")
    include = []
    interval = 1.0
    if kind in DIAMONDS:
        # Diamond spends far more CPU on a value than the others do, so it gets one for each user.
        include = ["slurm_user.jobs_running"]
        interval = 0.5
    config = write_config(folder, cluster="lab", sections=["jobs"], include=include, **commands)
    agent = kind(config, interval)
    if kind is not Telegraf:
        agent.Store = CountingStore
    return agent


def lasting_processes(agent: Any) -> list[Watched]:
    """Return an agent's processes, without those that a collection starts and ends."""
    name = type(agent).__name__
    if isinstance(agent, Service):
        return [Watched("run", agent, [agent.pid])]
    if isinstance(agent, Telegraf):
        execd_child = agent.descendants()[:1]
        return [Watched(name, agent, [agent.pid]), Watched("slurm-telegraf", agent, execd_child)]
    # Diamond is several processes, in one session. The core leads a session of its own.
    agent_pids = []
    core_pids: list[int] = []
    for pid in [agent.pid, *agent.descendants()]:
        with contextlib.suppress(OSError):
            if pid == agent.pid or os.getsid(pid) == agent.pid:
                agent_pids.append(pid)
            elif not core_pids:
                core_pids.append(pid)
    return [Watched(name, agent, agent_pids), Watched(f"{name}'s core", agent, core_pids)]


def read_resources(pids: list[int]) -> Resources:
    status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return Resources(
        memory_kib=sum_in_status(status, "RssAnon"),
        descriptors=sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
        threads=sum_in_status(status, "Threads"),
    )


# RssAnon:     21340 kB
def sum_in_status(status: str, key: str) -> int:
    return sum(int(number) for number in re.findall(rf"{key}:\s+(\d+)", status))


def idle_resources(pids: list[int]) -> Resources:
    """Return the least of each resource over a second, and so its level between collections."""
    readings = []
    for _ in range(5):
        with contextlib.suppress(OSError):
            readings.append(read_resources(pids))
        time.sleep(0.2)
    return Resources(
        memory_kib=min(reading.memory_kib for reading in readings),
        descriptors=min(reading.descriptors for reading in readings),
        threads=min(reading.threads for reading in readings),
    )


def state_file(agent: Any) -> Path:
    return Path(agent.config.parent, "state/state.db")


def take_sample(watched: Watched) -> Sample:
    agent = watched.agent
    if not all(os.path.exists(f"/proc/{pid}/fd/2") for pid in watched.pids):
        raise click.ClickException(f"{watched.name} has ended:\n{agent.log()[-2000:]}")
    if isinstance(agent, Service):
        # So that a leak in serving a scrape would show too.
        get(agent.port)
    collections = len(up(agent, "jobs")) if isinstance(agent, Telegraf) else agent.store.collections
    idle = idle_resources(watched.pids)
    state_kib = state_file(agent).stat().st_size // 1024
    return Sample(collections, idle.memory_kib, idle.descriptors, idle.threads, state_kib)


def change_users(queue: Path, stop: threading.Event) -> None:
    first = 0
    while not stop.wait(SECONDS_PER_USER):
        first += 1
        write_queue(queue, first)


def sample_until(collections: int, agents: list[Any]) -> dict[str, list[Sample]]:
    """Sample the agents' processes until each agent has made this many collections."""
    # Fixed here, so that a process that is replaced ends the run instead of looking flat.
    all_watched = []
    for agent in agents:
        all_watched += lasting_processes(agent)
    samples: dict[str, list[Sample]] = {watched.name: [] for watched in all_watched}
    while True:
        # Each sample takes a second.
        time.sleep(SECONDS_BETWEEN_SAMPLES - len(all_watched))
        for watched in all_watched:
            sample = take_sample(watched)
            samples[watched.name].append(sample)
            click.echo(f"{watched.name} {sample}", err=True)
        if all(taken[-1].collections >= collections for taken in samples.values()):
            return samples


def trend(samples: list[Sample], field: str, marks: list[int]) -> str:
    """Return a field's median over the five samples up to each mark, as `10 → 12 → 12`."""
    medians = []
    for mark in marks:
        values = [getattr(sample, field) for sample in samples if sample.collections <= mark]
        if values:
            medians.append(str(statistics.median_low(values[-5:])))
    return " → ".join(medians)


def report(samples: dict[str, list[Sample]], collections: int) -> None:
    marks = [collections * percent // 100 for percent in (10, 40, 70, 100)]
    print(f"\nMedians of the five samples up to collection {', '.join(map(str, marks))}:\n")
    print("| process | anonymous memory, KiB | descriptors | threads | state file, KiB |")
    print("|---|---|---|---|---|")
    fields = ("memory_kib", "descriptors", "threads", "state_kib")
    for name, taken in samples.items():
        cells = [trend(taken, field, marks) for field in fields]
        print(f"| {name} | {' | '.join(cells)} |")


@click.command(help=__doc__)
@click.option("--collections", default=2000, show_default=True, help="How many for each agent.")
@click.option(
    "--host",
    "names",
    type=click.Choice(list(AGENTS)),
    multiple=True,
    help="An agent to run. Default: all of them.",
)
def main(collections: int, names: tuple[str, ...]) -> None:
    lab_problem = why_unusable()
    if lab_problem:
        raise click.ClickException(lab_problem)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        queue = folder / "jobs.txt"
        write_queue(queue, 0)
        stop = threading.Event()
        threading.Thread(target=change_users, args=(queue, stop), daemon=True).start()
        stack.callback(stop.set)
        agents = []
        for name in names or AGENTS:
            kind = AGENTS[name]
            if kind.why_unusable():
                print(f"{name} is left out: {kind.why_unusable()}")
            else:
                agents.append(stack.enter_context(make_agent(kind, folder / name, queue)))
        for agent in agents:
            agent.wait_for(state_file(agent).exists, "a first collection")
        report(sample_until(collections, agents), collections)


if __name__ == "__main__":
    main()
