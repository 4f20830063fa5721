"""What sacctmgr prints of slurmdbd's settings, the account tree and a user's rights.

A site's wrapper may print lines of its own. Such a line is skipped whole. Where it may have run
into one of Slurm's, for want of a line break, the command fails.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...errors import SourceError

_SETTING = re.compile(r"(\w+) += ?(.*)")
_SETTING_THAT_WE_READ = re.compile(r"(PrivateData|SlurmUser|Purge(Job|Event|Resv)After) += ")
_RETENTION = re.compile(r"([0-9]{1,9}) *(hour|day|month|)s?\*?")
_RIGHTS = re.compile(r"(None|Not Set|Operator|Administrator|Unknown)\|([^|]*)")


class Retention(NamedTuple):
    """A setting such as PurgeJobAfter."""

    number: int
    unit: str
    """`months`, `days` or `hours`."""


class Rights(NamedTuple):
    admin_level: str
    coordinated_accounts: list[str]


# PurgeJobAfter          = 30 days
def parse_settings(lines: Iterable[str]) -> dict[str, str]:
    """Return the settings by name. The client's come first, and slurmdbd's replace them."""
    settings = {}
    for line in lines:
        setting = _SETTING_THAT_WE_READ.search(line)
        if setting and setting.start() > 0:
            raise not_slurms("sacctmgr", line)
        parts = _SETTING.fullmatch(line)
        if parts:
            name, value = parts.groups()
            settings[name] = value.strip()
    return settings


# 12 months*
def parse_retention(name: str, text: str) -> Retention | None:
    """Return None if nothing is purged. A star means that the records are archived first."""
    if text.upper() in ("", "NONE", "(NULL)"):
        return None
    parts = _RETENTION.fullmatch(text.lower())
    if not parts:
        raise not_slurms("sacctmgr", f"{name} = {text}")
    number, unit = parts.groups()
    return Retention(int(number), f"{unit or 'month'}s")


# slurm 24.11.5, or slurm-wlm 22.05.8 on Debian
def parse_version(lines: Iterable[str]) -> tuple[int, int] | None:
    """Return the release, such as (24, 11), or None if no line has one."""
    for line in lines:
        parts = re.fullmatch(r"slurm\S* ([0-9]{2})\.([0-9]{2})\.\S+", line)
        if parts:
            year, month = parts.groups()
            return int(year), int(month)
    return None


# physics|science
def parse_parents(lines: Iterable[str]) -> dict[str, str]:
    """Return each account's parent, without the rows that do not hang from the tree."""
    rows = []
    for line in lines:
        if line.count("|") == 1:
            rows.append(line.split("|"))
        elif "|" in line:
            raise not_slurms("sacctmgr", line)
    accounts = {account for account, _ in rows}
    # PrivateData may hide the upper part of the tree, and root's row with it.
    is_whole_tree = any(not parent for _, parent in rows)
    parents = {}
    for account, parent in rows:
        if not account or not parent:
            continue
        if parent == "root" or parent in accounts or not is_whole_tree:
            parents[account] = parent
    return parents


# Operator|physics,arts
def parse_rights(lines: Iterable[str]) -> Rights:
    """Return a user's AdminLevel and coordinated accounts. One that slurmdbd lacks has neither."""
    rights = Rights("", [])
    for line in lines:
        if "|" not in line:
            continue
        parts = _RIGHTS.fullmatch(line)
        if not parts:
            raise not_slurms("sacctmgr", line)
        admin_level, accounts = parts.groups()
        rights = Rights(admin_level, [account for account in accounts.split(",") if account])
    return rights


def not_slurms(command: str, line: str) -> SourceError:
    """Return the error for a line in which a wrapper's text may have run into Slurm's."""
    return SourceError(
        f"{command} printed a line that cannot be read: {line[:200]!r}; if {command} is a wrapper,"
        " send its messages to stderr, or set cli.bin_dir to the folder of Slurm's own commands"
    )
