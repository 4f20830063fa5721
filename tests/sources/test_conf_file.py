"""The reader of slurm.conf and cgroup.conf, on files whose meaning slurm.conf(5) gives."""

import random

import hostlist
import pytest

from slurm_collectors import hostlists
from slurm_collectors.config import from_mapping
from slurm_collectors.sources import conf_file
from slurm_collectors.sources.conf_file import read_slurm_conf
from slurm_collectors.sources.slurm_conf import controller_count, local_settings

PARTITION = "PartitionName=work Nodes=ALL\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **more_files):
        for name, content in {"slurm": text, **more_files}.items():
            (tmp_path / f"{name}.conf").write_bytes(content.encode(errors="surrogateescape"))
        return read_slurm_conf(str(tmp_path / "slurm.conf"))

    return write_and_read


@pytest.fixture
def config(tmp_path):
    return from_mapping({"cli": {"slurm_conf": str(tmp_path / "slurm.conf")}})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("MailProg=a", "a"),
        ("  mailPROG \t=  a  \n", "a"),
        ("MailProg=a\r\n\r\n", "a"),
        ("MailProg=b\nMailProg=a", "a"),
        ("MailProg=a\n#MailProg=b", "a"),
        ("MailProg=a# MailProg=b", "a"),
        ("MailProg=a # caf\udce9", "a"),
        ("MailProg=a # a lone \r MailProg=b", "a"),
        ('MailProg="a b"', "a b"),
        ('MailProg=""', ""),
        (r"MailProg=a\#b", "a#b"),
        (r"MailProg=a\\#b", "a\\"),
        ("MailProg=a\\\nb", "ab"),
        ("MailProg=a\\ \t\r\nb", "ab"),
        ("MailProg=a\\ # comment\nb", "ab"),
        ("MailProg=a\\", "a"),
        ("# a comment ends with \\\nMailProg=a", "a"),
        ("MailProg=b\\\\\nMailProg=a", "a"),
        ("MailProg=b \\\n# a comment ends the continued line\nMailProg=a", "a"),
        ('MailProg=a\nNodeName=n1 Reason="MailProg=b"', "a"),
        ('MailProg=a\nMailDomain="x MailProg=b"', "a"),
    ],
)
def test_a_value(read, text, value):
    conf = read(text)
    assert conf.values["mailprog"] == value
    assert not conf.problem


def test_a_partitions_keys_are_not_the_clusters(read):
    conf = read("PreemptMode=OFF\n partitionname = low Nodes=ALL \\\n  PreemptMode=CANCEL")
    assert conf.values == {"preemptmode": "OFF"}
    assert conf.has_partitions
    assert not read("PartitionName=DEFAULT MaxTime=1").has_partitions


def test_an_include_is_read_in_place(read):
    conf = read("A=main\nB=main\nInclude more.conf\nB=main\nC=main", more="A=more\nB=more\nC=more")
    assert conf.values == {"a": "more", "b": "main", "c": "main"}


@pytest.mark.parametrize(
    ("places", "value"), [(["alpha"], "1"), (["sub/alpha"], "1"), (["alpha", "sub/alpha"], None)]
)
def test_a_nested_include_is_where_any_release_finds_it(read, tmp_path, places, value):
    (tmp_path / "sub").mkdir()
    files = {"sub/first": "include %c.conf", **dict.fromkeys(places, "A=1")}
    conf = read("ClusterName=Alpha\nINCLUDE sub/first.conf # x", **files)
    assert conf.values.get("a") == value
    assert ("23.02" in conf.problem) == (value is None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Include missing.conf", "missing.conf: No such file"),
        ("Include .", "Is a directory"),
        ("Include a\0b", "not the name of a file"),
        ("Include *.conf", "wildcard"),
        ("Include %c.conf", "before ClusterName"),
        ("Include slurm.conf\nInclude slurm.conf", "loop"),
        ("StoragePass hunter2", "not Key=value"),
    ],
)
def test_what_slurm_would_refuse_is_a_problem_and_no_setting_is_believed(read, config, line, cause):
    conf = read(f"PriorityType=priority/basic\n{line}\nClusterName=Alpha\n{PARTITION}")
    assert cause in conf.problem
    assert "hunter2" not in conf.problem
    assert local_settings(config).fairshare is None
    assert local_settings(config).cluster == "alpha"


