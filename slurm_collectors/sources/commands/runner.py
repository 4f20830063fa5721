"""Finds Slurm's commands, and runs them in a clean environment."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from ...config.keys import Cli
from ...errors import SourceError
from ..io import Chunks
from ..process import MAX_ANSWER, stream

# Every other variable is dropped: SQUEUE_USERS, SACCT_FORMAT, SLURM_CLUSTERS and the like change
# what a command answers.
_KEPT = (
    "HOME",
    "KRB5CCNAME",
    "LD_LIBRARY_PATH",
    "PATH",
    "RUNTIME_DIRECTORY",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_SACK_SOCKET",
    "TZ",
)
# Times in seconds since the epoch, and an array's whole list of tasks.
_FIXED = {"LC_ALL": "C", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
# With no TZ, glibc checks /etc/localtime again for each time that squeue prints.
_DEFAULTS = {"PATH": "/usr/local/bin:/usr/bin:/bin", "TZ": ":/etc/localtime"}


def environment(cli: Cli) -> dict[str, str]:
    """Return the environment in which Slurm's commands run."""
    variables = dict(_DEFAULTS)
    for name in _KEPT:
        if name in os.environ:
            variables[name] = os.environ[name]
    if cli.slurm_conf:
        variables["SLURM_CONF"] = cli.slurm_conf
    variables.update(_FIXED)
    return variables


def find(cli: Cli, name: str) -> str | None:
    """Return a command's absolute path, in `cli.bin_dir` if that is set and else on PATH."""
    path = shutil.which(name, path=cli.bin_dir or environment(cli)["PATH"])
    if path is None:
        return None
    return os.path.abspath(path)


def run(
    cli: Cli,
    argv: Sequence[str],
    deadline: float,
    limit: int = MAX_ANSWER,
    option: str = "timeout",
    tells_start: bool = False,
) -> Chunks:
    """Yield a Slurm command's output. Raises SourceError unless it succeeds by the deadline.

    `limit` is the most bytes to accept, and `option` is the config key that sets the deadline.
    With `tells_start`, the first piece is empty and comes as soon as the command has started.
    """
    program = find(cli, argv[0])
    if program is None:
        where = f"in {cli.bin_dir}" if cli.bin_dir else "on PATH"
        raise SourceError(
            f"{argv[0]} is not {where}; install Slurm's client commands, or set cli.bin_dir"
        )
    command = [program, *argv[1:]]
    variables = environment(cli)
    yield from stream(command, variables, deadline, limit, option=option, tells_start=tells_start)
