"""Keeps a history for each agent on the node, so that each one's means cover its own interval."""

from __future__ import annotations

import os
import sys
from binascii import crc32

from ...config import Config
from ...errors import StateError
from ...state.cache import StateCache
from .history import History
from .stored_history import StoredHistory

MAX_AGENTS = 8
_BEFORE_CHECKSUM = "\nagent "


def history_key(config: Config) -> str:
    """Return this agent's key in the cache. An agent is a command line with a config."""
    command = list(sys.argv)
    if command:
        command[0] = os.path.basename(command[0])
    # A config file stays the same agent's when it is edited.
    config_name = config.path or (config.node_name, config.local_jobs.by)
    checksum = crc32(ascii((command, config_name)).encode())
    return f"{_key_prefix(config)}{_BEFORE_CHECKSUM}{checksum:08x}"


def _key_prefix(config: Config) -> str:
    """Return how all agents' keys begin. It is the whole key of a history of format 1."""
    return f"local_jobs {config.local_jobs.root}"


def inherit_history(cache: StateCache, config: Config) -> History:
    """Return a copy of the latest history, so that counters go on when a command line changes.

    It also makes room for the new agent, by deleting the histories that have rested longest.
    Raises StateError if the histories cannot be read.
    """
    if cache.is_locked:
        # The file may have this agent's history, which a new one would overwrite in a moment.
        raise StateError(cache.problem)
    histories = {}
    for key in cache.stored_keys():
        if key.partition(_BEFORE_CHECKSUM)[0] == _key_prefix(config):
            histories[key] = StoredHistory(cache, key).load() or History()
    if not histories:
        return History()
    latest_first = sorted(histories, key=lambda key: _saved_at(histories[key]), reverse=True)
    for key in latest_first[MAX_AGENTS - 1 :]:
        cache.delete(key)
    # Within a boot the uptime gives the order, even if the clock was stepped.
    last_boot = histories[latest_first[0]].boot
    of_last_boot = [history for history in histories.values() if history.boot == last_boot]
    latest = max(of_last_boot, key=lambda history: history.uptime or 0)
    # The latest may be that of a rare collection by hand, which has missed most jobs.
    for history in histories.values():
        latest.raise_totals_to(history)
    return latest


def _saved_at(history: History) -> float:
    """Return the wall clock's time at the history's last sample."""
    return (history.boot_time or 0) + (history.uptime or 0)
