"""Reads slurm.conf and cgroup.conf by the rules of Slurm's own parser.

    ClusterName = Alpha                     # keys have any case, and the last value wins
    Include %c-nodes.conf                   # read in place; %c is the cluster's name
    NodeName=DEFAULT CPUs=64 Gres=gpu:4     # holds for the node lines below it
    NodeName=gpu[01-08] NodeHostname=r1n[1-8] \\
        Reason="new card, see \\#4711"
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .. import hostlists

MAX_BYTES = 64 << 20
MAX_FILES = 1000
MAX_INCLUDE_DEPTH = 20

_PAIR = re.compile(r'\s*([\w.]+)\s*[-*+/]?=\s*(?:"([^"]*)"|(\S+))(?=\s|$)', re.ASCII)
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
# Few files have a backslash, so these two are compiled only when one does.
_BEFORE_COMMENT = r"(?:[^\\#]+|\\.?)*"
_ESCAPED = r"\\(.)"
# The other keys on such a line describe that one thing, and are no settings of the cluster.
_STARTS_A_RECORD = ("partitionname", "nodeset", "downnodes", "frontendname")


class ConfFile:
    """One of Slurm's configuration files, with all that it includes."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.values: dict[str, str] = {}
        """The settings, by their keys in lower case."""
        self.problem = ""
        """Why some of it could not be read. `values` then has only the rest."""
        self.has_partitions = False
        self.slurmctld_hosts: list[str] = []
        """The value of each SlurmctldHost line, since that key adds up."""
        self._node_lines: list[str] = []
        self._files_read = 0
        self._bytes_read = 0

    def node(self, name: str) -> dict[str, str] | None:
        """Return a node's settings with NodeName=DEFAULT applied, or None if it has no line."""
        defaults: dict[str, str] = {}
        for line in self._node_lines:
            if name not in line and "[" not in line and "default" not in line.lower():
                continue
            names = _first_value(line)
            if names.lower() == "default":
                defaults.update(_pairs(line))
            elif hostlists.contains(names, name):
                return {**defaults, **_pairs(line)}
        return None

    def nodes_of_host(self, hostname: str) -> list[str]:
        """Return the NodeNames of a host. A node with no NodeHostname is named as its host."""
        names: list[str] = []
        for line in self._node_lines:
            if hostname not in line and "[" not in line:
                continue
            settings = _pairs(line)
            node_names = settings.get("nodename", "")
            if "nodehostname" not in settings:
                if hostlists.contains(node_names, hostname):
                    names.append(hostname)
            elif hostlists.contains(settings["nodehostname"], hostname):
                names += _nodes_on(hostname, node_names, settings["nodehostname"])
        return names

    def read(self, path: str, depth: int = 0) -> None:
        """Add one file's lines. `depth` is the number of Includes that led to it."""
        for line in _logical_lines(self._text_of(path)):
            # A large file is nearly all node lines, so they are parsed only on demand.
            if line.startswith("NodeName="):
                self._node_lines.append(line)
            elif include := _INCLUDE.match(line):
                self._include(include[1], path, depth + 1)
            elif line.strip():
                self._add_line(line, path)

    def _text_of(self, path: str) -> str:
        self._files_read += 1
        try:
            # A line ends at "\n" alone, as it does for Slurm.
            with open(path, encoding="utf-8", errors="replace", newline="\n") as file:
                text = file.read(MAX_BYTES - self._bytes_read + 1)
        except OSError as error:
            self._note(f"cannot read {path}: {error.strerror}")
            return ""
        except ValueError:
            self._note(f"cannot read {path!r}: that is not the name of a file")
            return ""
        if self._bytes_read + len(text) > MAX_BYTES:
            self._note(f"{self.path} and what it includes have more than {MAX_BYTES >> 20} MiB")
            self._bytes_read = MAX_BYTES
            return ""
        self._bytes_read += len(text)
        return text

    def _include(self, name: str, parent: str, depth: int) -> None:
        if "%c" in name and "clustername" not in self.values:
            self._note(f"Include {name} stands before ClusterName, which %c needs")
        elif "*" in name:
            self._note(f"Include {name} has a wildcard, which Slurm does not expand")
        elif depth > MAX_INCLUDE_DEPTH:
            self._note(f"Includes are nested over {MAX_INCLUDE_DEPTH} deep; does {name} loop?")
        elif self._files_read >= MAX_FILES:
            self._note(f"{self.path} includes more than {MAX_FILES:,} files")
        else:
            name = name.replace("%c", self.values.get("clustername", "").lower())
            self._find_and_read(name, parent, depth)

    def _find_and_read(self, name: str, parent: str, depth: int) -> None:
        """Read a file that `parent` includes.

        A relative name starts at the folder of `parent` up to Slurm 22.05, and at that of the main
        file from 23.02. No file names its release, but Slurm starts only if it finds the file.
        """
        beside_main = os.path.join(os.path.dirname(self.path), name)
        beside_parent = os.path.join(os.path.dirname(parent), name)
        if not os.path.exists(beside_parent):
            self.read(beside_main, depth)
        elif not os.path.exists(beside_main) or os.path.samefile(beside_main, beside_parent):
            self.read(beside_parent, depth)
        else:
            self._note(f"Include {name} is {beside_parent} before Slurm 23.02, then {beside_main}")

    def _add_line(self, line: str, path: str) -> None:
        first_pair = _PAIR.match(line)
        if not first_pair:
            # The line itself is left out of the message, since it may hold a password.
            self._note(f"{path} has a line that is not Key=value")
            return
        key = first_pair[1].lower()
        if key == "nodename":
            self._node_lines.append(line)
        elif key == "slurmctldhost":
            self.slurmctld_hosts.append(_first_value(line))
        elif key == "partitionname" and _first_value(line).lower() != "default":
            self.has_partitions = True
        elif key not in _STARTS_A_RECORD:
            self.values.update(_pairs(line))

    def _note(self, problem: str) -> None:
        """Keep the first problem, since the later ones often follow from it."""
        if not self.problem:
            self.problem = problem


