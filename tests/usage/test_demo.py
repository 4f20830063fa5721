"""The made-up cluster's single jobs."""

from collections import Counter

import pytest

from slurm_collectors import usage_job, usage_jobs, usage_report, usage_waste
from slurm_collectors.usage import demo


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
