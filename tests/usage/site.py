"""A lab cluster together with a ledger, and ways to read that ledger."""

import contextlib
import json
import random
import sqlite3
import zlib
from datetime import date, datetime, timezone

from slurm_collectors import usage_report
from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.model.usage import DETAILS, NODE_MEASURES, UNDETAILED
from slurm_collectors.sources.io import LiveIO
from slurm_collectors.usage.ledger.migrations import MIGRATIONS
from slurm_collectors.usage.reports.hours import HoursReport
from slurm_collectors.usage.reports.period import run_report
from slurm_collectors.usage.sync.run import sync

from ..lab import history
from ..lab.cluster import Cluster
from ..lab.daemon import wait_for
from ..lab.history import Job
from ..lab.reference import LAYOUT
from ..lab.roots import ALL_RELEASES
from ..support import fields, isolated, write_config

HOUR, DAY = 3600, 86400
MEMBERS = [("user1", "physics"), ("user2", "physics"), ("user2", "arts"), ("user3", "arts")]


def at(text):
    """`2025-01-31 22:00` in UTC, as seconds since the epoch."""
    return int(datetime.fromisoformat(text).replace(tzinfo=timezone.utc).timestamp())


def job(start, hours, user="user1", account="physics", **more):
    start = at(start) if isinstance(start, str) else start
    return Job(user, account, start, start + int(hours * HOUR) if hours else 0, **more)


def random_jobs(count, start, end, seed=1):
    """Jobs of a second to three days, some suspended and some sharing an id."""
    draw, jobs = random.Random(seed), []
    kinds = [{}, {}, {"a100": 1}, {"a100": 4}, {"h100": 2}, {"": 3}, {"h100": 1, "1g.10gb": 2}]
    for number in range(count):
        began, length = draw.randrange(start, end), 1 + int(draw.random() ** 8 * 3 * DAY)
        each = Job(*draw.choice(MEMBERS), began, began + length, draw.choice([1, 2, 8, 64]))
        each.gpus, each.wait, each.id = draw.choice(kinds), draw.randrange(DAY), 1 + number // 2
        each.state = draw.choice(["COMPLETED", "FAILED", "TIMEOUT", "REQUEUED", "CANCELLED"])
        each.memory, each.billing = each.cpus * (1000 + number % 7), each.cpus + number % 5
        if number % 100 == 0 and length > 10:
            each.suspended = (tuple(sorted(draw.sample(range(began + 1, each.end), 2))),)
        jobs.append(each)
    return jobs


def seconds_run(each, start, end):
    def overlap(since, until):
        return max(0, min(until, end) - max(since, start))

    return overlap(each.start, each.end) - sum(overlap(*pause) for pause in each.suspended)


@contextlib.contextmanager
def accounting_cluster(release, database, **options):
    with Cluster(ALL_RELEASES[release], database, LAYOUT, **options) as cluster:
        cluster.run("sacctmgr -i add qos high")
        cluster.run("sacctmgr -i add account physics,arts")
        for user, account in MEMBERS:
            cluster.run(f"sacctmgr -i add user {user} account={account}")
        wait_for(lambda: "user3" in cluster.run("sshare -a -n"), "the associations")
        yield cluster


class _At(LiveIO):
    def __init__(self, moment):
        super().__init__()
        self.now = lambda: moment


