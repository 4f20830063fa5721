import codecs
import resource

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import Config, from_mapping, load
from slurm_collectors.errors import ConfigError
from slurm_collectors.sources.io import LiveIO

from ..support import isolated, run_cli

PLAIN = "cluster: café\ntimeout: 60\nsections: [nodes, jobs]\n"


def loaded(folder, content):
    path = folder / "site.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(str(path))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        "---\n" + PLAIN.rstrip() + "\n---\n",
        PLAIN.replace("60", "60s"),
        PLAIN.replace("60", '"60"'),
        PLAIN.replace("60", "1 min"),
        PLAIN.replace("[nodes, jobs]", "nodes, jobs"),
        PLAIN.replace("[nodes, jobs]", "Nodes jobs"),
        PLAIN.replace("[nodes, jobs]", "\n  - nodes\n  - jobs\ngroups:\ncli:"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    config = loaded(tmp_path, content)
    assert (config.cluster, config.timeout, config.sections) == ("café", 60, ("nodes", "jobs"))


@pytest.mark.parametrize("content", ["", "\n", "# nothing yet\n", codecs.BOM_UTF8, "---\n"])
def test_an_empty_file_gives_the_defaults(tmp_path, content):
    assert loaded(tmp_path, content) == Config(path=str(tmp_path / "site.yaml"))


def test_text_stays_text(tmp_path):
    config = loaded(tmp_path, "cluster: 1.10\ngroups: [no, 007, domain users]\nrun_on: a[1,3],b")
    assert (config.cluster, config.groups) == ("1.10", ("no", "007", "domain users"))
    assert config.run_on == ("a[1,3]", "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("timout: 5", "timout: unknown key; did you mean timeout?"),
        ("cli: {bindir: /x}", "cli.bindir: unknown key; did you mean bin_dir?"),
        ("sections: [nodes, job]", "sections: 'job' is not known; did you mean jobs?"),
        ("bin_dir: /opt/slurm/bin", "bin_dir: unknown key here; put it under `cli`"),
        ("token_file: /x", "put it under `rest` or `outputs`"),
        ("outputs: [{type: graphite}]", "type: is missing or not known; did you mean carbon?"),
        ("sections: []", "sections: name at least one"),
        ("timeout: soon", "timeout: 'soon' is not a time such as 60 or 60s"),
        ("timeout: 0", "timeout: must be at least"),
        ("timeout: .nan", "timeout: '.nan' is not a time"),
        ("timeout: 1e999", "timeout: must be at most"),
        ("max_series_per_tag: 1.5", "is not a whole number"),
        ("cluster: [a, b]", "cluster: needs one value"),
        ("cli: /opt/slurm", "cli: needs `key: value` lines"),
        ("timeout: 1\ntimeout: 2", "line 2: timeout is given twice"),
        ("cli:\n\tbin_dir: /x", "line 2: a tab is not allowed"),
        ("timeout:5", "with a space after the colon"),
        ("cli:\n\u00a0\u00a0bin_dir: /x", "line 2 has a no-break space"),
        ("cluster: \u201calpha\u201d", "cluster: has curly quotes"),
        ("prefix: my.site", "prefix: use a letter"),
        ("run_on: 'a[1-'", "run_on: not a hostlist"),
        ("ldap: {url: 'ldaps://h'}", "ldap.base: is required"),
        ("path: /x", "path: unknown key"),
        (b"# caf\xe9\n", "line 1 is not UTF-8"),
    ],
)
def test_a_wrong_config_names_the_file_the_key_and_the_fix(tmp_path, content, message):
    with pytest.raises(ConfigError) as error:
        loaded(tmp_path, content)
    assert str(error.value).startswith(f"{tmp_path}/site.yaml: ")
    assert message in str(error.value)


@pytest.mark.parametrize(
    "line",
    [
        "password: *hunter2",
        "password: [hunter2]",
        'password: "hunter2',
        "password: a: hunter2",
        "password:hunter2: x",
    ],
)
def test_no_error_quotes_a_secret(tmp_path, line):
    with pytest.raises(ConfigError) as error:
        loaded(tmp_path, f"ldap:\n  url: ldaps://h\n  base: o=x\n  {line}\n")
    assert "hunter2" not in str(error.value)


def test_a_secret_is_not_in_the_configs_repr():
    config = from_mapping({"ldap": {"url": "ldaps://h", "base": "o=x", "password": "hunter2"}})
    assert "hunter2" not in repr(config)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 15))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LAUGHS, "aliases included"),
        ("a: &a [*a]", "aliases included"),
        ("a: " + "[" * 100_000, "nested more than 20 deep"),
        ("#" * 300_000, "larger than 256 KiB"),
        ("run_on: n[1-999999999]", "at most 100,000 hosts"),
        ("run_on: n[1-9999]x[1-9999]", "at most 100,000 hosts"),
        ("run_on: n[" + "1-99999," * 9000 + "1]", "at most 100,000 hosts"),
        ("run_on: " + "n[1]" * 50_000, "at most 255 characters"),
    ],
    ids=range(8),
)
@pytest.mark.slow
def test_past_a_limit_the_refusal_is_cheap_and_clear(tmp_path, content, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    (tmp_path / "big.yaml").write_text(content)
    done = run_cli("collect", "--config", tmp_path / "big.yaml", status=2, preexec_fn=cap)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("host", "run_on", "is_chosen"),
    [
        ("admin2", "admin[1-2]", True),
        ("Admin2.example.org", "admin[1-2]", True),
        ("admin2", ["login", "admin2.example.org"], True),
        ("admin2.other.org", "admin2.example.org", False),
        ("admin3", "admin[1-2]", False),
    ],
)
def test_run_on(tmp_path, host, run_on, is_chosen):
    answers = LiveIO()
    answers.host = host
    collector = Collector(from_mapping(isolated(tmp_path, run_on=run_on)), answers)
    assert bool(collector.collect().points()) == is_chosen
    assert (tmp_path / "state").exists() == is_chosen


@pytest.mark.parametrize("key", ["since", "partition", "qos"])
def test_a_rate_whose_blank_key_makes_it_apply_to_all_is_named(tmp_path, caplog, key):
    loaded(tmp_path, "usage: {rates: [{cpu_hour: 2}, {gpu_hour: 1}]}")
    assert not caplog.messages
    loaded(tmp_path, f"usage: {{rates: [{{cpu_hour: 2}}, {{{key}: , gpu_hour: 1}}]}}")
    assert f"usage.rates[2].{key} is blank" in caplog.text
