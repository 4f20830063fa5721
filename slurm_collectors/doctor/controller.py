"""Finds the one cause when nothing can be read from slurmctld."""

from __future__ import annotations

import contextlib
import os
import re
import time

from ..config import Config
from ..errors import SourceError
from ..model.snapshot import Snapshot
from ..sections import SECTIONS
from ..sources.commands import commands
from ..sources.daemons import CONTROLLER
from ..sources.io import lines_of
from ..sources.process import stream
from .finding import Finding, error

# A little over Slurm's default MessageTimeout, after which a ping says DOWN.
PING_SECONDS = 12
# These have values without slurmctld: one reports that it is down, and one asks slurmdbd.
_WORK_WITHOUT_IT = ("daemons", "node_trouble")
# Slurmctld(primary) at head1 is DOWN
_PING = re.compile(r"Slurmctld\(\w+\) at (.*) is (UP|DOWN)")
# Slurm's words, in lower case, for a daemon that took the connection but not the request.
_REFUSALS = ("authentication error", "zero bytes were transmitted", "protocol version")
_NO_CONFIG = ("unable to process configuration file", "could not establish a configuration source")


def slurm_sections(snapshot: Snapshot) -> list[str]:
    """Return the sections that were asked of Slurm."""
    return [name for name in snapshot.health if name in SECTIONS and SECTIONS[name].datasets]


def is_unreadable(snapshot: Snapshot) -> bool:
    """Whether slurmctld was asked for something, and gave nothing."""
    asked = [name for name in slurm_sections(snapshot) if not snapshot.health[name].unsupported]
    needing_it = [name for name in asked if name not in _WORK_WITHOUT_IT]
    if needing_it:
        return not any(map(snapshot.up, needing_it))
    if "daemons" in asked:
        return not any(each.up for each in snapshot.daemons or () if each.name == CONTROLLER)
    everything = slurm_sections(snapshot)
    return bool(everything) and not any(map(snapshot.up, everything))


def unreadable_slurm_conf(config: Config) -> Finding | None:
    """Return the finding if the slurm.conf that Slurm's commands are told to use cannot be read."""
    path = config.cli.slurm_conf or os.environ.get("SLURM_CONF")
    if not path or config.source == "rest":
        return None
    setting = "cli.slurm_conf" if config.cli.slurm_conf else "$SLURM_CONF"
    if not os.path.exists(path):
        problem = "does not exist, or is in a folder that this user cannot enter"
    elif not os.path.isfile(path):
        problem = "is not a file"
    elif not os.access(path, os.R_OK):
        problem = "cannot be read by this user"
    else:
        return None
    fix = f"correct {setting}, or remove it so that Slurm's commands look in their usual places"
    return error("slurm.conf", f"{setting} names {path}, which {problem}", fix)


def commands_are_stuck(config: Config, seconds: float) -> bool:
    """Whether scontrol is there, but says nothing of any slurmctld within this time."""
    scontrol = commands.find(config.cli, "scontrol")
    if scontrol is None:
        return False
    return not any(map(_PING.match, _ping(config, scontrol, seconds)))


def cause(config: Config, snapshot: Snapshot, is_live: bool) -> Finding:
    """Return why slurmctld gave nothing, going from what a request needs first to the last."""
    if not is_live:
        return error("controller", f"the recording has nothing: {_first_error(snapshot)}")
    if config.source == "rest":
        return _cause_behind_slurmrestd(snapshot)
    scontrol = commands.find(config.cli, "scontrol")
    if config.source == "cli" and not scontrol:
        where = f"in {config.cli.bin_dir}" if config.cli.bin_dir else "on PATH"
        fix = "install Slurm's client commands, set cli.bin_dir to their folder, or use source rest"
        return error("commands", f"scontrol is not {where}, so nothing can be read", fix)
    found = unreadable_slurm_conf(config)
    if not found and scontrol:
        found = _cause_in_ping(_ping(config, scontrol, PING_SECONDS), snapshot)
    if found:
        return found
    fix = "run that command as this user, and see slurmctld's log"
    if config.source == "pyslurm":
        fix = "check that slurmctld is up, and that pyslurm was built for this Slurm"
    return error("controller", f"nothing can be read: {_first_error(snapshot)}", fix)


def _first_error(snapshot: Snapshot) -> str:
    statuses = [snapshot.health[name] for name in slurm_sections(snapshot)]
    errors = [each.error for each in statuses if each.error and not each.unsupported]
    errors += [each.error for each in statuses if each.unsupported]
    return errors[0] if errors else "no slurmctld answers a ping"


def _cause_behind_slurmrestd(snapshot: Snapshot) -> Finding:
    """The source's own message tells a slurmrestd that is gone from a token that it refuses."""
    text = f"nothing can be read: {_first_error(snapshot)}"
    if snapshot.daemons:
        fix = "slurmrestd itself answers; check that slurmctld runs, and that it accepts the token"
        return error("controller", text, fix)
    fix = "check that slurmrestd and slurmctld run, and the rest block of the config"
    return error("slurmrestd", text, fix)


def _ping(config: Config, scontrol: str, seconds: float) -> list[str]:
    """Return all that `scontrol ping` prints, with its errors, however it ends."""
    argv = ["/bin/sh", "-c", 'exec "$0" ping 2>&1', scontrol]
    deadline = time.monotonic() + seconds
    lines = []
    with contextlib.suppress(SourceError):
        for line in lines_of(stream(argv, commands.environment(config.cli), deadline, 1 << 20)):
            lines.append(line.removeprefix("scontrol: ").removeprefix("error: "))
    return lines


def _cause_in_ping(lines: list[str], snapshot: Snapshot) -> Finding | None:
    """A ping says DOWN for any failure, so the errors beside it come first."""
    # Munge encode failed: Failed to access "/run/munge/munge.socket.2": No such file or directory
    for line in lines:
        if "Munge encode failed" in line:
            fix = "start munged on this host: systemctl start munge"
            return error("munge", f"Slurm's commands cannot get a credential: {line}", fix)
    # _parse_next_key: Parsing error at unrecognized key: Foo
    # fatal: Unable to process configuration file
    if any(words in line.lower() for line in lines for words in _NO_CONFIG):
        fix = "correct slurm.conf, or set cli.slurm_conf to the cluster's"
        return error("slurm.conf", f"Slurm's commands cannot load it: {lines[0]}", fix)
    pings = [match for match in map(_PING.match, lines) if match]
    if not lines:
        text = f"slurmctld does not answer `scontrol ping` within {PING_SECONDS} s"
        return error("controller", text, "check that it runs and is not stuck, and the network")
    if not pings or any(ping[2] == "UP" for ping in pings):
        return None
    hosts = " and ".join(ping[1] for ping in pings)
    # squeue exited with 1 (slurm_load_jobs error: Protocol authentication error)
    for name in slurm_sections(snapshot):
        failure = snapshot.health[name].error
        if any(words in failure.lower() for words in _REFUSALS):
            fix = (
                "give both hosts the same munge key and the same time, and check that munged runs"
                " there and that Slurm's releases fit; slurmctld's log says which it is"
            )
            return error("controller", f"slurmctld on {hosts} refuses this host: {failure}", fix)
    fix = (
        "start it with `systemctl start slurmctld` there; if it runs, check its log and the network"
    )
    return error("controller", f"slurmctld on {hosts} is down, says `scontrol ping`", fix)
