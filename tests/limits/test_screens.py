"""What `show` and `doctor` say of limits, and what the section costs while it is off."""

import subprocess
import sys

import pytest

from ..doctor.reports import doctor
from ..show.screens import piped, table
from ..staging import fake_commands, job
from ..support import write_config
from .rows import allocation, association, recording


def alerts(folder, rows, sections=("default", "limits"), **more):
    config = write_config(folder, sections=list(sections))
    lines = piped("--replay", recording(folder, rows, **more), "--config", config)
    return " ".join(lines[1 : lines.index("")])


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (
            allocation(committed=9_700),
            "! account lab has spent 3% of GrpTRESMins cpu, and running jobs may use 97% more;"
            " no job that needs it can start",
        ),
        (
            allocation(committed=9_000),
            "! account lab has spent 3% of GrpTRESMins cpu, and running jobs may use 90% more;"
            " only a job whose minutes fit in the other 700 can start",
        ),
        (
            allocation(cpus=2),
            "! account lab has spent 3% of GrpTRESMins cpu;"
            " the rest lasts 3 d at the rate of its running jobs",
        ),
        (allocation(used=10_000), "! account lab has spent 100% of GrpTRESMins cpu"),
        (allocation(1_000_000, committed=9_000), ""),
        ([association("lab", GrpTRES="cpu=8(8)")], ""),
    ],
)
def test_a_plain_show_names_an_allocation_that_runs_out(tmp_path, rows, line):
    assert alerts(tmp_path, rows) == line


def test_a_plain_show_names_a_blocked_account_with_the_section_off(tmp_path):
    jobs = [
        job("PENDING", account="lab", reason="AssocGrpCPUMinutesLimit", tasks="1-11"),
        job("PENDING", account="lab", reason="AssocGrpGRESMinutes"),
        job("PENDING", account="arts", reason="QOSGrpWallLimit"),
        # These start as running jobs end.
        job("PENDING", account="bio", reason="AssocGrpCPURunMinutesLimit"),
        job("PENDING", account="bio", reason="AssocGrpCpuLimit"),
    ]
    assert alerts(tmp_path, allocation(cpus=0), ["default"], jobs=jobs) == (
        "! account lab has 12 jobs held back by GrpTRESMins"
        " ! account arts has 1 job held back by a QOS's GrpWall"
    )


def test_many_blocked_accounts_take_six_lines(tmp_path):
    jobs = [
        job("PENDING", account=f"a{count}", reason="AssocGrpWallLimit", tasks=f"1-{count}")
        for count in range(2, 9)
    ]
    text = alerts(tmp_path, [], ["default"], jobs=jobs)
    assert text.startswith("! account a8 has 8 jobs")
    assert text.endswith(
        "! account a4 has 4 jobs held back by GrpWall"
        " ! other jobs held back by GrpTRESMins or GrpWall: 5"
    )


def test_the_table_has_sacctmgrs_names_and_units(tmp_path):
    others = association("lab", "ann", GrpTRES="mem=20480(1536)", GrpWall="1500(750.00)")
    staged = recording(tmp_path, [*allocation(committed=9_000), others])
    assert table(piped("--replay", staged, "--only", "limits"), "Limits") == [
        "account lab GrpTRESMins cpu 10,000 300 9,000 93% 16 h",
        "user ann in lab GrpWall 1-01:00:00 12:30:00 - 50% -",
        "user ann in lab GrpTRES mem 20G 1536M - 8% -",
    ]


def test_limits_that_are_not_enforced_are_said_to_be(tmp_path):
    staged = recording(tmp_path, allocation(cpus=0), AccountingStorageEnforce="associations")
    for view in (["--only", "limits"], ["--account", "lab"]):
        assert "Slurm does not enforce these limits" in " ".join(piped("--replay", staged, *view))


def cluster_with(folder, rows, **conf):
    """The config of commands that answer with these limits, and log each call."""
    staged = recording(folder, rows, **conf)
    keys = fake_commands(folder)
    for command in (folder / "bin").iterdir():
        shebang, _, script = command.read_text().split("\n", 2)
        log = f'echo "{command.name} $*" >> {folder}/calls'
        command.write_text(f"{shebang}\nANSWERS='{staged}'\n{log}\n{script}")
    return keys


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "sections", "enforce", "warnings"),
    [
        (allocation(), ["nodes"], "safe", ["has group limits (1), and the section is off"]),
        (allocation(), ["nodes", "limits"], "safe", []),
        (allocation(), ["nodes", "limits"], "none", ["Slurm does not enforce the limits"]),
        ([association("lab")], ["nodes"], "none", []),
    ],
)
def test_doctor(tmp_path, rows, sections, enforce, warnings):
    keys = cluster_with(tmp_path, rows, AccountingStorageEnforce=enforce)
    findings = doctor(tmp_path, status=0, sections=sections, **keys)
    found = [text for text in findings if text.startswith("warn") and " limits" in text]
    assert len(found) == len(warnings), findings
    for text, words in zip(found, warnings):
        assert words in text


def test_a_default_collection_neither_asks_for_limits_nor_imports_them(tmp_path):
    config = write_config(tmp_path, **cluster_with(tmp_path, allocation()))
    argv = [sys.executable, "-v", "-m", "slurm_collectors", "collect", "--config", config]
    log = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    imports = [line for line in log.splitlines() if line.startswith("import 'slurm_collectors")]
    modules = " ".join(line.split()[1] for line in imports)
    assert "metrics.jobs" in modules
    for word in ("limit", "allocations", "qos_options", "held_accounts"):
        assert word not in modules
    calls = (tmp_path / "calls").read_text()
    assert "squeue" in calls
    assert "assoc_mgr" not in calls
    assert "show qos" not in calls


def test_the_limits_outlive_a_failed_sacctmgr(tmp_path):
    config = write_config(tmp_path, **cluster_with(tmp_path, allocation(committed=9_700)))
    (tmp_path / "bin/sacctmgr").write_text("#!/bin/sh\necho Connection refused >&2; exit 1\n")
    rows = table(piped("--only", "limits", "--config", config), "Limits")
    assert rows == ["account lab GrpTRESMins cpu 10,000 300 9,700 100%"]
