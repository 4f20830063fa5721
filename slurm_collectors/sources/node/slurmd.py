"""What a running slurmd tells of itself: its command line, and the names of its step sockets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from .cgroups import processes
from .host import Host
from .owners import real_uid
from .trees import MOUNT

_SERVICE_CGROUPS = (
    f"{MOUNT}/system.slice/slurmd.service",
    f"{MOUNT}/systemd/system.slice/slurmd.service",
)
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
_ONLY_PRINTS = {"C", "G", "V", "h", "version"}
# A setuid program that a user starts under the name slurmd can have root's uid, but stays here.
_USERS_CGROUP = r"/user-[1-9][0-9]*\.slice|/step_"
# node7_1234.4294967291, and a third number for a heterogeneous step.
_STEP_SOCKET = r"(.+)_[0-9]+\.[0-9]+(?:\.[0-9]+)?"


class SlurmdProcess(Struct):
    """A text is empty where the command line does not have that option."""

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
            for process in _slurmds_among(host, processes(host, cgroup, depth=1)):
                return [process]
    if not may_scan:
        return []
    pids = [int(name) for name in host.entries("/proc") if name.isascii() and name.isdigit()]
    return list(_slurmds_among(host, sorted(pids)))


def _slurmds_among(host: Host, pids: Iterable[int]) -> Iterator[SlurmdProcess]:
    for pid in pids:
        # Reading a command line can block on a process that hangs; reading its name cannot.
        name = host.text(f"/proc/{pid}/comm") or ""
        if name.strip() != "slurmd" or real_uid(host, pid) != 0:
            continue
        cgroup_lines = host.text(f"/proc/{pid}/cgroup") or ""
        command_line = host.text(f"/proc/{pid}/cmdline")
        if not command_line or re.search(_USERS_CGROUP, cgroup_lines):
            continue
        options = parse_options(command_line.split("\0")[1:])
        if _ONLY_PRINTS & options.keys():
            continue
        yield SlurmdProcess(
            pid=pid,
            cgroups=[line.split(":", 2)[-1] for line in cgroup_lines.splitlines()],
            node_name=options.get("N", ""),
            slurm_conf=options.get("f") or _slurm_conf_variable(host, pid),
            has_conf_server="conf-server" in options,
            is_dynamic="Z" in options,
            is_future="F" in options,
            node_settings=_node_settings(options.get("conf", "")),
        )


def _slurm_conf_variable(host: Host, pid: int) -> str:
    return host.text(f"/proc/{pid}/environ", only=r"(?:\A|\x00)SLURM_CONF=([^\x00]*)") or ""


def _node_settings(text: str) -> dict[str, str]:
    """Read `RealMemory=8000 Gres=gpu:2`."""
    settings = {}
    for word in text.split():
        key, _, value = word.partition("=")
        settings[key.lower()] = value.strip('"')
    return settings


def parse_options(arguments: list[str]) -> dict[str, str]:
    """Read slurmd's options as its getopt_long does, and skip none that a later release adds.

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
    """Return the long option of which this is the unambiguous beginning, or else the same."""
    matches = [option for option in _LONG_WITH_VALUE if option.startswith(name)]
    return matches[0] if len(matches) == 1 else name


def _short_options(letters: str, later_words: Iterator[str]) -> dict[str, str]:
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


def nodes_with_steps(host: Host, spool: str) -> set[str]:
    """Return the NodeNames on the step sockets in SlurmdSpoolDir."""
    if not host.is_trusted(spool):
        return set()
    matches = (re.fullmatch(_STEP_SOCKET, name) for name in host.entries(spool))
    return {match[1] for match in matches if match}


def container_of(tree_name: str, version: int) -> str:
    """Return the cgroup that a tree's slurmd takes for the root, which is empty on a bare host."""
    parent = os.path.dirname(tree_name)
    if version == 2:
        # The scope lies in a slice, which is system.slice unless CgroupSlice says otherwise.
        parent = os.path.dirname(parent)
    return parent.rstrip("/")