def read_slurm_conf(path: str) -> ConfFile:
    """Read a slurm.conf. What cannot be read raises nothing, and is named in `problem`."""
    conf = ConfFile(path)
    conf.read(path)
    return conf


def read_cgroup_conf(path: str) -> ConfFile:
    """Read a cgroup.conf, which has slurm.conf's syntax and lies in its folder."""
    return read_slurm_conf(path)


def _logical_lines(text: str) -> Iterator[str]:
    """Yield the lines without comments and escapes, and with continued lines joined.

    Slurm cuts a comment off first, even inside quotes. So a backslash at the end of a comment
    continues nothing, and a line that is all comment ends a continued line.
    """
    continued: list[str] = []
    for line in text.split("\n"):
        if "\\" not in line and "#" not in line and not continued:
            yield line
            continue
        line = _without_comment(line)
        trimmed = line.rstrip()
        backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
        if backslashes % 2 == 1:
            continued.append(trimmed[:-1])
            continue
        yield _without_escapes("".join(continued) + line)
        continued = []
    yield _without_escapes("".join(continued))


def _without_comment(line: str) -> str:
    if "\\#" not in line:
        return line.partition("#")[0]
    kept = re.match(_BEFORE_COMMENT, line)
    return kept[0] if kept else ""


def _without_escapes(line: str) -> str:
    if "\\" not in line:
        return line
    return re.sub(_ESCAPED, r"\1", line)


def _pairs(line: str) -> dict[str, str]:
    """Return a line's values, by their keys in lower case."""
    pairs = {}
    position = 0
    while pair := _PAIR.match(line, position):
        key, quoted, bare = pair.groups("")
        pairs[key.lower()] = quoted or bare
        position = pair.end()
    return pairs


def _first_value(line: str) -> str:
    pair = _PAIR.match(line)
    if not pair:
        return ""
    _, quoted, bare = pair.groups("")
    return quoted or bare


def _nodes_on(hostname: str, node_names: str, hostnames: str) -> list[str]:
    """Pair a line's NodeName and NodeHostname lists, and return the nodes of one host."""
    try:
        nodes = hostlists.expand(node_names)
        hosts = hostlists.expand(hostnames, keep_duplicates=True)
    except ValueError:
        return []
    # With several slurmds on one host, the last host serves for the remaining nodes.
    hosts += hosts[-1:] * (len(nodes) - len(hosts))
    return [node for node, host in zip(nodes, hosts) if host == hostname]
