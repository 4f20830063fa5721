"""One agent on a real cluster, with each Slurm command that it runs noted and open to sabotage."""

import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from ..agents.agents import is_running, script
from ..lab.telegraf import Telegraf
from ..support import write_config

INTERVAL, TIMEOUT = 3, 6
SECTIONS = ("nodes", "jobs", "fairshare")

NOTE = """cd {folder}
real() {{ {real} "$@"; }}
read _ _ _ _ group _ < /proc/$$/stat
role={name}
[ $role = squeue ] && [ -e armed ] && mv armed fault && role=sabotaged
echo $role $(date +%s.%N) $$ $group $PPID >> calls
"""
# The pause gives each collection a timestamp of its own, even when an agent is catching up.
SQUEUE = """sleep 1
[ $role = sabotaged ] && . ./fault
"""


class Call(NamedTuple):
    role: str
    time: float
    pid: int
    group: int
    core: int


class Process(NamedTuple):
    pid: int
    name: str
    is_zombie: bool
    parent: int
    group: int


class Harness:
    """A collection is known by its call of squeue."""

    def __init__(self, kind, cluster, folder, state_dir):
        self.folder, self.state_file = folder, state_dir / "state.db"
        (folder / "bin").mkdir()
        (folder / "calls").touch()
        self.set_clock_back(0)
        for name in ("squeue", "scontrol", "sshare"):
            real = shlex.quote(str(cluster.bin_dir / name))
            text = NOTE.format(folder=shlex.quote(str(folder)), real=real, name=name)
            text += SQUEUE if name == "squeue" else ""
            script(folder / "bin" / name, f'{text}exec {real} "$@"')
        config = write_config(
            folder,
            sections=list(SECTIONS),
            include=["slurm_cluster", "slurm_user", "slurm_fairshare.raw_shares"],
            timeout=TIMEOUT,
            state_dir=str(state_dir),
            cli={"bin_dir": str(folder / "bin"), "slurm_conf": str(cluster.conf)},
        )
        module = "slurm_collectors.cli" + (".telegraf" if issubclass(kind, Telegraf) else "")
        launch = [sys.executable, str(Path(__file__).with_name("launcher.py")), str(folder), module]
        core = script(folder / "core", f'exec {shlex.join(launch)} "$@"')
        self.agent = kind(config, INTERVAL, command=core)

    def arm(self, shell):
        """The next squeue runs this first. `real` is the real one there."""
        self._put("armed", shell)

    def set_clock_back(self, seconds):
        self._put("clock", str(seconds))

    def calls(self):
        rows = (line.split() for line in (self.folder / "calls").read_text().splitlines())
        return [Call(role, float(time), *map(int, pids)) for role, time, *pids in rows]

    def collections(self):
        return [call for call in self.calls() if call.role in ("squeue", "sabotaged")]

    def finished(self, after, role="squeue"):
        """The first collection to begin after a time, once its commands have ended. Else None."""
        first = next((c for c in self.collections() if c.time > after and c.role == role), None)
        if first is None:
            return None
        together = [call for call in self.calls() if abs(call.time - first.time) < 1]
        return None if any(is_running(call.pid) for call in together) else first

    def strays(self, start, end):
        """What is left of the commands that began in a span of time, and of the cores they served.

        An orphan that has ended is for the machine's init to reap, and does not count.
        """
        calls = [call for call in self.calls() if start < call.time < end]
        groups = {call.group for call in calls}
        cores = {call.core for call in calls} - {self.collections()[-1].core}
        ours = {self.agent.pid, *self.agent.descendants()}
        return [
            each
            for each in processes()
            if (each.group in groups or each.pid in cores)
            and (not each.is_zombie or each.parent in ours)
        ]

    def _put(self, name, text):
        draft = self.folder / "draft"
        draft.write_text(text)
        draft.replace(self.folder / name)


def processes():
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
            state, parent, group = tail.split()[:3]
            yield Process(int(pid), head.partition("(")[2], state == "Z", int(parent), int(group))
