"""Finds the one cause when nothing can be read from slurmctld."""

from __future__ import annotations

import contextlib
import os
import re
import time

from ..config import Config
from ..errors import SourceError
from ..findings import Finding, error
from ..model.snapshot import Snapshot
from ..sections import SECTIONS
from ..sources.commands import runner
from ..sources.daemons import CONTROLLER
from ..sources.io import lines_of
from ..sources.process import stream

# A little over Slurm's default MessageTimeout, after which a ping says DOWN.
PING_SECONDS = 12
_MAX_PING_BYTES = 1 << 20
# Slurmctld(primary) at head1 is DOWN
_PING = re.compile(r"Slurmctld\(\w+\) at (?P<host>.*) is (?P<state>UP|DOWN)")
# Slurm's words, in lower case, for a daemon that took the connection but not the request.
_REFUSALS = ("authentication error", "zero bytes were transmitted", "protocol version")
_NO_CONFIG = ("unable to process configuration file", "could not establish a configuration source")


def slurm_sections(snapshot: Snapshot) -> list[str]:
    """Return the sections that were asked of Slurm."""
    return [name for name in snapshot.health if name in SECTIONS and SECTIONS[name].datasets]


def is_unreadable(snapshot: Snapshot) -> bool:
    """Return whether slurmctld was asked for something, and gave nothing."""
    names = slurm_sections(snapshot)
    supported = [SECTIONS[name] for name in names if not snapshot.health[name].unsupported]
    needing_it = [section.name for section in supported if section.needs_slurmctld]
    if needing_it:
        return _all_failed(snapshot, needing_it)
    if any(Snapshot.daemons in section.datasets for section in supported):
        controllers = [daemon for daemon in snapshot.daemons or () if daemon.name == CONTROLLER]
        return not any(daemon.up for daemon in controllers)
    return _all_failed(snapshot, names)


def _all_failed(snapshot: Snapshot, names: list[str]) -> bool:
    return bool(names) and not any(snapshot.up(name) for name in names)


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
    """Return whether scontrol is there, but says nothing of any slurmctld within this time."""
    scontrol = runner.find(config.cli, "scontrol")
    if scontrol is None:
        return False
    return not any(_PING.match(line) for line in _ping(config, scontrol, seconds))


def cause(config: Config, snapshot: Snapshot, is_live: bool) -> Finding:
    """Return why slurmctld gave nothing, going from what a request needs first to the last."""
    if not is_live:
        return error("controller", f"the recording has nothing: {_first_error(snapshot)}")
    if config.source == "rest":
        return _cause_behind_slurmrestd(snapshot)
    scontrol = runner.find(config.cli, "scontrol")
    if config.source == "cli" and not scontrol:
        where = f"in {config.cli.bin_dir}" if config.cli.bin_dir else "on PATH"
        fix = "install Slurm's client commands, set cli.bin_dir to their folder, or use source rest"
        return error("commands", f"scontrol is not {where}, so nothing can be read", fix)
    finding = unreadable_slurm_conf(config)
    if not finding and scontrol:
        finding = _cause_in_ping(_ping(config, scontrol, PING_SECONDS), snapshot)
    if finding:
        return finding
    fix = "run that command as this user, and see slurmctld's log"
    if config.source == "pyslurm":
        fix = "check that slurmctld is up, and that pyslurm was built for this Slurm"
    return error("controller", f"nothing can be read: {_first_error(snapshot)}", fix)


def _first_error(snapshot: Snapshot) -> str:
    statuses = [snapshot.health[name] for name in slurm_sections(snapshot)]
    errors = [status.error for status in statuses if status.error and not status.unsupported]
    errors += [status.error for status in statuses if status.unsupported]
    return errors[0] if errors else "no slurmctld answers a ping"


def _cause_behind_slurmrestd(snapshot: Snapshot) -> Finding:
    """Return the source's own error, which tells a slurmrestd that is gone from a refused token."""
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
        chunks = stream(argv, runner.environment(config.cli), deadline, _MAX_PING_BYTES)
        for line in lines_of(chunks):
            lines.append(line.removeprefix("scontrol: ").removeprefix("error: "))
    return lines


def _cause_in_ping(lines: list[str], snapshot: Snapshot) -> Finding | None:
    """Return what the lines of `scontrol ping` say is wrong, or None if a slurmctld is up."""
    if not lines:
        text = f"slurmctld does not answer `scontrol ping` within {PING_SECONDS} s"
        return error("controller", text, "check that it runs and is not stuck, and the network")
    # A ping says DOWN for any failure, so the errors beside it come first.
    on_this_host = _cause_on_this_host(lines)
    if on_this_host:
        return on_this_host
    pings = [match for match in map(_PING.match, lines) if match]
    if not pings or any(ping["state"] == "UP" for ping in pings):
        return None
    return _down_or_refusing(" and ".join(ping["host"] for ping in pings), snapshot)


def _cause_on_this_host(lines: list[str]) -> Finding | None:
    # Munge encode failed: Failed to access "/run/munge/munge.socket.2": No such file or directory
    for line in lines:
        if "Munge encode failed" in line:
            fix = "start munged on this host: systemctl start munge"
            return error("munge", f"Slurm's commands cannot get a credential: {line}", fix)
    # _parse_next_key: Parsing error at unrecognized key: Foo
    # fatal: Unable to process configuration file
    text = "\n".join(lines).lower()
    if any(words in text for words in _NO_CONFIG):
        fix = "correct slurm.conf, or set cli.slurm_conf to the cluster's"
        return error("slurm.conf", f"Slurm's commands cannot load it: {lines[0]}", fix)
    return None


def _down_or_refusing(hosts: str, snapshot: Snapshot) -> Finding:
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
