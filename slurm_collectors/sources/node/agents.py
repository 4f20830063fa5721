"""Keeps a history for each agent on the node, so that each one's means cover its own interval."""

from __future__ import annotations

import os
import sys
import zlib

from ...config import Config
from ...state.cache import StateCache
from .history import History

MAX_AGENTS = 8


def history_key(config: Config) -> str:
    """Return this agent's key in the cache. An agent is a command line with a config."""
    command = [os.path.basename(word) for word in sys.argv[:1]] + sys.argv[1:]
    # A file stays the same agent's when it is edited.
    own_config = config.path or (config.node_name, config.local_jobs.by)
    checksum = zlib.crc32(ascii((command, own_config)).encode())
    return f"{_shared_key(config)}\nagent {checksum:08x}"


def _shared_key(config: Config) -> str:
    """A history of format 1 is stored under this, for all agents."""
    return f"local_jobs {config.local_jobs.root}"


def inherit_history(cache: StateCache, config: Config) -> History:
    """Return a copy of the latest history, so that counters go on when a command line changes.

    It also makes room for the new agent, by deleting the histories that have rested longest.
    """
    histories = {}
    for key in cache.stored_keys():
        if key.partition("\nagent ")[0] == _shared_key(config):
            histories[key] = cache.get(key, History) or History()
    latest_first = sorted(histories, key=lambda key: _saved_at(histories[key]), reverse=True)
    for key in latest_first[MAX_AGENTS - 1 :]:
        cache.delete(key)
    if not latest_first:
        return History()
    # Within a boot the uptime gives the order, even if the clock was stepped.
    boot = histories[latest_first[0]].boot
    of_that_boot = [history for history in histories.values() if history.boot == boot]
    latest = max(of_that_boot, key=lambda history: history.uptime or 0)
    # The latest may be that of a rare collection by hand, which has missed most jobs.
    for history in histories.values():
        latest.raise_totals_to(history)
    return latest


def _saved_at(history: History) -> float:
    return (history.boot_time or 0) + (history.uptime or 0)