def test_the_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(conf_file, "MAX_BYTES", 1 << 20)
    conf = read("Include half.conf\nInclude half.conf", half="#" * (1 << 19))
    assert "more than 1 MiB" in conf.problem


def test_defaults_add_up_and_hold_for_the_lines_below_them(read):
    conf = read(
        "NodeName=early CPUs=1\nNodeName=DEFAULT CPUs=2 Gres=gpu:2\nInclude more.conf\n"
        "NodeName=late[08-10] Gres=gpu:1\nNodeName=DEFAULT CPUs=8",
        more="nodename=middle\nNodeName = default CPUs=4",
    )
    assert conf.node("early") == {"nodename": "early", "cpus": "1"}
    assert conf.node("middle") == {"nodename": "middle", "cpus": "2", "gres": "gpu:2"}
    assert conf.node("late09") == {"nodename": "late[08-10]", "cpus": "4", "gres": "gpu:1"}
    assert [conf.node(name) for name in ("late9", "late11", "ear", "DEFAULT")] == [None] * 4


def test_a_hosts_nodes(read):
    conf = read(
        "NodeName=plain[1-3]\nNodeName=gpu[1-4] NodeHostname=r[1-2]n[1-2]\n"
        "NodeName=a,b,c NodeHostname=big,big,small\nNodeName=v[1-2] NodeHostName=one"
    )
    expected = {
        "plain2": ["plain2"],
        "r2n1": ["gpu3"],
        "big": ["a", "b"],
        "small": ["c"],
        "one": ["v1", "v2"],
        "gpu1": [],
    }
    assert {host: conf.nodes_of_host(host) for host in expected} == expected


def test_only_the_line_of_the_wanted_node_is_parsed_in_a_large_file(read, monkeypatch):
    lines = [f"NodeName=n{n:05} NodeHostname=h{n:05} RealMemory={n}\n" for n in range(10_000)]
    parsed = []
    parse = conf_file._pairs
    monkeypatch.setattr(conf_file, "_pairs", lambda line: parsed.append(line) or parse(line))
    conf = read("".join(lines))
    assert conf.nodes_of_host("h09999") == ["n09999"]
    assert conf.node("n09999")["realmemory"] == "9999"
    assert len(parsed) == 2


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("SlurmctldHost=a\n#SlurmctldHost=b\nslurmctldhost=c(10.0.0.3)", 2),
        ("ControlMachine=a\nControlMachine=b", 1),
        ("ControlMachine=a\nBackupController=b", 2),
        ("ControlMachine=a\nBackupController=b\nSlurmctldHost=c", 1),
    ],
)
def test_the_number_of_controllers(read, config, text, count):
    read(f"{text}\n{PARTITION}")
    assert controller_count(config) == count


def test_contains_agrees_with_expanding_the_hostlist():
    chance = random.Random(1)

    def random_range():
        first = chance.randrange(12)
        width = chance.choice((1, 2, 3))
        return f"{first:0{width}}-{first + chance.randrange(4):0{width}}"

    def random_entry():
        entry = chance.choice(("n", "n1", "r-"))
        for _ in range(chance.randrange(3)):
            ranges = ",".join(random_range() for _ in range(chance.randint(1, 2)))
            entry += f"[{ranges}]{chance.choice(('', 'x', '0'))}"
        return entry

    texts = [f"{random_entry()},{random_entry()}" for _ in range(40)]
    expanded = {text: set(hostlist.expand_hostlist(text)) for text in texts}
    names = set().union(*expanded.values())
    assert len(names) > 300
    for text in texts:
        assert {name for name in names if hostlists.contains(text, name)} == expanded[text]
