import math
import random

import pytest

from slurm_collectors import usage_waits, usage_waste
from slurm_collectors.usage.reports.waits import WaitsReport

from ..lab.history import Job
from .site import DAY, HOUR, at, job


def waits(site, by, *days, **more):
    rows = site.report(by, None, *days, call=usage_waits, **more)
    return {key: tuple(row.values())[-3:] for key, row in rows.items()}


def test_waits_by_partition_qos_and_month(either_site):
    site = either_site
    site.stage(
        *(job("2025-01-31", 30, wait=n) for n in range(1, 11)),
        job("2025-02-01", 1, wait=12_345, qos="high", partition="cpu"),
        Job("user1", "physics", 0, at("2025-02-01 05:00"), state="CANCELLED"),
    )
    site.sync("2025-02-03", since="2025-01-31")
    assert waits(site, "partition") == {"cpu": (1, 12_000, 12_000), "gpu": (10, 5, 9)}
    assert list(waits(site, "month,qos")) == ["2025-01,normal", "2025-02,high"]
    assert waits(site, "size") == {"1 CPU": (11, 6, 10)}
    assert waits(site, "size", "2025-02-01") == waits(site, "size", qos="high")
    assert site.notes("size", "2025-01-31", "2025-02-02", kind=WaitsReport) == []


def test_sizes(stand_in):
    cpus = [job("2025-02-01", 1, cpus=n) for n in (1, 2, 8, 9, 64, 65, 512, 513)]
    gpus = [
        job("2025-02-01", 1, gpus={"a100": a, "h100": b})
        for a, b in ((1, 0), (1, 1), (4, 0), (3, 2))
    ]
    stand_in.stage(*cpus, *gpus)
    stand_in.sync("2025-02-02", since="2025-02-01")
    assert [(size, row[0]) for size, row in waits(stand_in, "size").items()] == [
        *(("1 CPU", 1), ("2-8 CPUs", 2), ("9-64 CPUs", 2), ("65-512 CPUs", 2), ("513+ CPUs", 1)),
        *(("1 GPU", 1), ("2-4 GPUs", 2), ("5+ GPUs", 1)),
    ]


def test_percentiles_are_within_5_percent_and_outlast_a_purge(stand_in):
    draw, truth = random.Random(7), {}
    for number in range(30):
        some = truth[f"p{number}"] = sorted(
            int(10 ** draw.uniform(0, 6)) for _ in range(1 + number)
        )
        start = at("2025-02-01")
        stand_in.stage(
            *(job(start + draw.randrange(2 * DAY), 1, wait=n, partition=f"p{number}") for n in some)
        )
    stand_in.sync("2025-02-04", since="2025-02-01")
    stand_in.forget()
    stand_in.sync("2025-02-05", since="2025-02-01")
    found = waits(stand_in, "partition")
    for name, some in truth.items():
        ranks = (math.ceil(len(some) * percent / 100) for percent in (50, 90))
        assert found[name] == pytest.approx((len(some), *(some[n - 1] for n in ranks)), rel=0.05)


def test_unused_cpus_and_time_limits(either_site):
    site, start = either_site, at("2025-02-01")
    site.stage(
        job(start, 2, cpus=8, limit=600, steps=[(start, start + 9, 4 * HOUR)]),
        job(start, 3, cpus=2, limit=120, state="TIMEOUT"),
        job(start, 1, limit=6000, state="FAILED"),
        job(start, 5),
        job(start, 10, "user2", cpus=4, steps=[(start, start + 9, 20 * HOUR)]),
        job(start, None, "user3", "arts", cpus=64, limit=9000, state="RUNNING"),
    )
    site.sync("2025-02-02", since="2025-02-01")
    rows = usage_waste(site.config())
    assert [tuple(row.values())[:9] for row in rows] == [
        ("user2", 40, 40, 20, 0.5, 0, 0, None, 0),
        ("user1", 28, 16, 12, 0.25, 12, 4, 0.3333, 1),
        ("user3", 64 * 24, 0, None, None, 0, 0, None, 0),
    ]
    assert site.report("account", "cpu_hours_unused", call=usage_waste, top=1) == {"physics": 32}
