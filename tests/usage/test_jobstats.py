"""jobstats' summaries in AdminComment."""

import ast
import base64
import contextlib
import gzip
import json
import os
import random
import re
import tracemalloc
from pathlib import Path

import msgspec
import pytest

from slurm_collectors.usage.ledger.access import reading
from slurm_collectors.usage.summaries import jobstats

from ..staging import node as node_line
from .site import HOUR
from .summaries import (
    MIB,
    NO_WASTE,
    NOON,
    START,
    WASTE_OF_ONE,
    add_folder,
    comment,
    gpu_job,
    line,
    pack,
    peaks,
    send,
    uses,
    warnings,
    waste,
)

NODE = {
    "cpus": 4,
    "total_time": 3600.0,
    "total_memory": 1000 * MIB,
    "used_memory": 250 * MIB,
    "gpu_utilization": {"0": 50.0, "3": 0},
    "gpu_used_memory": {"0": 700 * MIB, "3": MIB},
    "gpu_total_memory": {"0": 80_000 * MIB, "3": 80_000 * MIB},
}
GOOD = comment({"n1": NODE})
MALFORMED = [
    "JS1:",
    "JS1:not base64",
    GOOD[:-12],
    GOOD[:40] + GOOD[44:],
    pack(b"not JSON"),
    pack(b"[]"),
    pack(b'{"other":' + b"[" * 100_000),
    pack(b'{"nodes":{"\xff":{}},"total_time":3600}'),
    comment({"n1": {"used_memory": -1}}),
    comment({"n1": {"used_memory": 10**400}}),
    comment({"n1": {"total_time": float("nan")}}),
    comment({"n1": {"cpus": "4"}}),
    comment({"n1\x1b[2J": NODE}),
]


def test_a_summary_among_other_tools_text_gives_the_use(either_site):
    site = either_site
    site.stage(gpu_job(comment=f'ticket 12|a\nb {{"stats":"{GOOD}"}}'))
    site.sync(NOON)
    (use,) = uses(site)
    assert (use.measured_by, use.gpu_memory_peak_bytes) == ("jobstats", 700 * MIB)
    assert (use.cpu_used_seconds, use.cpu_measured_seconds) == (HOUR, 4 * HOUR)
    site.sync(NOON)
    assert waste(site) == WASTE_OF_ONE


@pytest.mark.parametrize("after", ["", " b", ";b", "b", "bc", "bcd", "\nJS2:b"])
def test_text_around_a_summary(after):
    for padding in range(3):
        text = comment({"n1": NODE, "n" * (2 + padding): {}})
        assert jobstats.decode(f"JS1:None a{text}{after}").nodes["n1"].used_memory == 250 * MIB


@pytest.mark.parametrize("text", ["", "JS1:Short", "JS1:None", "a JS1:Short b", "JS2:H4sI"])
def test_a_comment_without_figures_is_no_fault(text):
    assert jobstats.decode(text) is None


def test_malformed_summaries_are_skipped_and_counted(stand_in, caplog):
    comments = [*MALFORMED, comment({"n1": NODE, "n2": NODE}), GOOD]
    stand_in.stage(*(gpu_job(number, comment=text) for number, text in enumerate(comments, 1)))
    stand_in.sync(NOON)
    stand_in.sync(NOON)
    assert waste(stand_in) == WASTE_OF_ONE
    (message,) = caplog.messages
    assert stand_in.report("user", "cpu_hours") == {"user1": 4 * 15}
    assert "skipped for 14 of the jobs, such as 1: " in message
    assert "summary of 14 of the jobs" in warnings(stand_in)[0]


def test_a_summary_that_unpacks_to_a_huge_size_is_never_held_in_memory():
    bomb = pack(b'{"nodes":{},"total_time":1}' + b" " * (40 * MIB))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="too large"):
            jobstats.decode(bomb)
        assert tracemalloc.get_traced_memory()[1] < 10 * MIB
    finally:
        tracemalloc.stop()


