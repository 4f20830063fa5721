"""The made-up cluster's single jobs, and the manual's samples of them."""

from collections import Counter
from pathlib import Path

import pytest

from slurm_collectors import usage_job, usage_jobs, usage_report, usage_waste
from slurm_collectors.usage import demo

from ..support import run_cli
from ..test_docs import blocks

SAMPLES = blocks(Path(__file__).parents[2] / "docs/reference/reports.md", "console")


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.split()[3])
def test_the_manuals_samples_are_what_the_demo_prints(sample):
    command, _, shown = sample.partition("\n")
    done = run_cli(*command.split()[2:])
    assert not done.stderr
    for part in shown.split("…\n"):
        assert part in done.stdout


@pytest.mark.slow
def test_the_demos_jobs_are_those_of_its_bill():
    with demo.config() as config:
        summed = Counter()
        for row in usage_jobs(config):
            summed[row["user"]] += row["gpu_hours"]
        billed = {row["user"]: row["gpu_hours"] for row in usage_report(config, by="user")}
        assert summed == pytest.approx(billed, abs=0.01)
        (worst,) = usage_waste(config, by="job", sort="cost_unused", top=1)
        assert "7 of its 8 GPUs idle" in usage_job(config, job=worst["job"])["advice"][0]
