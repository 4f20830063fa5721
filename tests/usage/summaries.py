"""Summaries as nodes and jobstats leave them, and what the ledger has made of them."""

import base64
import gzip
import json

from slurm_collectors.doctor import job_summaries as doctor
from slurm_collectors.model.job_summaries import GpuSummary, JobSummary, encode
from slurm_collectors.usage.ledger.access import reading

from .site import HOUR, at, job

MIB = 1 << 20
START = at("2025-02-01 10:00")
NOON = "2025-02-01 12:00"


def gpu_job(job_id=7, start=START, hours=1, **more):
    """By default it holds 4 CPUs, 1,000 MiB and two GPUs on n1, from ten to eleven."""
    sizes = {"cpus": 4, "memory": 1000, "gpus": {"a100": 2}, "nodes": "n1"}
    return job(start, hours, id=job_id, **{**sizes, **more})


def line(job_id=7, start=START, seconds=HOUR, **more):
    """By default that of `gpu_job`, which used one CPU, 250 MiB and half of one GPU."""
    figures = {
        "format": 1,
        "cluster": "lab",
        "node": "n1",
        "cgroup": f"boot-{start}",
        "observed_seconds": seconds,
        "samples": seconds // 60,
        "cpus": 4,
        "cpu_seconds": seconds,
        "cpu_observed_seconds": seconds,
        "memory_allocated_bytes": 1000 * MIB,
        "memory_peak_bytes": 250 * MIB,
        "gpus": (GpuSummary("GPU-a", seconds, seconds / 2), GpuSummary("GPU-b", seconds, 0)),
    }
    return encode(JobSummary(job=job_id, start=start, end=start + seconds, **{**figures, **more}))


WASTE_OF_ONE = (2 * HOUR, HOUR // 2, 1000 * HOUR, 250 * HOUR)
"""What `waste` gives for one `gpu_job` with its `line`."""
NO_WASTE = (0, 0, 0, 0)


def comment(nodes, seconds=HOUR):
    """An AdminComment as jobstats writes it."""
    return pack(json.dumps({"nodes": nodes, "total_time": seconds, "gpus": 0}).encode())


def pack(text):
    return "JS1:" + base64.b64encode(gzip.compress(text)).decode()


def add_folder(site):
    site.summaries = site.folder / "summaries"
    site.summaries.mkdir(mode=0o700)
    site.more_keys = {"job_summaries": str(site.summaries)}
    return site


def send(site, *lines, name="2025-02-01/n1.0.jsonl"):
    path = site.summaries / name
    path.parent.mkdir(mode=0o770, exist_ok=True)
    with path.open("ab") as file:
        file.writelines(lines)
    path.chmod(0o660)
    return path


def waste(site):
    """GPU-seconds measured and used, then MiB-seconds measured and used, in all."""
    columns = ("gpu_measured", "gpu_used", "memory_measured_mib", "memory_used_mib")
    sums = ", ".join(f"ifnull(sum({column}_seconds), 0)" for column in columns)
    (daily,) = site.sql(f"SELECT {sums} FROM usage_waste_daily")
    assert site.sql(f"SELECT {sums} FROM usage_waste_monthly") == [daily]
    return daily


def uses(site, job_id=7):
    """The RunUse of each run of a job."""
    with reading(site.config().state_dir) as ledger:
        return [use for _, use in ledger.jobs.find(str(job_id))]


def peaks(site, job_id=7):
    """The peak of each run of a job, in MiB."""
    return [use and use.memory_peak_bytes // MIB for use in uses(site, job_id)]


def warnings(site):
    findings = doctor.checks(site.config())
    return [f"{each.text} -> {each.fix}" for each in findings if each.level != "ok"]
