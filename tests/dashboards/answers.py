"""What each panel should show at the timeline's moment BUSY: by arithmetic, or from Slurm's output.

The partition is `gpu`, and the GPU type `a100`.
"""

import csv
import math
import re

from pytest import approx

from slurm_collectors.metrics import local_jobs
from slurm_collectors.metrics.cluster import gpu_type
from slurm_collectors.metrics.limits import limit
from slurm_collectors.metrics.node_trouble import node_trouble
from slurm_collectors.metrics.usage import budget
from slurm_collectors.points import Point
from slurm_collectors.sources.commands.shares import SHARES

from ..support import MIB
from .timeline import BEFORE, BUSY

BUCKETS = ("allocated", "free", "stranded", "reserved", "unavailable", "planned", "powered_down")
SECTIONS = ("nodes", "jobs", "fairshare", "scheduler", "licenses", "reservations")
SECTIONS += ("daemons", "usage")
USERS = ("user1", "user2", "user3", "user4", "root")
ACCOUNTS = ("physics", "bio.lab", "arts", "root")
TYPES = ("a100", "h100", "1g.10gb")
EVENTS = ("submitted", "started", "completed", "canceled", "failed")


def _by(names, *values, times=1):
    """The names that get no value read 0."""
    return {**dict.fromkeys(names, 0), **{n: value * times for n, value in zip(names, values)}}


_IDLE_STATES = (
    "blocked "
    "future invalid rebooting failing not_responding maintenance unknown powering_up powering_down"
    " powered_down completing planned idle"
)
_JOBS = ("running", "pending", "eligible")
_CAUSES = ("resources", "held", "priority", "limit", "dependency", "deferred", "other")
# From tests/lab/reference.py, and from the jobs that the timeline stages.
WORKED_OUT = {
    "CPUs in use": {"CPUs in use": 127 / (512 - 124)},
    "GPUs in use": {"GPUs in use": 7 / (21 - 3)},
    "Memory in use": {"Memory in use": 227_552 / (3_584_000 - 751_616)},
    "Running jobs": {"Running jobs": 8},
    "Pending jobs": {"Pending jobs": 57},
    "Eligible jobs": {"Eligible jobs": 3},
    "CPUs of the cluster": _by(BUCKETS, 127, 229, 0, 32, 124),
    "GPUs of the cluster": _by(BUCKETS, 7, 8, 3, 0, 3),
    "Memory of the cluster": _by(BUCKETS, 227_552, 1_910_560, 566_272, 128_000, 751_616, times=MIB),
    "Nodes by state": {
        **_by(_IDLE_STATES.split()),
        **{"allocated": 2, "mixed": 6, "draining": 1, "drained": 1, "down": 1, "reserved": 1},
    },
    "Free licenses": {"matlab": 7, "ansys": 4},
    "GPUs of type $gpu_type": _by(BUCKETS, 5, 1, 3, 0, 3),
    "GPUs that eligible jobs wait for": _by((*TYPES, "any"), 4),
    "Allocated GPUs": _by(TYPES, 5, 0, 2),
    "Free GPUs": _by(TYPES, 1, 2, 5),
    "Most free GPUs on one node": _by(TYPES, 1, 2, 5),
    "Jobs": _by(_JOBS, 8, 57, 3),
    "CPUs of $partition": _by(BUCKETS, 8 + 64 + 4 + 2, 56 + 62, 0, 0, 60),
    "GPUs of $partition": _by(BUCKETS, 7, 8, 3, 0, 3),
    "Memory of $partition": _by(
        BUCKETS,
        102_400 + 8192 + 16_384 + 1536,
        512_000 - 102_400 + 1_024_000 - 1536,
        512_000 - 8192,
        0,
        512_000 - 16_384,
        times=MIB,
    ),
    "Jobs in $partition": _by(_JOBS, 4, 2, 1),
    "Pending jobs in $partition by cause": _by(_CAUSES, 1, 1),
    "CPUs by user": _by(USERS, 40, 10, 72, 4, 1),
    "GPUs by user": _by(USERS, 3, 2, 1, 1),
    "Pending jobs by user": _by(USERS, 53, 2, 2),
    "CPUs by account": _by(ACCOUNTS, 50, 72, 4, 1),
    "GPUs by account": _by(ACCOUNTS, 5, 1, 1),
    "CPU-hours a day by account": _by(ACCOUNTS, 3 * 8 + 5 * 32, 7 * 4),
    "CPU-hours a day by partition": _by(("gpu", "cpu", "all", "secret"), 3 * 8 + 7 * 4, 5 * 32),
    "GPU-hours a day by account": _by(ACCOUNTS, 3 * 2, 7),
    "GPU-hours a day by type": _by(TYPES, 3 * 2, 7),
    "CPU-hours yesterday by user": _by(USERS, 3 * 8, 5 * 32, 7 * 4),
    "GPU-hours yesterday by user": _by(USERS, 3 * 2, 0, 7),
    "Weighted GPU-hours yesterday by user": _by(USERS, 3 * 2 * 2, 0, 7 * 5),
    "Daemons up": {"slurmctld primary": 1, "slurmdbd primary": 1},
    "Controller in charge": {"slurmctld primary": 1},
    "Sections read": dict.fromkeys(SECTIONS, 1),
    "Partial sections": dict.fromkeys(SECTIONS, 0),
}


