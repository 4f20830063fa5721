"""Reads single jobs as the views of `show` do."""

import re

from slurm_collectors.collection import Collector
from slurm_collectors.collection.job_lookup import JobLookup
from slurm_collectors.config import from_mapping
from slurm_collectors.model.snapshot import Snapshot
from slurm_collectors.sources.io import LiveIO, ReplayIO


def read_queue(keys, recording=None):
    """Return a snapshot that has the queue, and the lookup that goes with it."""
    config = from_mapping({**keys, "sections": ["jobs"]})
    io = ReplayIO(recording) if recording else LiveIO(uses_cache=False)
    snapshot = Collector(config, io, [Snapshot.queue]).collect().snapshot
    return snapshot, JobLookup(config, io, snapshot)


def outline(snapshot):
    """Return what every source must agree on, by each job's id.

    pyslurm 25.11 leaves an array's throttle out of the id.
    """
    jobs = {}
    for job in snapshot.queue:
        facts = (job.raw_id, job.count, job.group.state, job.group.nodes, job.priority, job.submit)
        jobs[re.sub("%[0-9]+", "", job.id)] = facts
    return jobs
