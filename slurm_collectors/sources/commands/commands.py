"""Finds Slurm's commands, and runs them in a clean environment."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from ...config.keys import Cli
from ...errors import SourceError
from ..io import Chunks
from ..process import MAX_ANSWER, stream

# Everything else is dropped: SQUEUE_USERS, SACCT_FORMAT, SLURM_CLUSTERS and their kin change what
# a command answers.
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
_FIXED = {"LC_ALL": "C", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
# With no TZ, glibc checks /etc/localtime again for each time that squeue prints.
_DEFAULTS = {"PATH": "/usr/local/bin:/usr/bin:/bin", "TZ": ":/etc/localtime"}


def environment(cli: Cli) -> dict[str, str]:
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    conf = {"SLURM_CONF": cli.slurm_conf} if cli.slurm_conf else {}
    return {**_DEFAULTS, **kept, **conf, **_FIXED}


def find(cli: Cli, name: str) -> str | None:
    found = shutil.which(name, path=cli.bin_dir or environment(cli)["PATH"])
    return found and os.path.abspath(found)


def run(
    cli: Cli, argv: Sequence[str], deadline: float, limit: int = MAX_ANSWER, option: str = "timeout"
) -> Chunks:
    program = find(cli, argv[0])
    if program is None:
        where = f"in {cli.bin_dir}" if cli.bin_dir else "on PATH"
        raise SourceError(
            f"{argv[0]} is not {where}; install Slurm's client commands, or set cli.bin_dir"
        )
    yield from stream([program, *argv[1:]], environment(cli), deadline, limit, option=option)
