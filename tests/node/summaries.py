"""Reads the folder `job_summaries` as a test needs it."""

from pathlib import Path

from slurm_collectors.model.job_summaries import decode

from ..lab.daemon import wait_for


def make_folder(parent):
    folder = parent / "summaries"
    folder.mkdir(mode=0o700)
    return folder


def lines_in(folder):
    return [line for file in sorted(folder.glob("*/*")) for line in file.read_bytes().splitlines()]


def delivered(folder, state_dir):
    """The summaries in the folder, once none waits on the node."""
    waiting = [Path(state_dir, f"job-summaries.{name}") for name in ("waiting", "sending")]
    wait_for(lambda: not any(file.exists() for file in waiting), "the delivery")
    return [decode(line) for line in lines_in(folder)]