# A user, their account, a node, and what they hold and use there: CPUs, GPUs, GiB; and idle GPUs.
_ON_NODES = [
    ("ann.lee", "bio.lab", "g1", 8, 2.5, 4, 0.5, 16, 3, 3),
    ("ann.lee", "bio.lab", "g2.rack", 4, 1.0, 2, 2.0, 8, 1, 0),
    ("7001", "arts", "g2.rack", 16, 15.0, 1, 0.25, 32, 20, 0),
]
FROM_NODES = {
    "CPUs held and used": {"held": 28, "used": 18.5},
    "GPUs held and used": {"held": 7, "used": 2.75},
    "Memory held and used": {"held": 56 << 30, "used": 24 << 30},
    "CPUs held and used by account": {"bio.lab held": 12, "bio.lab used": 3.5}
    | {"arts held": 16, "arts used": 15},
    "GPUs held and used by account": {"bio.lab held": 6, "bio.lab used": 2.5}
    | {"arts held": 1, "arts used": 0.25},
    "Idle GPUs": {"idle": 3},
    "CPUs held, by user": {"ann.lee": 12, "7001": 16},
    "CPUs used, by user": {"ann.lee": 3.5, "7001": 15},
    "GPUs held, by user": {"ann.lee": 6, "7001": 1},
    "GPUs used, by user": {"ann.lee": 2.5, "7001": 0.25},
    "Idle GPUs by user": {"ann.lee": 3, "7001": 0},
    "Idle GPUs by node": {"g1": 3, "g2.rack": 0},
}


MADE_UP = {
    "Jobs that failed quickly": {"c01": 60, "g2.rack": 0},
    "Times down": {"c01": 0, "g2.rack": 3},
    "Completing for": {"c01": 0, "g2.rack": 1000},
    "Group limits used": {
        "bio.lab tres_seconds cpu": 0.95,
        "high jobs_running jobs": 1,
        "arts tres_seconds cpu": 0.03,
        "arts tres_seconds cpu with committed": 0.99,
    },
    "Time until an allocation is spent": {"arts tres_seconds cpu": 7200},
    "Preemptible GPUs": {"a100": 3},
    "Budgets used": {"physics cost": 0.25, "arts gpu_hours": 0.5},
    "Time until a budget is spent": {"physics cost": 2_000_000},
}


