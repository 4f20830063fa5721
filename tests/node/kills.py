"""Kills a collection with SIGKILL at each of its calls to the system while it keeps its state.

It is a program, since it forks: `python -m tests.node.kills FOLDER MAX_WASTE`. For each kill it
prints a user's CPU time at the next whole collection. Every job has used 10 s.
"""

import itertools
import os
import signal
import sys
import threading
import types
from pathlib import Path

from slurm_collectors.sources import node
from slurm_collectors.sources.node import stored_history

from .expected import CPU_TIME
from .tree import Tree

CALLS = {"open", "write", "flush", "fdatasync", "fsync", "connect", "execute", "close", "__exit__"}


def die_at(moment):
    moments = itertools.count()

    def on_event(frame, event, function):
        is_ours = "slurm_collectors/state/" in frame.f_code.co_filename
        is_a_moment = is_ours and event in ("c_call", "c_return") and function.__name__ in CALLS
        if is_a_moment and next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(on_event)
    sys.setprofile(on_event)


def is_killed_at(tree, moment):
    pid = os.fork()
    if pid == 0:
        die_at(moment)
        tree.collect()
        os._exit(0)
    _, status = os.waitpid(pid, 0)
    tree.clock += 62
    assert os.waitstatus_to_exitcode(status) in (0, -signal.SIGKILL)
    return os.WIFSIGNALED(status)


def main(folder, max_waste):
    tree, jobs = Tree(Path(folder)), itertools.count(1)

    def sleep(seconds):
        tree.clock += seconds

    def start_job():
        job = next(jobs)
        tree.prolog(job)
        return tree.job(job, 10)

    node.host.uptime = lambda: tree.clock
    node.time = types.SimpleNamespace(sleep=sleep, monotonic=node.time.monotonic)
    stored_history.MAX_WASTE = int(max_waste)
    tree.scope()
    for moment in itertools.count():
        job = start_job()
        print(tree.collect().row("user")[CPU_TIME], flush=True)
        tree.remove(job)
        job = start_job()
        if not is_killed_at(tree, moment):
            return
        tree.remove(job)
        if moment % 3 == 0:
            tree.write("proc/sys/kernel/random", boot_id=moment)
            tree.clock = 100.0


if __name__ == "__main__":
    main(*sys.argv[1:])
