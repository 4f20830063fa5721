"""When `feed` stays for the next collection, and when it makes way for a new process."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from slurm_collectors.sources.io import DEMO

from ..support import BIN, MIB, PROJECT, run_cli, write_config
from .agents import script
from .feeding import PLUGIN, Feed, stays, values

pytestmark = pytest.mark.slow

CPUS_FREE = "slurm.lab.cluster.cpus_free"


@pytest.fixture
def demo(tmp_path):
    return "--demo", "--config", write_config(tmp_path)


@pytest.fixture
def with_plugin(tmp_path):
    (tmp_path / "site.py").write_text(PLUGIN)
    return "--demo", "--config", write_config(tmp_path, plugins=["site.py"])


def _without_durations(batch):
    return {path: value for path, value in values(batch).items() if "duration" not in path}


def test_each_batch_is_what_a_new_process_gives(demo):
    alone = run_cli("feed", "diamond", *demo).stdout.splitlines()
    assert not stays(alone)
    with Feed(*demo) as feed:
        for _ in range(3):
            batch = feed.batch()
            assert stays(batch)
            assert batch[0] == alone[0]
            assert _without_durations(batch) == _without_durations(alone)
    assert values(batch)[CPUS_FREE] == 229


def test_it_exits_when_stdin_closes_and_plugins_clean_up(with_plugin, tmp_path):
    done = tmp_path / "done"
    (tmp_path / "deed").write_text(
        f"import atexit; atexit.register(Path('{done}').touch)\n"
        "from slurm_collectors.cli import plugin_guard; plugin_guard.EXIT_HANDLERS_SECONDS = 100"
    )
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        feed.process.stdin.close()
        assert feed.process.wait(120) == 0
    assert done.exists()


def test_what_a_plugin_prints_does_not_wait_for_the_exit(with_plugin, tmp_path):
    (tmp_path / "deed").write_text("print('a word')")
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        assert feed.process.stderr.readline() == b"a word\n"


def _edit_in_place_and_keep_the_time(path):
    before = path.stat()
    path.write_text(path.read_text().replace("state", "other", 1).replace("other", "state", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _replace(path):
    shutil.copy2(path, path.with_name("new")).replace(path)


@pytest.mark.parametrize("change", [_edit_in_place_and_keep_the_time, _replace, Path.unlink])
@pytest.mark.parametrize("name", ["config.yaml", "site.py"])
def test_a_changed_config_or_plugin_ends_it_before_it_answers(with_plugin, tmp_path, name, change):
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        assert stays(feed.batch())
        change(tmp_path / name)
        assert feed.batch() == []


def test_a_link_to_the_config_may_be_turned_to_another(tmp_path):
    link = tmp_path / "link.yaml"
    link.symlink_to(write_config(tmp_path, "one.yaml"))
    other = write_config(tmp_path, "two.yaml")
    with Feed("--demo", "--config", link) as feed:
        assert stays(feed.batch())
        link.unlink()
        link.symlink_to(other)
        assert feed.batch() == []


@pytest.mark.parametrize("edited", ["site.py", "library/helper.py"])
def test_an_edit_just_after_an_import_is_not_missed(with_plugin, tmp_path, edited):
    """The plugin makes the edit, so that it comes before the process can look at the file."""
    library = tmp_path / "library"
    library.mkdir()
    (library / "helper.py").write_text("")
    # Files get their times from a clock that may be a tick behind.
    edit = f"import time; time.sleep(0.05); open('{tmp_path / edited}', 'a').write('# edited')"
    if edited == "site.py":
        (tmp_path / "site.py").write_text(f"{PLUGIN}\n{edit}\n")
    else:
        (tmp_path / "deed").write_text(f"import helper; {edit}")
    env = {"PYTHONPATH": str(library), "PYTHONDONTWRITEBYTECODE": "1"}
    with Feed(*with_plugin, env=env) as feed:
        assert values(feed.batch())[CPUS_FREE] == 229
        assert feed.batch() == []


def test_a_new_time_zone_ends_it(demo, tmp_path):
    """The C library reads the zone once, and the next reset of usage is at its midnight."""
    zone = tmp_path / "localtime"
    zone.write_text("one zone")
    start = tmp_path / "bin/start.py"
    start.parent.mkdir()
    start.write_text(
        "from slurm_collectors.cli import main, staying\n"
        "assert '/etc/localtime' in staying.HOST_FILES\n"
        f"staying.HOST_FILES = [{str(zone)!r}]\n"
        "main()"
    )
    with Feed(*demo, command=[sys.executable, start]) as feed:
        assert stays(feed.batch())
        assert stays(feed.batch())
        zone.write_text("another zone")
        assert feed.batch() == []


def test_a_new_recording_ends_it(tmp_path):
    recording = shutil.copytree(DEMO, tmp_path / "recording")
    with Feed("--replay", recording, "--config", write_config(tmp_path)) as feed:
        assert stays(feed.batch())
        _replace(recording / "recording.json")
        assert feed.batch() == []


# The second is imported only in the course of the first collection.
@pytest.mark.parametrize("module", ["cli/feed.py", "sources/commands/jobs.py", None])
def test_an_upgrade_or_a_new_package_ends_it(demo, tmp_path, module):
    library = tmp_path / "library"
    shutil.copytree(PROJECT / "slurm_collectors", library / "slurm_collectors")
    start = tmp_path / "bin/start.py"
    start.parent.mkdir()
    start.write_text("from slurm_collectors.cli import main; main()")
    with Feed(*demo, command=[sys.executable, start], env={"PYTHONPATH": str(library)}) as feed:
        assert stays(feed.batch())
        assert stays(feed.batch())
        if module:
            _replace(library / "slurm_collectors" / module)
        else:
            (library / "site_plugin-1.0.dist-info").mkdir()
        assert feed.batch() == []


@pytest.mark.parametrize(
    "deed",
    [
        "raise ValueError",
        "import threading, time; threading.Thread(target=time.sleep, args=(600,)).start()",
        "os.system('sleep 600 &')",
    ],
    ids=["a failure", "a thread", "a process"],
)
def test_it_does_not_stay_with_what_a_new_process_would_be_rid_of(with_plugin, tmp_path, deed):
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        (tmp_path / "deed").write_text(deed)
        batch = feed.batch()
        os.killpg(feed.process.pid, signal.SIGKILL)
    assert not stays(batch)
    assert values(batch)[CPUS_FREE] == 229


def _resident(feed):
    pages = Path(f"/proc/{feed.process.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def test_a_swollen_process_exits_without_being_asked(with_plugin, tmp_path):
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        (tmp_path / "deed").write_text(f"kept.append(b'x' * {40 * MIB})")
        assert values(feed.batch())[CPUS_FREE] == 229
        assert feed.process.wait(120) == 0


def test_memory_that_one_collection_needed_is_given_back(with_plugin, tmp_path):
    # 60 MB in a cycle, in pieces that the C library keeps, since the last one stays in use.
    deed = "rows = [b'x' * 3000 for _ in range(20000)]; kept.append(rows[-1]); rows.append(rows)"
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        before = _resident(feed)
        (tmp_path / "deed").write_text(deed)
        assert stays(feed.batch())
        (tmp_path / "deed").unlink()
        assert stays(feed.batch())
        assert _resident(feed) < before + 10 * MIB


def test_caches_do_not_hold_on_to_the_memory_of_a_large_queue(with_plugin, tmp_path):
    # Entries of a cache are strewn among 60 MB of small objects, as while a queue is read.
    deed = """
