"""Leaves a summary of each job in the folder `job_summaries`.

`tallying` adds each sample to the jobs' tallies in the history, and closes those that have ended.
Their summaries wait in the state folder (`outbox`) until a process of its own takes them to the
shared folder (`courier`). The core itself never touches that folder, which may hang.
"""

from __future__ import annotations

from ....config import Config
from ....model.job_summaries import JobSummary
from ..history import History
from ..host import Host
from ..job_use import MeasuredJob
from .outbox import Outbox
from .tallying import Tallier, close_all

_UNKNOWN_JOB_ID = (
    "a job gets no summary, since nothing tells its id;"
    " install the Prolog of `slurm-collectors setup prolog`"
)


def note_sample(
    config: Config,
    history: History,
    host: Host,
    cluster: str,
    jobs_by_node: dict[str, list[MeasuredJob]],
) -> list[str]:
    """Tally a sample's jobs, send off the summaries that are due, and return what is wrong.

    Call it before the history is saved, so that a crash repeats a summary and never loses one.
    """
    tallier = Tallier(host, history, cluster, config.interval)
    problems: list[str] = []
    for node, jobs in jobs_by_node.items():
        for job in jobs:
            job_id = job.history.identity.id
            if job_id:
                tallier.add(node, job_id, job)
            elif not problems:
                problems.append(_UNKNOWN_JOB_ID)
    summaries = tallier.finish()
    is_idle = not any(jobs_by_node.values())
    return problems + _send(config, summaries, is_idle)


def note_no_cgroups(config: Config, history: History) -> None:
    """Send off the summaries of all jobs, on a host that has lost its cgroups, as in a reboot."""
    summaries = close_all(history.tallies) if history.tallies else []
    history.tallies = None
    _send(config, summaries, is_idle=True)


def _send(config: Config, summaries: list[JobSummary], is_idle: bool) -> list[str]:
    outbox = Outbox(config)
    outbox.add(summaries)
    outbox.deliver_if_due(is_idle)
    return outbox.problems
