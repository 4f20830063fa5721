"""Asks `feed` for batches as the adapters do, and a plugin that tells which process answered."""

import os
import subprocess

from ..support import BIN

# Each collection runs the file `deed` beside it, if there is one.
PLUGIN = """
import os
from pathlib import Path
from slurm_collectors.plugin import int_field, metric

kept = []

@metric("slurm_core", "", sections=("nodes",), fields=(int_field("pid", ""), int_field("edit", "")))
def core(view):
    deed = Path(__file__).with_name("deed")
    if deed.exists():
        exec(deed.read_text())
    yield (), {"pid": os.getpid(), "edit": 1}
"""


class Feed:
    """One `feed diamond`, which is asked to stay."""

    def __init__(self, *arguments, command=(BIN / "slurm-collectors",), env=None):
        reading, writing = os.pipe()
        stay = {"SLURM_COLLECTORS_STAY": str(os.fstat(reading).st_ino)}
        self.process = subprocess.Popen(
            [*command, "feed", "diamond", *arguments],
            env={**os.environ, **stay, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=writing,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        os.close(writing)
        self._lines = os.fdopen(reading)
        self.has_begun = False

    def batch(self):
        """The next batch's lines. There are none if the process exits instead."""
        if self.has_begun:
            try:
                self.process.stdin.write(b"\n")
            except BrokenPipeError:
                return []
        self.has_begun = True
        lines = []
        for line in self._lines:
            lines.append(line.removesuffix("\n"))
            if line == "end\n":
                break
        return lines

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for pipe in (self._lines, self.process.stdin, self.process.stderr):
            pipe.close()


def values(batch):
    """A batch's numbers, by path."""
    rows = [line.split("\t") for line in batch if line.startswith("value\t")]
    return {path: float(number) for _, path, number, _ in rows}


def stays(batch):
    assert batch[0].startswith("timeout\t")
    assert batch[-1] == "end"
    return batch[-2] == "stay"
