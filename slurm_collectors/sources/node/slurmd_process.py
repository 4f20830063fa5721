"""What a running slurmd tells of itself: its command line, and the names of its step sockets."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from .cgroups import processes
from .host import Host
from .owners import real_uid
from .trees import MOUNT

_SERVICE_CGROUPS = (
    f"{MOUNT}/system.slice/slurmd.service",
    f"{MOUNT}/systemd/system.slice/slurmd.service",
)
# slurmd's options that take a value.
_SHORT_WITH_VALUE = "dfLnN"
_LONG_WITH_VALUE = (
    "authinfo",
    "ca-cert-file",
    "conf",
    "conf-server",
    "extra",
    "instance-id",
    "instance-type",
    "parameters",
)
# With one of these options, slurmd prints something and exits.
_ONLY_PRINTS = {"C", "G", "V", "h", "version"}
# A setuid program that a user starts under the name slurmd can have root's uid, but stays in a
# cgroup such as /user.slice/user-1000.slice/session-4.scope or .../job_7/step_0/user/task_0.
_USERS_CGROUP = r"/user-[1-9][0-9]*\.slice|/step_"
# node7_1234.4294967291, and a third number for a heterogeneous step.
_STEP_SOCKET = r"(?P<node>.+)_[0-9]+\.[0-9]+(?:\.[0-9]+)?"


class SlurmdProcess(Struct):
    """A running slurmd. A text is empty where its command line does not have that option."""

    pid: int
    cgroups: list[str]
    """Its cgroup in each hierarchy."""
    node_name: str
    """-N"""
    slurm_conf: str
    """-f, or else its $SLURM_CONF, which only root can read."""
    has_conf_server: bool
    """--conf-server, which comes before any file."""
    is_dynamic: bool
    """-Z. The node has no line in slurm.conf, and without -N it is named as its host."""
    is_future: bool
    """-F. The controller chooses its name."""
    node_settings: dict[str, str]
    """--conf, which stands for a dynamic node's line. Its keys are in lower case."""


def find_slurmds(host: Host, is_one_expected: bool, may_scan: bool) -> list[SlurmdProcess]:
    """Return root's slurmds. systemd's unit is tried first, since a scan of /proc costs more."""
    if is_one_expected:
        for cgroup in _SERVICE_CGROUPS:
            for pid in processes(host, cgroup, depth=1):
                if slurmd := _read_slurmd(host, pid):
                    return [slurmd]
    if not may_scan:
        return []
    pids = [int(name) for name in host.entries("/proc") if name.isascii() and name.isdigit()]
    slurmds = []
    for pid in sorted(pids):
        if slurmd := _read_slurmd(host, pid):
            slurmds.append(slurmd)
    return slurmds


def _read_slurmd(host: Host, pid: int) -> SlurmdProcess | None:
    """Return what a process says of itself, or None unless it is a slurmd that root started."""
    # Reading a command line can block on a process that hangs; reading its name cannot.
    name = host.text(f"/proc/{pid}/comm") or ""
    if name.strip() != "slurmd" or real_uid(host, pid) != 0:
        return None
    cgroups = host.cgroups_of(pid)
    if any(re.search(_USERS_CGROUP, cgroup) for cgroup in cgroups):
        return None
    command_line = host.text(f"/proc/{pid}/cmdline")
    if not command_line:
        return None
    _program, *arguments = command_line.split("\0")
    options = parse_options(arguments)
    if not _ONLY_PRINTS.isdisjoint(options):
        return None
    return SlurmdProcess(
        pid=pid,
        cgroups=cgroups,
        node_name=options.get("N", ""),
        slurm_conf=options.get("f") or _slurm_conf_variable(host, pid),
        has_conf_server="conf-server" in options,
        is_dynamic="Z" in options,
        is_future="F" in options,
        node_settings=_node_settings(options.get("conf", "")),
    )


def _slurm_conf_variable(host: Host, pid: int) -> str:
    # LANG=C\0SLURM_CONF=/opt/slurm/etc/slurm.conf\0
    return host.text(f"/proc/{pid}/environ", only=r"(?:\A|\x00)SLURM_CONF=([^\x00]*)") or ""


def _node_settings(text: str) -> dict[str, str]:
    """Return the values of `RealMemory=8000 Gres=gpu:2`, by their keys in lower case."""
    settings = {}
    for word in text.split():
        key, _, value = word.partition("=")
        settings[key.lower()] = value.strip('"')
    return settings


def parse_options(arguments: list[str]) -> dict[str, str]:
    """Return slurmd's options as its getopt_long reads them. An unknown one is taken for a flag.

    -DZ -Nnode7 --conf "RealMemory=8000 Gres=gpu:2" --conf-server=ctl:6817
    """
    options = {}
    words = iter(arguments)
    for word in words:
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = _whole_name(name)
            if name in _LONG_WITH_VALUE and not equals:
                value = next(words, "")
            options[name] = value
        elif word.startswith("-"):
            options.update(_short_options(word[1:], words))
    return options


def _whole_name(name: str) -> str:
    """Return the long option of which `name` is the unambiguous beginning, or else `name`."""
    matches = [option for option in _LONG_WITH_VALUE if option.startswith(name)]
    return matches[0] if len(matches) == 1 else name


def _short_options(letters: str, later_words: Iterator[str]) -> dict[str, str]:
    """Return the options in one word such as `DZNnode7`. The last may take the next word."""
    options = {}
    for place, letter in enumerate(letters):
        rest = letters[place + 1 :]
        if letter in _SHORT_WITH_VALUE:
            options[letter] = rest or next(later_words, "")
            break
        if letter == "F":
            # Its value is optional, and so is never the next word.
            options[letter] = rest
            break
        options[letter] = ""
    return options


def nodes_with_steps(host: Host, spool_dir: str) -> set[str]:
    """Return the NodeNames on the step sockets in SlurmdSpoolDir."""
    if not host.is_trusted(spool_dir):
        return set()
    nodes = set()
    for name in host.entries(spool_dir):
        if socket := re.fullmatch(_STEP_SOCKET, name):
            nodes.add(socket["node"])
    return nodes
