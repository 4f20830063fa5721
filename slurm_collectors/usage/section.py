"""The section `usage`, which reads the totals that the last sync published."""

from __future__ import annotations

from ..config.values import DAY
from ..errors import UnsupportedError
from ..model.usage import HOUR, Usage
from ..sources.readers import Context
from ..sources.slurm_conf import local_settings
from . import guards
from .days import ONE_DAY
from .ledger.access import never_synced, reading
from .ledger.lifetime_totals import lifetime_totals, other_spellings

# A daily sync may take its time.
STALE_AFTER = DAY + 2 * HOUR


def read(context: Context) -> Usage:
    """Return the ledger's totals over all time. This never asks Slurm."""
    if not context.io.is_live:
        raise UnsupportedError("a recording has no usage ledger")
    config = context.config
    now = context.snapshot.time
    with reading(config.state_dir) as ledger:
        header = ledger.header()
        header_or_balance = header or ledger.opening_balance()
        usage = ledger.published_totals()
        # Until its next sync, a ledger of an older format may have counters for each spelling.
        if usage and other_spellings(usage.totals.get("user", {})):
            usage = lifetime_totals(ledger, usage.synced)
    if usage is None:
        raise never_synced(config.state_dir)
    guards.check_cluster(config, header_or_balance, local_settings(config).cluster)
    today = guards.calendar_of(config, header, now).day_of(now)
    usage.is_yesterday = usage.day == str(today - ONE_DAY)
    usage.budgets = [budget for budget in usage.budgets if budget.overlaps(str(today), str(today))]

    status = context.status
    status.cluster = header_or_balance.cluster if header_or_balance else None
    status.rows = sum(len(by_name) for by_name in usage.totals.values())
    if usage.synced is None:
        status.partial = "the ledger has only its opening balance; run `usage sync`"
    elif guards.is_in_the_future(usage.synced, now):
        status.partial = guards.SYNCED_IN_THE_FUTURE
    elif now - usage.synced > STALE_AFTER:
        status.partial = "the ledger has not been synced for over a day; run `usage sync`"
    return usage
