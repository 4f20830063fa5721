"""2,000 collections in a row through each agent, with users coming and going.

`python -m benchmarks.soak` needs root and the lab, and takes 35 minutes: all agents run side by
side, every second (Diamond twice a second). Slurm's commands print a staged queue, in which a user
leaves for good and a new one arrives every few seconds. Ended series read 0 for ten minutes, so the
number of series grows for that long and is level from then on.

Telegraf's execd input and `run` each keep one real core alive. collectd and Diamond start a core
for each collection, which cannot leak, so to save CPU most of theirs repeat the last real batch.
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
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from tests.agents.agents import DIAMONDS, PLUGINS, script, up
from tests.faults.service import Service
from tests.lab.roots import why_unusable
from tests.lab.telegraf import Telegraf
from tests.service.running import get
from tests.staging import fake_commands, job
from tests.support import BIN, write_config

AGENTS = {kind.__name__: kind for kind in (Service, *PLUGINS, Telegraf)}
USERS, SECONDS_PER_USER = 20, 5
REAL_EVERY = 20
SAMPLE_EVERY = 10

STAND_IN = """cd '{folder}'
read count < count
echo $((count + 1)) > count
[ $((count % {every})) = 0 ] && '{core}' "$@" > batch
exec sed "/^value/s/[0-9]*$/$(date +%s)/" batch"""


class Sample(NamedTuple):
    collections: int
    memory_kib: int
    descriptors: int
    threads: int
    state_kib: int


class CountingStore:
    """Takes carbon's place, which would spend more CPU on these values than all the agents do."""

    _UP = re.compile(rb"collector[.~]jobs\S*\bup 1\b")

    def __enter__(self) -> CountingStore:
        self.collections = 0
        store = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                for line in self.rfile:
                    store.collections += bool(store._UP.search(line))

        self._folder = tempfile.TemporaryDirectory(prefix="soak-host-")
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.folder, self.port = Path(self._folder.name), self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()


def write_queue(path: Path, first: int) -> None:
    draft = path.with_suffix(".new")
    users = range(first, first + USERS)
    draft.write_text("".join(job(user=f"user{n:05}", uid=n + 1000) + "\n" for n in users))
    draft.replace(path)


def make_agent(kind: Any, folder: Path, queue: Path) -> Any:
    folder.mkdir()
    commands = fake_commands(folder, squeue=f"exec cat '{queue}'")
    # Diamond spends far more CPU on a value than the others do, so it gets one for each user.
    include, interval = (["slurm_user.jobs_running"], 0.5) if kind in DIAMONDS else ([], 1)
    config = write_config(folder, cluster="lab", sections=["jobs"], include=include, **commands)
    agent = kind(config, interval)
    if kind in PLUGINS:
        (folder / "count").write_text("0\n")
        text = STAND_IN.format(folder=folder, every=REAL_EVERY, core=BIN / "slurm-collectors")
        agent.command = script(folder / "stand-in", text)
    if kind is not Telegraf:
        agent.Store = CountingStore
    return agent


def lasting_processes(agent: Any) -> dict[str, list[int]]:
    """Diamond is several processes. What a collection starts and ends is left out."""
    name = type(agent).__name__
    if isinstance(agent, Service):
        return {"run": [agent.pid]}
    if isinstance(agent, Telegraf):
        return {name: [agent.pid], "slurm-telegraf": agent.descendants()[:1]}
    if not isinstance(agent, DIAMONDS):
        return {name: [agent.pid]}
    own = []
    for pid in [agent.pid, *agent.descendants()]:
        with contextlib.suppress(OSError):
            if os.getsid(pid) == agent.pid:
                own.append(pid)
    return {name: own}


def usage(pids: list[int]) -> Iterator[int]:
    """Memory, descriptors and threads: each the least over a second, so between collections."""
    readings = []
    for _ in range(5):
        with contextlib.suppress(OSError):
            status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
            memory, threads = (
                sum(map(int, re.findall(rf"{key}:\s+(\d+)", status)))
                for key in ("RssAnon", "Threads")
            )
            descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
            readings.append((memory, descriptors, threads))
        time.sleep(0.2)
    return map(min, zip(*readings))


def sample(agent: Any, pids: list[int]) -> Sample:
    if isinstance(agent, Service):
        get(agent.port)
    done = len(up(agent, "jobs")) if isinstance(agent, Telegraf) else agent.store.collections
    memory, descriptors, threads = usage(pids)
    state = (agent.config.parent / "state/state.db").stat().st_size >> 10
    return Sample(done, memory, descriptors, threads, state)


def change_users(queue: Path, stop: threading.Event) -> None:
    first = 0
    while not stop.wait(SECONDS_PER_USER):
        first += 1
        write_queue(queue, first)


def report(samples: dict[str, list[Sample]], collections: int) -> None:
    marks = [collections * share // 100 for share in (10, 40, 70, 100)]
    print(f"\nMedians of the five samples up to collection {', '.join(map(str, marks))}:\n")
    print("| process | anonymous memory, KiB | descriptors | threads | state file, KiB |")
    print("|---|---|---|---|---|")
    for name, taken in samples.items():
        spans = [[each for each in taken if each.collections <= mark][-5:] for mark in marks]
        medians = [map(statistics.median_low, zip(*span)) for span in spans if span]
        _, *columns = (" → ".join(map(str, column)) for column in zip(*medians))
        print(f"| {name} | {' | '.join(columns)} |")


@click.command(help=__doc__)
@click.option("--collections", default=2000, show_default=True, help="For each agent.")
@click.option("--host", "names", type=click.Choice(list(AGENTS)), multiple=True, help="Else all.")
def main(collections: int, names: tuple[str, ...]) -> None:
    if reason := why_unusable():
        raise click.ClickException(reason)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        queue, stop, agents = folder / "jobs.txt", threading.Event(), []
        write_queue(queue, 0)
        threading.Thread(target=change_users, args=(queue, stop), daemon=True).start()
        stack.callback(stop.set)
        for kind in (AGENTS[name] for name in names or AGENTS):
            if reason := kind.why_unusable():
                print(f"{kind.__name__} is left out: {reason}")
            else:
                agents.append(stack.enter_context(make_agent(kind, folder / kind.__name__, queue)))
        for agent in agents:
            agent.wait_for((agent.config.parent / "state/state.db").exists, "a first collection")
        # Fixed here, so that a process that is replaced ends the run instead of looking flat.
        watched = [(agent, *each) for agent in agents for each in lasting_processes(agent).items()]
        samples: dict[str, list[Sample]] = {name: [] for _, name, _ in watched}
        while not all(each and each[-1].collections >= collections for each in samples.values()):
            time.sleep(SAMPLE_EVERY - len(watched))
            for agent, name, pids in watched:
                if not all(os.path.exists(f"/proc/{pid}/fd/2") for pid in pids):
                    raise click.ClickException(f"{name} has ended:\n{agent.log()[-2000:]}")
                samples[name].append(sample(agent, pids))
                click.echo(f"{name} {samples[name][-1]}", err=True)
        report(samples, collections)


if __name__ == "__main__":
    main()