def made_up_points():
    """Troubles that the reference cluster does not have."""
    trouble = ("jobs_failed_quickly", "jobs_ended", "down_events", "completing_seconds")
    committed = {"limit": 1000.0, "used": 30.0, "used_ratio": 0.03, "committed": 960.0}
    committed |= {"used_and_committed_ratio": 0.99, "exhausted_in_seconds": 7200.0}
    rows = (
        (node_trouble, ("c01",), dict(zip(trouble, (60, 61, 0, 0)))),
        (node_trouble, ("g2.rack",), dict(zip(trouble, (0, 2, 3, 1000)))),
        (limit, ("bio.lab", "", "", "", "tres_seconds", "cpu"), {"used_ratio": 0.95}),
        (limit, ("", "", "", "high", "jobs_running", "jobs"), {"used_ratio": 1.0}),
        (limit, ("arts", "", "", "", "tres_seconds", "cpu"), committed),
        (gpu_type, ("a100",), {"gpus_preemptible": 3}),
        (budget, ("physics", "cost"), {"used_ratio": 0.25, "exhausted_in_seconds": 2e6}),
        (budget, ("arts", "gpu_hours"), {"used_ratio": 0.5}),
    )
    return [
        Point(it.name, {"cluster": "lab", **dict(zip(it.tags, tags))}, fields, 0, it)
        for it, tags, fields in ((metric.measurement, *rest) for metric, *rest in rows)
    ]


def node_points():
    """What two compute nodes report, whatever becomes of the controller."""
    names = [f"{what}_{word}" for what in ("cpus", "gpus") for word in ("allocated", "used")]
    names += ["memory_allocated_bytes", "memory_used_bytes", "gpus_idle"]
    sums = {}
    for user, account, node, *numbers in _ON_NODES:
        figures = {n: x * (1 << 30 if "bytes" in n else 1) for n, x in zip(names, numbers)}
        for metric, tags in (
            (local_jobs.node_use, {}),
            (local_jobs.user_use, {"user": user}),
            (local_jobs.account_use, {"account": account}),
        ):
            declared, tags = metric.measurement, {"cluster": "lab", "node": node, **tags}
            point = sums.setdefault(str(tags), Point(declared.name, tags, {}, 0, declared, True))
            for name, number in {**figures, "jobs": 1}.items():
                point.fields[name] = point.fields.get(name, 0) + number
    return list(sums.values())


def right_answers(timeline, minutes, keeps_text):
    """`minutes` is the time that the store saw pass since the collection before."""
    moment = timeline.moments[BUSY]
    snapshot = moment.collection.snapshot
    now, (sync_start, sync_end) = snapshot.time, timeline.synced
    jobs = [line.split("|") for line in timeline.jobs.splitlines()]
    before, after = counters(timeline.moments[BEFORE].sdiag), counters(moment.sdiag)
    assert after["Jobs a minute"]["submitted"] - before["Jobs a minute"]["submitted"] == 3
    rates = {
        title: {n: approx((after[title][n] - was) / minutes, rel=0.01) for n, was in old.items()}
        for title, old in before.items()
    }
    out_of_service = {}
    for line in timeline.reasons.splitlines():
        node, since, reason = line.split("|", 2)
        out_of_service[f"{node} | {reason}" if keeps_text else node] = now - int(since)
    return {
        **WORKED_OUT,
        **FROM_NODES,
        **MADE_UP,
        **_fair_share(moment.sshare),
        **_scheduler(moment.sdiag),
        **rates,
        "Nodes out of service": out_of_service,
        "Pending jobs by reason": {
            "held JobHeldUser": 52,
            "resources ReqNodeNotAvail": 2,
            "resources Resources": 1,
            "dependency Dependency": 1,
            "deferred BeginTime": 1,
        },
        "Waits": _waits(jobs, now),
        "Waits in $partition": _waits([job for job in jobs if job[2] == "gpu"], now),
        "Age of the ledger": {"age": _between(now - sync_end, now - sync_start)},
        # Only the collector knows these two.
        "Time to read": {s: approx(snapshot.health[s].duration, abs=1e-4) for s in SECTIONS},
        "Last success": dict.fromkeys(SECTIONS, approx(now * 1000, abs=60_000)),
    }


