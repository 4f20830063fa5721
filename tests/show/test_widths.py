"""Tables on a terminal of 80 columns, and in a pipe."""

import io

from rich.console import Console

from slurm_collectors.cli.show.drawing import draw
from slurm_collectors.tables import Table

from .screens import on_terminal, piped, table


def drawn(headings, *rows):
    output = io.StringIO()
    Console(file=output, width=80).print(draw(Table(headings, rows), None))
    return [" ".join(line.split()) for line in output.getvalue().splitlines()]


def test_limits_too_wide_for_a_terminal_stand_below_their_holders():
    lines = [" ".join(line.split()) for line in on_terminal(80, "--demo", "--user", "user1")]
    assert table(lines, "Limits")[:5] == [
        "user user1 in physics",
        "MaxJobs 10 2 - -",
        "MaxSubmitJobs 100 56 - -",
        "account physics",
        "GrpTRESMins cpu 600,000 48 143,951 17 d",
    ]
    assert "Fair-share shares share use use vs share factor LevelFS ahead" in lines
    assert "user user1 in physics MaxJobs 10 2 - -" in piped("--demo", "--user", "user1")


def test_a_list_wraps_before_a_long_name_breaks():
    headings = ("Why jobs wait", ">jobs", ">CPUs", ">GPUs", ">longest", "job ids")
    row = ["QOSMaxWallDurationPerJobLimit", 40_000, 2_560_000, 0, "3 d", "48210008_[...] 48210009"]
    assert drawn(headings, row)[1:] == [
        "QOSMaxWallDurationPerJobLimit 40,000 2,560,000 0 3 d 48210008_[...]",
        "48210009",
    ]


def test_a_heading_wraps_before_each_row_does():
    headings = ("Very large jobs (5 of 7)", "user", "partition", ">nodes", ">CPUs", "state")
    row = ["48210003", "schroedinger", "compute-standard", 8, 128, "pending: Priority"]
    assert (
        drawn(headings, row)[-1] == "48210003 schroedinger compute-standard 8 128 pending: Priority"
    )
