"""The section `usage`, which reads the totals that the last sync published."""

from __future__ import annotations

from ..config.values import DAY
from ..errors import UnsupportedError
from ..model.usage import HOUR, Usage
from ..sources.readers import Context
from ..sources.slurm_conf import local_settings
from . import guards
from .days import ONE_DAY
from .ledger.lifetime_totals import other_spellings, publish
from .ledger.store import never_synced, reading

# A daily sync may take its time.
STALE_AFTER = DAY + 2 * HOUR


def read(context: Context) -> Usage:
    config, status, now = context.config, context.status, context.snapshot.time
    if not context.io.is_live:
        raise UnsupportedError("a recording has no usage ledger")
    with reading(config.state_dir) as book:
        header, usage = book.header(), book.published()
        owner = header or book.opening()
        # Until its next sync, a ledger of an older format may have counters for each spelling.
        if usage and other_spellings(usage.totals.get("user", {})):
            usage = publish(book, usage.synced)
    if usage is None:
        raise never_synced(config.state_dir)
    guards.check_cluster(config, owner, local_settings(config).cluster)
    status.cluster = owner.cluster if owner else None
    yesterday = guards.calendar_of(config, header, now).day_of(now) - ONE_DAY
    usage.is_yesterday = usage.day == str(yesterday)
    status.rows = sum(map(len, usage.totals.values()))
    if usage.synced is None:
        status.partial = "the ledger has only its opening balance; run `usage sync`"
    elif guards.is_ahead(usage.synced, now):
        status.partial = guards.RAN_AHEAD
    elif now - usage.synced > STALE_AFTER:
        status.partial = "the ledger has not been synced for over a day; run `usage sync`"
    return usage