class Site:
    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.usage = {"timezone": "UTC"}
        self.more_keys = {}
        self.file = folder / "state/state.db"

    @property
    def keys(self):
        cluster_keys = self.cluster.config if self.cluster else {}
        return {**cluster_keys, "usage": self.usage, **self.more_keys}

    def config(self, **more):
        return from_mapping(isolated(self.folder, **{**self.keys, **more}))

    def options(self):
        return "--config", write_config(self.folder, **self.keys)

    def stage(self, *jobs):
        history.stage(self.cluster, jobs)

    def stage_events(self, *events):
        history.stage_events(self.cluster, *events)

    def forget(self):
        history.forget(self.cluster)

    def purge(self, job_id):
        history.purge(self.cluster, job_id)

    def finish(self, job_id, end):
        history.finish(self.cluster, job_id, at(end))

    def sync(self, now=None, since=None, **options):
        """`now` is the time at which the sync is taken to run."""
        if now:
            options["clock"] = lambda: at(now)
        return sync(self.config(), since=since and date.fromisoformat(since), **options)

    def notes(self, by, first=None, last=None, kind=HoursReport, **more):
        days = (day and date.fromisoformat(day) for day in (first, last))
        with run_report(self.config(), *days, lambda it: (kind(by, **more)(it), it.notes)) as (
            _,
            notes,
        ):
            return notes

    def report(self, by, figure=None, first=None, last=None, call=usage_report, **more):
        """Each row, or one figure of it, by its keys joined with commas."""
        rows = call(self.config(), by=by, since=first, until=last, **more)
        return {
            ",".join(row[key] for key in by.split(",")): row[figure] if figure else row
            for row in rows
        }

    def collect(self, now=None, **keys):
        config = self.config(**{"sections": ["usage"], **keys})
        return Collector(config, _At(at(now)) if now else None).collect()

    def points(self, now=None, **keys):
        return self.collect(now, **keys).points()

    def sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.file, 30, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    def tables(self):
        return [self.sql(f"SELECT * FROM usage_{name}") for name in ("daily", "monthly")]

    def to_format_3(self):
        """Leaves what that format would have had."""
        for table in MIGRATIONS[3].new_tables:
            self.sql(f"DROP TABLE {table}")
        for name in NODE_MEASURES:
            for table in ("daily", "monthly"):
                self.sql(f"ALTER TABLE usage_{table} DROP {name}")
        for day, blob in self.sql("SELECT day, charges FROM usage_charges"):
            charges = [charge[:18] for charge in json.loads(zlib.decompress(blob))]
            blob = zlib.compress(json.dumps(charges, separators=(",", ":")).encode())
            self.sql(f"UPDATE usage_charges SET charges = x'{blob.hex()}' WHERE day = '{day}'")
        self.sql("PRAGMA user_version = 3")

    def to_format_2(self):
        """Leaves what a release of that format would have written."""
        self.to_format_3()
        for table in MIGRATIONS[2].new_tables:
            self.sql(f"DROP TABLE {table}")
        self.sql("DELETE FROM usage_documents WHERE name IN ('running', 'runaways')")
        self.sql("PRAGMA user_version = 2")

    def to_format_1(self):
        """Leaves what a release of that format would have written."""
        self.to_format_3()
        for table in (*MIGRATIONS[1].new_tables, *MIGRATIONS[2].new_tables):
            self.sql(f"DROP TABLE {table}")
        for name in (*DETAILS, UNDETAILED):
            for table in ("daily", "monthly"):
                self.sql(f"ALTER TABLE usage_{table} DROP {name}")
        self.sql("ALTER TABLE usage_days DROP shards_known")
        self.sql("DELETE FROM usage_documents WHERE name NOT IN ('header', 'opening', 'usage')")
        self.sql("PRAGMA user_version = 1")

    def counter(self, field="cpu_hours_total"):
        return fields(self.points(), "slurm_user_usage", user="user1")[field]


class StandInSite(Site):
    """Its `cluster` is a StandIn."""

    def stage(self, *jobs):
        for each in jobs:
            each.id = each.id or 1_000_000 + len(self.cluster.jobs)
            self.cluster.jobs.append(each)

    def stage_events(self, *events):
        self.cluster.events = events

    def forget(self):
        self.cluster.jobs = []

    def purge(self, job_id):
        self.cluster.jobs = [each for each in self.cluster.jobs if each.id != job_id]

    def finish(self, job_id, end):
        (each,) = (each for each in self.cluster.jobs if each.id == job_id)
        each.end, each.state = at(end), "COMPLETED"
