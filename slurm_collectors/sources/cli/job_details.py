"""Single jobs in full."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.job_detail import JobDetail
from ...model.snapshot import Reading

JOB_DETAILS = ("scontrol", "-a", "-d", "-o", "show", "job")


def parse_job_details(lines: Iterable[str], reading: Reading) -> list[JobDetail]:
    raise NotImplementedError
