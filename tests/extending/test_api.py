import importlib
import re
import subprocess
import sys
import time
from operator import attrgetter

import pytest

import slurm_collectors
from slurm_collectors import Config, ConfigError, Point, Snapshot
from slurm_collectors.config.keys import Cli
from slurm_collectors.config.rest import Rest
from slurm_collectors.model.nodes import Gres
from slurm_collectors.sections import SECTIONS, function_of
from slurm_collectors.state.cache import StateCache

from ..staging import fake_commands
from ..support import PROJECT, isolated

PAGE = (PROJECT / "docs/reference/api.md").read_text()


def table(heading):
    """Each row's first cell, and the names in its second."""
    rows = PAGE.partition(f"\n| {heading}")[2].partition("\n\n")[0].splitlines()[2:]
    cells = [row.split("|")[1:3] for row in rows]
    return {first.strip(): re.findall(r"`(\w+)`", second) for first, second in cells}


def test_the_page_lists_exactly_the_public_names():
    listed = [re.match(r"`(\w+)", cell)[1] for cell in table("in `slurm_collectors`")]
    assert sorted(listed) == sorted(slurm_collectors.__all__)
    assert all(callable(getattr(slurm_collectors, name)) for name in listed)


def test_the_older_imports_work():
    modules = table("module")
    assert len(modules) == 7
    for module, names in modules.items():
        assert set(names) <= set(dir(importlib.import_module(module.strip("`"))))


def test_a_snapshot_has_typed_records_with_the_listed_attributes(tmp_path):
    keys = isolated(tmp_path, **fake_commands(tmp_path))
    (tmp_path / "state").mkdir()
    snapshot = slurm_collectors.snapshot(keys)
    assert isinstance(snapshot, Snapshot)
    assert sum(node.cpus for node in snapshot.nodes) == 512
    assert sum(group.count for group in snapshot.jobs if group.state == "pending") == 57
    samples = {
        "`health[section]`": snapshot.health["jobs"],
        "a node's `gpus`": next(node.gpus[0] for node in snapshot.nodes if node.gpus),
        "a node's `other_gres`": Gres("scratch", 2, 1),
        "a job group's `each`": snapshot.jobs[0].each,
        **{f"`{n}`": getattr(snapshot, n)[0] for n in ("nodes", "partitions", "jobs", "shares")},
    }
    listed = {cell: names for cell, names in table("of a `Snapshot`").items() if names}
    assert listed.keys() == samples.keys()
    for cell, names in listed.items():
        assert len(attrgetter(*names)(samples[cell])) == len(names)
    assert not list((tmp_path / "state").iterdir())
    assert all(isinstance(point, Point) for point in slurm_collectors.collect(keys))


def test_a_failed_section_is_none_and_not_empty(tmp_path):
    keys = isolated(tmp_path, **fake_commands(tmp_path, squeue="echo down >&2; exit 1"))
    snapshot = slurm_collectors.snapshot(keys, sections=["jobs", "licenses"])
    assert (snapshot.jobs, snapshot.nodes, len(snapshot.licenses)) == (None, None, 2)
    assert "down" in snapshot.health["jobs"].error


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Config(source="slurmrestd"), "source"),
        (lambda: Config(sections=("ldpa",)), "ldap"),
        (lambda: Config(schemas=("nativ",)), "native"),
        (lambda: Config(timeout=-1), "timeout"),
        (lambda: Config(max_series_per_tag="many"), "max_series_per_tag"),
        (lambda: Config(cli=Cli(bin_dir=["a", "b"])), "bin_dir"),
        (lambda: Config(rest=Rest(url="ftp://x")), "url"),
        (lambda: slurm_collectors.snapshot(sections=["ndoes"]), "nodes"),
        (lambda: slurm_collectors.usage_report(by="acount"), "account"),
        (lambda: slurm_collectors.usage_report(month="2026-13"), "YYYY-MM"),
    ],
)
def test_what_is_built_in_code_is_checked_like_a_file(build, cause):
    with pytest.raises(ConfigError, match=cause):
        build()


def test_every_module_in_the_table_of_sections_has_what_the_table_says():
    for each in SECTIONS.values():
        hooks = [each.reader, each.alerts, each.problems, each.overview, each.tables, each.checks]
        for hook in filter(None, [*hooks, *each.answers.values()]):
            assert callable(function_of(hook))
        for module in each.metrics:
            assert hasattr(importlib.import_module(f"slurm_collectors.{module}"), "metric")
        assert set(each.config_keys) <= set(Config.__struct_fields__)
        assert all(getattr(Snapshot, name) == name for name in each.datasets + each.also_reads)


def test_a_reader_that_outlives_the_deadline_cannot_write_to_the_cache():
    cache = StateCache()
    cache.until(time.monotonic() + 600).put("in time", 1)
    cache.until(time.monotonic() - 1).put("late", 1)
    assert (cache.get("in time", int), cache.get("late", int)) == (1, None)


MISTAKES = """
from slurm_collectors import Snapshot, snapshto
from slurm_collectors.model.controller import License, Reservation
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.plugin import View
from slurm_collectors.sources.readers import bind
def licenses(status: SectionStatus) -> list[License]: return []
def reservations(status: SectionStatus) -> list[Reservation]: return []
def use(view: View) -> None:
    bind(Snapshot.licenses, licenses)
    bind(Snapshot.licenses, reservations)
    view.jobs_by("qos")
    view.jobs_by("qqos")
"""


@pytest.mark.slow
def test_mypy_refuses_wrong_wiring(tmp_path):
    argv = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, "-c", MISTAKES]
    report = subprocess.run(argv, cwd=PROJECT, capture_output=True, text=True).stdout
    numbers = {int(n) for n in re.findall(r"^<string>:(\d+): error", report, re.MULTILINE)}
    refused = [MISTAKES.splitlines()[n - 1].split()[-1] for n in sorted(numbers)]
    assert refused == ["snapshto", "reservations)", 'view.jobs_by("qqos")']
