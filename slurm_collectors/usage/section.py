"""The section `usage`: what the last sync published, read without asking Slurm."""

from __future__ import annotations

from ..config import Config
from ..config.values import DAY
from ..errors import UnsupportedError
from ..model.snapshot import Reading
from ..model.usage import Usage
from ..sources.answers import Answers
from ..sources.slurm_conf import local_settings
from . import clock, guards, ledger
from .days import ONE_DAY

# A daily sync may take its time.
STALE_AFTER = DAY + 2 * 3600


def read_usage(config: Config, answers: Answers, now: int, reading: Reading) -> Usage:
    if not answers.is_live:
        raise UnsupportedError("a recording has no usage ledger")
    with ledger.reading(config.state_dir) as book:
        header, usage = book.header(), book.published()
        owner = header or book.opening()
    if usage is None:
        raise ledger.never_synced(config.state_dir)
    guards.check_cluster(config, owner, local_settings(config).cluster)
    usage.cluster = owner.cluster if owner else None
    yesterday = guards.calendar_of(config, header, now).day_of(now) - ONE_DAY
    usage.is_yesterday = usage.day == str(yesterday)
    reading.rows = sum(map(len, usage.totals.values()))
    if usage.synced is None:
        reading.partial = "the ledger has only its opening balance; run `usage sync`"
    elif clock.is_ahead(usage.synced, now):
        reading.partial = clock.RAN_AHEAD
    elif now - usage.synced > STALE_AFTER:
        reading.partial = "the ledger has not been synced for over a day; run `usage sync`"
    return usage
