"""The gpu-hours tool's files as an opening balance."""

from datetime import date, datetime, timezone

import pytest

from slurm_collectors.errors import ConfigError
from slurm_collectors.usage.opening_balance import import_balance, read_file

from ..support import column, fields, run_cli, select
from .site import Site, job

ROWS = (
    "name= alice , gpu_hours= 1.5, gpu_tres_hours= 313.65 \n"
    "name= bob , gpu_hours= 20.0, gpu_tres_hours= 20.0 \n"
)


def write_files(folder, total=ROWS, day="name= bob , gpu_hours= 2.0, gpu_tres_hours= 2.0 \n"):
    folder.mkdir(exist_ok=True)
    for word in ("partition", "group", "user"):
        (folder / f"{word}_dictionary_sum.csv").write_text(total)
        (folder / f"{word}_dictionary.csv").write_text(day)
    return folder


@pytest.mark.parametrize(
    "data",
    [
        ROWS.encode(),
        ROWS.strip().encode(),
        ROWS.replace("\n", "\r\n").encode("utf-8-sig"),
        ROWS.replace("\n", "\r").encode(),
        ROWS.encode("utf-16"),
        ("\n" + ROWS.replace("\n", ",\n \n,,\n")).encode(),
        ROWS.replace(" ", "").encode(),
        ROWS.replace("=", " =\t").encode(),
        ROWS.replace(",", ";").encode(),
        ROWS.replace("20.0", "2e+01").encode(),
        ROWS.replace("\n", ", cost= 2\n").encode(),
        ROWS.replace("\n", ",checked by Ann\n").encode(),
        ROWS.replace("name=", "7,name=").encode(),
        ROWS.replace(",", ";").replace("\n", ";5\n").encode(),
        ROWS.replace("name= bob ", '"name= bob "').encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "file.csv").write_bytes(data)
    assert read_file(tmp_path / "file.csv") == {
        "alice": {"gpu_seconds": 5400, "gpu_weighted_seconds": pytest.approx(5400 * 209.1)},
        "bob": {"gpu_seconds": 72000, "gpu_weighted_seconds": 72000},
    }


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("name= eve , gpu_hours= 1.0", "it has no gpu_tres_hours"),
        ("name= , gpu_hours= 1, gpu_tres_hours= 1", "it has no name"),
        ("name= eve , gpu_hours= 1,5, gpu_tres_hours= 1", "'5' is not a known cell"),
        ("name= eve , gpu_hours= nan, gpu_tres_hours= 1", "not a number of hours"),
        ("name= eve , gpu_hours= -1, gpu_tres_hours= 1", "not a number of hours"),
        ("name= eve , gpu_hours= 1e999, gpu_tres_hours= 1", "not a number of hours"),
        ("name= eve , gpu_hours= 1, gpu_hours= 2, gpu_tres_hours= 1", "gpu_hours twice"),
        ("name= eve , gpu_hours= 1, gpu_tres_hours= 1,5", "may be the rest of gpu_tres_hours"),
        ("name= eve, jr , gpu_hours= 1, gpu_tres_hours= 1", "may be the rest of name"),
        ("name= eve , gpu_hours= 1, gpu_tres_hour= 1", "it has no gpu_tres_hours"),
        ("name= e\ave , gpu_hours= 1, gpu_tres_hours= 1", "not plain UTF-8"),
        ("name= bob , gpu_hours= 1, gpu_tres_hours= 1", "'bob' has a row already"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(tmp_path, row, cause):
    site, folder = Site(None, tmp_path), write_files(tmp_path / "old")
    (folder / "user_dictionary.csv").write_text(f"{ROWS}\n{row}\n")
    with pytest.raises(ConfigError, match=rf"user_dictionary\.csv, line 4: .*{cause}"):
        import_balance(site.config(), folder, date(2025, 1, 31))
    assert not site.file.exists()


@pytest.mark.slow
def test_importing_twice_changes_nothing(tmp_path):
    site, folder = Site(None, tmp_path), write_files(tmp_path / "old")
    command = ("usage", "import", folder, *site.options(), "--until")
    for day in ("2999-01-01", datetime.now(timezone.utc).date()):
        assert "has not ended" in run_cli(*command, day, status=2).stderr
    assert "users: 2" in run_cli(*command, "2025-01-31").stderr
    before = site.file.read_bytes()
    assert "already" in run_cli(*command, "2025-01-31").stderr
    assert site.file.read_bytes() == before
    points = site.points("2025-02-01 09:00", schemas=["native", "gpu-hours"])
    assert column(points, "tot_gpu_group_hours", "name_id", "value") == {"alice": 1.5, "bob": 20}
    assert select(points, "tot_gpu_user_hours", name_id="alice", index="A1")
    assert column(points, "day_gpu_part_hours", "name_id", "value") == {"bob": 2}
    assert "cpu_hours_total" not in fields(points, "slurm_user_usage", user="bob")
    assert fields(points, "slurm_collector")["partial"] == 1
    (folder / "user_dictionary_sum.csv").write_text("")
    assert "user_dictionary_sum.csv has no rows" in run_cli(*command, "2025-01-31", status=2).stderr
    (folder / "group_dictionary.csv").unlink()
    assert "group_dictionary.csv" in run_cli(*command, "2025-01-31", status=2).stderr


@pytest.mark.parametrize(("cell", "cpu_hours"), [("", 46), ("cpu_hours= 500.0, ", 500 + 30)])
def test_the_balance_stands_in_for_the_days_that_it_covers(ledger, cell, cpu_hours):
    row = f"name= user1 , {cell}gpu_hours= 300.0, gpu_tres_hours= 90000 \n"
    import_balance(ledger.config(), write_files(ledger.folder / "old", row), date(2025, 1, 31))
    user1 = fields(ledger.points(), "slurm_user_usage", user="user1")
    assert (user1["gpu_hours_total"], user1["cpu_hours_total"]) == (300 + 12 + 3, cpu_hours)
    assert ledger.report("user", "gpu_hours", "2025-01-01", "2025-01-31") == {"user1": 8}
    assert ledger.report("user", "gpu_hours", last="2025-01-31") == {"user1": 8}
    assert "balance is left out" in str(ledger.notes("user", "2025-01-31"))
    assert "balance" not in str(ledger.notes("user", "2025-02-01"))


def test_the_first_sync_carries_on_from_the_balance(either_site):
    site = either_site
    row = "name= user1 , gpu_hours= 100, gpu_tres_hours= 100\n"
    import_balance(site.config(), write_files(site.folder / "old", row), date(2024, 10, 31))
    site.stage(job("2024-10-31 22:00", 5, gpus={"a100": 4}))
    site.sync("2025-02-01")
    assert fields(site.points(), "slurm_user_usage")["gpu_hours_total"] == 100 + 12
    assert list(site.report("day")) == ["2024-11-01"]


def test_a_report_names_the_days_that_are_missing_after_the_balance(tmp_path):
    site = Site(None, tmp_path)
    import_balance(site.config(), write_files(tmp_path / "old"), date(2025, 1, 31))
    assert "2025-02-01" in " ".join(site.notes("user", last="2025-02-03"))
    assert site.report("user", "jobs_started") == {"alice": 0, "bob": 0}


def test_an_extra_column_is_named_so_that_a_mistyped_one_is_seen(tmp_path, caplog):
    (tmp_path / "file.csv").write_text(ROWS.replace("\n", ", cpu_huors= 2\n"))
    assert "cpu_seconds" not in read_file(tmp_path / "file.csv")["bob"]
    assert "file.csv: ignoring cpu_huors" in caplog.text


@pytest.mark.parametrize(
    ("cells", "is_extra"), [("209.1, 5", True), ("1,209.1", False), ("1.209,5", False)]
)
def test_a_last_column_of_numbers_is_extra_unless_it_may_be_a_cut_number(tmp_path, cells, is_extra):
    path = tmp_path / "user_dictionary.csv"
    path.write_text(f"name= ann , gpu_hours= 1.0, gpu_tres_hours= {cells}\n")
    if is_extra:
        assert read_file(path)["ann"]["gpu_weighted_seconds"] == 209.1 * 3600
    else:
        with pytest.raises(ConfigError, match="may be the rest of gpu_tres_hours"):
            read_file(path)