def counters(sdiag):
    """By the title of the panel that shows their rates."""
    by_type = sdiag.partition("by message type")[2].partition("by user")[0]
    calls = re.findall(r"(\w+) +\( *\d+\) count:(\d+)", by_type)
    return {
        "Jobs a minute": {event: _figure(sdiag, f"Jobs {event}") for event in EVENTS},
        "RPCs a minute": {name: int(count) for name, count in calls},
    }


def _between(low, high):
    return approx((low + high) / 2, abs=(high - low) / 2 + 1)


def _figure(text, label):
    return int(re.search(rf"{label}: +(\d+)", text)[1])


def _scheduler(sdiag):
    main, _, backfill = sdiag.partition("Backfilling stats")
    cycles = {"main": main, "backfill": backfill}
    return {
        "Scheduler cycle": {
            name: _figure(text, "Last cycle") / 1e6 for name, text in cycles.items()
        },
        "Backfill depth": {
            "queued": _figure(backfill, "Last queue length"),
            "considered": _figure(backfill, "Last depth cycle"),
        },
        "Controller backlog": {
            "DBD queue": _figure(main, "DBD Agent queue size"),
            "agent queue": _figure(main, "\nAgent queue size"),
            "server threads": _figure(main, "Server thread count"),
        },
    }


# From the reference cluster's tree. root, who has 1 share, is beside the accounts. bio.lab has
# `parent`, so its user3 competes with physics. user2 has `parent` too, and so no share.
ACCOUNT_SHARES = {"arts": 40 / 101, "science": 60 / 101, "physics": 60 / 101 * 30 / 31}
USER_SHARES = {
    "root root": 1 / 101,
    "arts user4 cpu": 40 / 101 * 1 / 4,
    "arts user4 gpu": 40 / 101 * 3 / 4,
    "physics user1": 60 / 101 * 30 / 31,
    "bio.lab user3": 60 / 101 * 1 / 31,
}


def _fair_share(sshare):
    columns = SHARES[-1].split(",")
    factors, account_use, user_use = {}, {}, {}
    for row in csv.DictReader(sshare.splitlines(), columns, delimiter="|"):
        name = f"{row['Account']} {row['User']} {row['Partition']}".strip()
        if row["User"]:
            factors[name] = float(row["FairShare"])
            user_use[name] = float(row["NormUsage"])
        elif name != "root":
            account_use[name] = float(row["NormUsage"])
    assert len(factors) == 6
    assert all(account_use.values())
    panels = {
        "Fair-share factor": factors,
        **_share_against_use("account", ACCOUNT_SHARES, account_use),
        **_share_against_use("user", USER_SHARES, user_use),
    }
    # sshare gives the account root no NormUsage.
    panels["Share and use by account"]["root share"] = 1
    return panels


def _share_against_use(whose, shares, uses):
    both = {f"{name} use": use for name, use in uses.items()}
    ratios = {}
    for name, share in shares.items():
        both[f"{name} share"] = share
        # sshare prints six decimals.
        ratios[name] = approx(uses[name] / share, rel=1e-3, abs=1e-4)
    return {
        f"Share and use by {whose}": both,
        f"Share used by {whose}": ratios,
        f"Share used now, by {whose}": ratios,
    }


def _waits(jobs, now):
    since = [int(job[3]) for job in jobs if job[0] in ("twoparts", "wants4", "downnode")]
    waits = sorted(int(job[4]) - int(job[3]) for job in jobs if job[1] == "RUNNING")
    return {
        "oldest eligible job": now - min(since),
        "running jobs, median": waits[math.ceil(len(waits) * 0.5) - 1],
        "running jobs, 90th percentile": waits[math.ceil(len(waits) * 0.9) - 1],
    }
