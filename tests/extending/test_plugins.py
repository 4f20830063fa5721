import json
import os

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError
from slurm_collectors.sources.io import ReplayIO

from ..staging import fake_commands
from ..support import RECORDINGS, column, fields, replay, run_cli, select, write_config
from .plugins import BROKEN, GOOD, HANGING, HEAD, metric_that, saved, section_that


def ups(points):
    return column(points, "slurm_collector", "section", "up")


def others(points, *names):
    return [(p.measurement, p.tags, p.fields) for p in points if p.measurement not in names]


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_costs_only_its_own_values(tmp_path, caplog, name):
    points = replay("26.05", plugins=saved(tmp_path, **{name: BROKEN[name]}, good=GOOD))
    plain = replay("26.05")
    assert ups(points) == {**ups(plain), name: 0, "good": 1}
    assert fields(points, "slurm_good") == {"n": 7}
    assert others(points, "slurm_collector", "slurm_good") == others(plain, "slurm_collector")
    assert f"{name}.py" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.slow
def test_plugins_that_hang_are_abandoned_and_not_started_again(tmp_path):
    config = from_mapping({"timeout": 1, "plugins": saved(tmp_path, **HANGING, good=GOOD)})
    collector = Collector(config, ReplayIO(RECORDINGS / "26.05"))
    first, second = collector.collect(), collector.collect()
    for each in (first, second):
        assert each.failures.keys() == HANGING.keys()
        assert fields(each.points(), "slurm_good") == {"n": 7}
        assert fields(each.points(), "slurm_cluster")["cpus_configured"] == 512
    assert "still hangs" in second.failures["metric_hangs"]
    assert "still hangs" in second.failures["reader_hangs"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pass", "declares no metric"),
        (metric_that("yield 'a', {'n': 1}"), "needs a tuple"),
        (metric_that("yield (), {'n': 1}"), "needs a tuple"),
        (metric_that("yield ('a',), {'m': 1}"), "declares no field 'm'"),
        (metric_that("yield ('a',), {'n': 1.5}"), "must be of type int"),
        (metric_that("yield ('a',), {'n': 1 << 63}"), "in 64 bits"),
        (metric_that("yield from [(('a',), {'n': 1})] * 2"), "two rows"),
        (metric_that("yield from (((n,), {}) for n in range(10**9))"), "more than 100,000"),
        (metric_that("return []", "slurm_cluster"), "there is a metric slurm_cluster"),
        (metric_that("return []", "site"), "must start with slurm_"),
        (metric_that("return []", "slurm_a b"), "is not in A-Z"),
        (metric_that("return []", tags=("cluster",)), "is reserved"),
        (metric_that("return []", sections=("ldpa",)), "no section 'ldpa'"),
        (metric_that("return []", sections=("local_node",)), "needs the tag node"),
        (section_that("return 1", "jobs"), "needs a new name"),
        (section_that("return 1", more="follows='jbos'"), "may follow only"),
    ],
)
@pytest.mark.slow
def test_a_plugin_that_breaks_its_declaration_is_refused(tmp_path, caplog, text, cause):
    points = replay("26.05", plugins=saved(tmp_path, site=text))
    assert [name for name, up in ups(points).items() if not up] == ["site"]
    assert not select(points, "slurm_site")
    assert cause in caplog.text


def test_values_take_their_declared_type_and_unknown_ones_are_absent(tmp_path):
    body = "yield (5,), {'n': True, 'x': 2, 't': None}; yield (6,), {'n': 1, 'x': float('nan')}"
    points = replay("26.05", plugins=saved(tmp_path, site=metric_that(body)))
    assert repr(fields(points, "slurm_site", kind="5")) == "{'n': 1, 'x': 2.0}"
    assert fields(points, "slurm_site", kind="6") == {"n": 1}


def test_a_section_may_follow_a_built_in_one_and_fails_with_it(tmp_path):
    body = "return sum(g.count for g in context.snapshot.jobs if g.state == 'running')"
    plugins = saved(tmp_path, own=section_that(body, more="follows='jobs'"))

    def points(**scripts):
        keys = {"state_dir": str(tmp_path), **fake_commands(tmp_path, **scripts)}
        config = from_mapping({"plugins": plugins, "sections": ["own"], **keys})
        return Collector(config).collect().points()

    assert fields(points(), "slurm_own") == {"n": 8}
    failed = points(squeue="exit 1")
    assert ups(failed) == {"own": 0, "jobs": 0}
    assert not select(failed, "slurm_own")


def test_a_section_that_is_off_by_default_costs_nothing(tmp_path):
    plugins = saved(tmp_path, own=section_that("return 3", more="default=False"))
    assert "own" not in ups(replay("26.05", plugins=plugins))
    assert fields(replay("26.05", plugins=plugins, sections=["own"]), "slurm_own") == {"n": 3}
    with pytest.raises(ConfigError, match="'owm' is not known"):
        replay("26.05", plugins=plugins, sections=["owm"])


def test_naming_the_section_of_a_broken_plugin_stops_nothing(tmp_path):
    keys = {"sections": ["nodes", "own"], "exclude": ["slurm_own.n"]}
    points = replay("26.05", plugins=[str(tmp_path / "gone.py")], **keys)
    assert ups(points) == {"nodes": 1, "own": 0, "gone": 0}


def test_a_reader_can_say_that_there_is_no_such_data(tmp_path):
    plugins = saved(tmp_path, own=section_that("raise UnsupportedError('no tape library')"))
    points = replay("26.05", plugins=plugins)
    assert fields(points, "slurm_collector", section="own") == {"unsupported": 1}


def test_the_cache_lasts_from_one_process_to_the_next(tmp_path):
    body = "context.cache.put('own', n := (context.cache.get('own', int) or 0) + 1); return n"
    saved(tmp_path, own=section_that(body))
    config = write_config(tmp_path, plugins=["own.py"], sections=["own"], cluster="c")
    runs = [run_cli("collect", "--config", config, cwd="/").stdout for _ in range(2)]
    assert [text.split()[1] for text in runs] == ["n=1i", "n=2i"]
    assert not (tmp_path / "__pycache__").exists()


def test_what_a_plugin_prints_stays_out_of_the_data(tmp_path):
    noise = "import os; print('noise'); os.system('echo noise')\n"
    config = write_config(tmp_path, plugins=saved(tmp_path, good=noise + GOOD))
    done = run_cli("collect", "--config", config, "--demo", "--format", "json")
    assert "slurm_good" in [point["measurement"] for point in json.loads(done.stdout)]
    assert done.stderr.count("noise") == 2


def test_an_installed_package_needs_no_config(tmp_path):
    (tmp_path / "my_site.py").write_text(HEAD + GOOD)
    (info := tmp_path / "my_site-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-site\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[slurm_collectors.plugins]\nours = my_site\n")
    text = run_cli("collect", "--demo", env={**os.environ, "PYTHONPATH": str(tmp_path)}).stdout
    assert "slurm_good,cluster=lab,kind=a n=7i " in text
    assert "section=ours up=1i" in text


def test_doctor_names_a_broken_plugin(tmp_path):
    plugins = saved(tmp_path, no_module=BROKEN["no_module"])
    config = write_config(tmp_path, plugins=plugins, **fake_commands(tmp_path))
    report = " ".join(run_cli("doctor", "--config", config, status=None).stdout.split())
    assert "has no module no_such_module" in report
