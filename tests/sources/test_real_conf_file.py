"""The reader of slurm.conf and cgroup.conf against real daemons, on generated files."""

import random
import re

import pytest

from slurm_collectors.sources.conf_file import read_cgroup_conf, read_slurm_conf

from ..lab.cluster import Cluster, node
from ..lab.roots import ALL_RELEASES

pytestmark = pytest.mark.lab

SEEDS = range(3)
# Each of these values comes back from `scontrol show config` as it was written.
SETTINGS = {
    "PriorityType": ("priority/basic", "priority/multifactor"),
    "PrivateData": ("jobs", "usage", "jobs,usage"),
    "SelectTypeParameters": ("CR_CORE", "CR_CORE_MEMORY", "CR_CPU_MEMORY"),
    "MailDomain": ("plain.example", "two words", "a#b", "back\\slash", "x PrivateData=nodes"),
    "MaxArraySize": ("100", "2000", "30000"),
}
CGROUP_SETTINGS = {"ConstrainCores": ("yes", "no"), "ConstrainRAMSpace": ("yes", "no")}
NODE_SETTINGS = {
    "CPUs": ("2", "4", "8"),
    "RealMemory": ("1000", "2000", "3000"),
    "Gres": ("gpu:1", "gpu:2", "gpu:a100:4"),
}
# How `scontrol show node` names each, and what it prints for a node that does not have it.
SHOWN_AS = {"CPUs": ("CPUTot", "1"), "RealMemory": ("RealMemory", "1"), "Gres": ("Gres", "(null)")}


class Writer:
    """Writes settings in all the ways that Slurm allows, spread over nested Includes."""

    def __init__(self, folder, release, seed):
        self.folder = folder
        self.release = release
        self.chance = random.Random(f"{release} {seed}")
        self.file_count = 0

    def pair(self, key, value):
        choose = self.chance.choice
        value = value.replace("\\", "\\\\").replace("#", "\\#")
        if " " in value or self.chance.random() < 0.3:
            value = f'"{value}"'
        key = choose((key, key.lower(), key.upper()))
        equals = choose(("=", "=", " = ", "=\\\n", "= \\ # the value follows\n\t"))
        return key + equals + value

    def line(self, *pairs):
        choose = self.chance.choice
        text = choose((" ", " \\\n  ", "\t")).join(self.pair(*pair) for pair in pairs)
        comment = choose(("", "", " # PrivateData=events", "#ends with \\", " "))
        return choose(("", "", "  ")) + text + comment + choose(("\n", "\n", "\r\n", "\n\n"))

    def settings(self, choices):
        """Gives each key three times, so that only the last may count."""
        keys = list(choices) * 3
        self.chance.shuffle(keys)
        return [self.line((key, self.chance.choice(choices[key]))) for key in keys]

    def nodes(self):
        lines = []
        for number in range(12):
            if self.chance.random() < 0.4:
                lines.append(self.line(("NodeName", "DEFAULT"), *self.some_node_settings()))
            names, hosts = self.chance.choice(
                (
                    (f"s{number}", f"host{number}"),
                    (f"g{number}-[08-11]", f"rack{number}-[1-2]n[1-2]"),
                    (f"x{number},y{number}n[1,3]", f"blade{number}-[7-9]"),
                )
            )
            pairs = [("NodeName", names), ("NodeAddr", "127.0.0.1"), *self.some_node_settings()]
            if self.chance.random() < 0.5:
                pairs.append(("NodeHostname", hosts))
            lines.append(self.line(*pairs))
        return lines

    def some_node_settings(self):
        keys = self.chance.sample(list(NODE_SETTINGS), self.chance.randint(1, 2))
        return [(key, self.chance.choice(NODE_SETTINGS[key])) for key in keys]

    def spread(self, lines, is_included=False):
        """Returns the lines as text, with a run of them moved to an included file."""
        if len(lines) < 3:
            return "".join(lines)
        first, last = sorted(self.chance.sample(range(1, len(lines)), 2))
        self.file_count += 1
        name = f"parts/{self.file_count}.conf"
        (self.folder / "parts").mkdir(exist_ok=True)
        (self.folder / name).write_text(self.spread(lines[first:last], is_included=True))
        relative = name
        if is_included and self.release < "23.02":
            relative = name.removeprefix("parts/")
        path = self.chance.choice((relative, self.folder / name))
        include = f"{self.chance.choice(('Include', 'include', 'INCLUDE'))}  {path} # more\n"
        before = self.spread(lines[:first], is_included)
        after = self.spread(lines[last:], is_included)
        return before + include + after


class GeneratedCluster(Cluster):
    """A controller alone. It shows cgroup.conf only if a cgroup plugin is named."""

    def __init__(self, release, seed):
        settings = {
            "AccountingStorageType": None,
            "AccountingStorageTRES": None,
            "TaskPlugin": "task/cgroup",
        }
        super().__init__(ALL_RELEASES[release], None, [node("first")], settings=settings)
        self.release = release
        self.seed = seed

    def _start(self):
        self._start_munged()
        self._launch("slurmctld", ["slurmctld", "-D", "-i"], self._answers)

    def _write_files(self):
        super()._write_files()
        writer = Writer(self.folder, self.release, self.seed)
        (self.folder / "lab-nodes.conf").write_text(writer.spread(writer.nodes()))
        with self.conf.open("a") as file:
            file.write(writer.spread(writer.settings(SETTINGS)))
            file.write("Include %c-nodes.conf\nPartitionName=work Nodes=ALL PreemptMode=OFF\n")
        with (self.folder / "cgroup.conf").open("w") as file:
            file.write(writer.spread(writer.settings(CGROUP_SETTINGS)))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reader_agrees_with_scontrol(any_release, seed):
    with GeneratedCluster(any_release, seed) as cluster:
        shown = dict(re.findall(r"(?m)^(\w+) += (.*)$", cluster.run("scontrol show config")))
        rows = cluster.run("scontrol -o show node").splitlines()
        conf = read_slurm_conf(str(cluster.conf))
        cgroup = read_cgroup_conf(str(cluster.folder / "cgroup.conf"))

    assert conf.problem == cgroup.problem == ""
    for key in SETTINGS:
        assert conf.values[key.lower()] == shown[key], key
    for key in CGROUP_SETTINGS:
        assert cgroup.values[key.lower()] == shown[key], key

    nodes = [dict(re.findall(r"(\w+)=(\S+)", row)) for row in rows]
    assert len(nodes) > 12
    for theirs in nodes:
        ours = conf.node(theirs["NodeName"])
        for key, (shown_key, unset) in SHOWN_AS.items():
            assert ours.get(key.lower(), unset) == theirs[shown_key], theirs["NodeName"]
        assert conf.nodes_of_host(theirs["NodeHostName"]) == [theirs["NodeName"]]
