"""Replays a recording, and one of ten times its size; and times the demo."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

from .measure import core, in_turns

TIMES = 10
# The start of a name such as NodeName=c12, bench7 or lab0. Each copy of the recording puts its
# number there, so that it has nodes, users and accounts of its own.
_NAMES = re.compile(r"(?<=NodeName=)[cg]|bench(?=[0-9])|lab(?=[0-9])")


def measure_replays(recording: Path, config: Path, rounds: int) -> None:
    """Print how the time of a replay grows with the cluster's size."""
    larger = recording.with_name("larger")
    shutil.copytree(recording, larger)
    for name in ("nodes.txt", "jobs.txt", "shares.txt"):
        text = (recording / name).read_text()
        with (larger / name).open("w") as file:
            for copy in range(TIMES):
                file.write(_NAMES.sub(rf"\g<0>{copy}x", text))
    collect = ("collect", "--config", config)
    costs = in_turns(
        {
            "replay": core(*collect, "--replay", recording),
            f"replay, {TIMES} times the size": core(*collect, "--replay", larger),
        },
        rounds,
    )
    original, enlarged = costs.values()
    print(f"\nThe larger takes {enlarged.wall / original.wall:.1f} times as long.")


def measure_demo() -> None:
    """Print how much longer the demo takes than a Python that does nothing."""

    def empty_python() -> float:
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        return 0

    works = {"empty Python": empty_python, "demo": core("collect", "--demo")}
    costs = in_turns(works, rounds=21)
    print(f"\nThe demo takes {costs['demo'].wall - costs['empty Python'].wall:.3f} s more.")