from slurm_collectors.sources.jobs import name_of
rows = []
for number in range(480_000):
    rows.append(f"{number:080}")
    if number % 1200 == 0:
        name_of(rows[-1])
rows.clear()
"""
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        (tmp_path / "deed").write_text(deed)
        assert stays(feed.batch())
        (tmp_path / "deed").unlink()
        assert stays(feed.batch())


def test_an_old_process_makes_way(with_plugin, tmp_path):
    with Feed(*with_plugin) as feed:
        assert stays(feed.batch())
        (tmp_path / "deed").write_text(
            "from slurm_collectors.cli import staying; staying.MAX_AGE_SECONDS = 0"
        )
        assert stays(feed.batch())
        assert feed.batch() == []


@pytest.mark.parametrize(
    ("wrapper", "is_staying"),
    [
        ('exec {core} "$@"', True),
        ('{core} "$@"; true', True),
        ('{core} "$@" | grep -v fairshare', False),
        ('SLURM_JWT=renewed exec {core} "$@"', False),
    ],
)
def test_it_stays_behind_a_wrapper_unless_that_would_break(
    with_plugin, tmp_path, wrapper, is_staying
):
    command = script(tmp_path / "wrapper", wrapper.format(core=BIN / "slurm-collectors"))
    with Feed(*with_plugin, command=[command]) as feed:
        assert stays(feed.batch()) == is_staying
        assert bool(feed.batch()) == is_staying
