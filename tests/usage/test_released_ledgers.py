"""Ledgers that the releases wrote open whole, with the figures that those releases report.

The files in released/ are never made again. Each release imported an opening balance through 14
January 2025, and synced on 16 February, after a change of weights and rates, and on 20 February.
The JSON has its `usage` block, and what it then printed. Job 1 of user3 held 10 CPUs from noon on
20 January, and had no end. Only the scope of their cached look-ups was edited, to drop its paths.
"""

import csv
import hashlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from slurm_collectors import state
from slurm_collectors.cli.usage import command
from slurm_collectors.errors import StateError
from slurm_collectors.formats import prometheus
from slurm_collectors.model.usage import KEYS, MEASURES
from slurm_collectors.usage.ledger.access import updating
from slurm_collectors.usage.ledger.migrations import MIGRATIONS

from .site import Site

RELEASED = Path(__file__).parent / "released"
FORMATS = {"1072e19": 1, "a00b3e2": 2}


def install(site, release):
    """Gives the site that release's ledger and config, and returns what the release printed."""
    printed = json.loads((RELEASED / f"{release}.json").read_text())
    site.usage = printed["usage"]
    site.file.parent.mkdir()
    shutil.copy(RELEASED / f"{release}.db", site.file)
    return printed


def migrate(site):
    with updating(str(site.file.parent), wait=True):
        pass


def assert_reports(site, printed, capsys):
    for asked, lines in printed["reports"].items():
        argv = [*asked.split(), "--format", "csv", *map(str, site.options())]
        command.main(argv, standalone_mode=False)
        theirs = list(csv.reader(lines))
        ours = list(csv.reader(capsys.readouterr().out.splitlines()))
        assert [row[: len(theirs[0])] for row in ours] == theirs


def columns(site):
    tables = site.sql("SELECT name FROM sqlite_master WHERE name GLOB 'usage_*'")
    return {name: site.sql(f"PRAGMA table_info({name})") for (name,) in tables}


@pytest.mark.parametrize("how", ["as it is", "with no right to write", "migrated"])
@pytest.mark.parametrize("release", FORMATS)
def test_every_figure_is_that_of_the_release(tmp_path, capsys, monkeypatch, release, how):
    site = Site(None, tmp_path)
    printed = install(site, release)
    if how == "migrated":
        migrate(site)
    if how == "with no right to write":
        monkeypatch.setattr(state.os, "access", lambda path, mode: mode == state.os.R_OK)
    before = site.file.read_bytes()
    assert_reports(site, printed, capsys)
    assert site.file.read_bytes() == before
    shown = "\n".join(prometheus.lines(site.points(), site.config()))
    assert set(printed["counters"]) <= set(shown.splitlines())
    expected = state.FORMAT_VERSION if how == "migrated" else FORMATS[release]
    assert site.sql("PRAGMA user_version") == [(expected,)]


@pytest.mark.parametrize("release", FORMATS)
def test_a_migration_keeps_every_cell_and_ends_at_the_tables_of_a_new_file(tmp_path, release):
    site = Site(None, tmp_path)
    install(site, release)
    queries = [
        f"SELECT {', '.join(json.dumps(column[1]) for column in table_columns)} FROM {table}"
        for table, table_columns in columns(site).items()
    ]
    before = [site.sql(query) for query in queries]
    migrate(site)
    assert [site.sql(query) for query in queries] == before
    assert site.file.with_name(f"state.db.format-{FORMATS[release]}").exists()
    new = Site(None, tmp_path / "new")
    migrate(new)
    assert columns(site) == columns(new)
    assert [column[1] for column in columns(new)["usage_daily"]] == ["period", *KEYS, *MEASURES]


def test_migrations_are_numbered_in_order_and_never_edited():
    assert [each.format for each in MIGRATIONS] == list(range(1, state.FORMAT_VERSION + 1))
    digests = [hashlib.sha256(each.script.encode()).hexdigest()[:12] for each in MIGRATIONS]
    assert digests == ["bde59c6446c5", "3e2f612dc360", "64de4a99d6d9", "d8613b987603"]


def test_a_column_that_was_dropped_by_hand_is_no_matter_for_chown(tmp_path):
    site = Site(None, tmp_path)
    install(site, "a00b3e2")
    site.sql("ALTER TABLE usage_days DROP records")
    with pytest.raises(StateError, match=r"no such column: records.*restore a backup"):
        site.report("user")


@pytest.mark.parametrize(
    ("error", "is_cause"),
    [
        (PermissionError(13, "Permission denied"), True),
        (NotADirectoryError(20, "Not a directory"), False),
        (sqlite3.OperationalError("unable to open database file"), False),
        (sqlite3.OperationalError("table usage_days has no column named whole"), False),
        (sqlite3.IntegrityError("UNIQUE constraint failed: usage_days.day"), False),
    ],
)
def test_chown_is_advised_only_for_want_of_permission(tmp_path, error, is_cause):
    assert ("`chown" in str(state.explain(str(tmp_path), error))) == is_cause


def test_chown_is_advised_when_sqlite_may_not_write(tmp_path, monkeypatch):
    monkeypatch.setattr(state.os, "access", lambda path, mode: not mode & state.os.W_OK)
    error = sqlite3.OperationalError("attempt to write a readonly database")
    assert "`chown" in str(state.explain(str(tmp_path), error))