def test_a_damaged_summary_never_gives_other_figures():
    draw = random.Random(1)
    for _ in range(2000):
        place = draw.randrange(4, len(GOOD))
        damaged = GOOD[:place] + draw.choice("Aa0+/= é") + GOOD[place + draw.randrange(3) :]
        with contextlib.suppress(ValueError):
            assert jobstats.decode(damaged) == jobstats.decode(GOOD)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({}, NO_WASTE),
        ({**NODE, "gpu_utilization": {}}, (0, 0, *WASTE_OF_ONE[2:])),
        ({**NODE, "gpu_utilization": {"0": 50, "3": 250}}, (HOUR, *WASTE_OF_ONE[1:])),
        ({**NODE, "used_memory": None}, (*WASTE_OF_ONE[:2], 0, 0)),
        ({**NODE, "total_memory": 0}, WASTE_OF_ONE),
        ({**NODE, "total_memory": 2**63}, WASTE_OF_ONE),
    ],
)
def test_what_jobstats_did_not_measure(stand_in, node, expected):
    stand_in.stage(gpu_job(comment=comment({"n1": node})))
    stand_in.sync(NOON)
    assert waste(stand_in) == expected


def test_only_the_run_of_the_right_length_gets_a_requeued_jobs_summary(stand_in):
    stand_in.stage(gpu_job(start=START - HOUR, hours=0.5, state="REQUEUED", comment=GOOD))
    stand_in.stage(gpu_job(comment=GOOD))
    stand_in.sync(NOON)
    assert (peaks(stand_in), warnings(stand_in)) == ([None, 250], [])


@pytest.mark.parametrize(
    ("name", "peak"), [("n2", None), ("n2.example.org", None), ("n1-ib", 250), ("10.0.0.1", 250)]
)
def test_a_summary_that_names_another_node_of_the_cluster_is_another_runs(stand_in, name, peak):
    stand_in.cluster.nodes = [node_line("n1"), node_line("n2")]
    stand_in.stage(gpu_job(comment=comment({name: NODE})))
    stand_in.sync(NOON)
    assert (peaks(stand_in), warnings(stand_in)) == ([peak], [])


@pytest.mark.parametrize("old_format", ["to_format_1", "to_format_2"])
@pytest.mark.parametrize(("keep_jobs_days", "kept_peaks"), [(400, [250]), (30, [])])
def test_days_that_an_older_release_synced_get_their_history(
    either_site, old_format, keep_jobs_days, kept_peaks
):
    site = either_site
    site.usage["keep_jobs_days"] = keep_jobs_days
    site.stage(gpu_job(comment=GOOD))
    site.sync("2025-06-01", since="2025-02-01")
    bill = site.tables()
    getattr(site, old_format)()
    site.sync("2025-06-02")
    assert waste(site) == NO_WASTE
    for _ in range(2):
        site.sync("2025-06-02", since="2025-02-01")
        assert (waste(site), peaks(site), site.tables()) == (WASTE_OF_ONE, kept_peaks, bill)


def test_a_comment_that_comes_later_and_then_the_nodes_own_summary(stand_in):
    site = add_folder(stand_in)
    staged = gpu_job()
    site.stage(staged)
    site.sync(NOON)
    staged.comment = comment({"n1.example.org": {**NODE, "used_memory": 900 * MIB}})
    site.sync(NOON)
    assert peaks(site) == [900]
    with reading(site.config().state_dir) as ledger:
        assert len(list(ledger.jobs.uses_of_cgroups({("7", "n1", "")}))) == 1
    send(site, line())
    site.sync(NOON)
    assert waste(site) == WASTE_OF_ONE


@pytest.mark.unpackaged
def test_the_summaries_in_jobstats_own_docs_and_tests():
    if not os.environ.get("SLURM_LAB_JOBSTATS"):
        pytest.skip("needs a checkout of jobstats in SLURM_LAB_JOBSTATS")
    checkout = Path(os.environ["SLURM_LAB_JOBSTATS"])
    page = (checkout / "docs/setup/summaries.md").read_text()
    examples = re.findall(r"^\{$.*?^\}$", page, re.MULTILINE | re.DOTALL)
    comments = {pack(text.encode()): json.loads(text) for text in examples if '"nodes"' in text}
    assert len(comments) >= 2
    for path in (checkout / "tests").glob("test_*.py"):
        for part in ast.walk(ast.parse(path.read_text())):
            if isinstance(part, ast.Constant) and str(part.value).startswith("JS1:H4sI"):
                comments[part.value] = json.loads(gzip.decompress(base64.b64decode(part.value[4:])))
    assert len(comments) >= 7

    for text, expected in comments.items():
        stats = jobstats.decode(text)
        assert stats.total_time == expected["total_time"]
        for name, figures in expected["nodes"].items():
            ours = msgspec.structs.asdict(stats.nodes[name])
            assert {key: ours[key] for key in figures} == figures
