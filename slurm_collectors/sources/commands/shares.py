"""`sshare`: each association's shares, usage and fair-share factor."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...model.controller import Share
from ...model.shares import inherit_shares
from ...model.snapshot import SectionStatus
from .cells import parse_float, parse_int
from .foreign import ForeignTextError, is_masked

_FIELDS = "Account,User,Partition,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare"
# Without -m, the associations of one user in several partitions are folded into one row.
SHARES = ("sshare", "-a", "-m", "-n", "-P", "-o", f"{_FIELDS},LevelFS")

# More than Slurm's longest names need, and it keeps the search short.
_MAX_ROW_LENGTH = 4096
# The fields of SHARES. `figures` are the six from NormShares on, and `usage` is RawUsage.
_ROW = re.compile(
    r"(?P<indent> *)(?P<account>[^ ].*?)\|(?P<user>[^|]*)\|(?P<partition>[^|]*)"
    r"\|(?P<shares>[^|]*)\|(?P<figures>[^|]*\|(?P<usage>[^|]*)(?:\|[^|]*){4})"
)


def split_row(line: str) -> re.Match[str] | None:
    """Return the parts of a line that has the shape of a row, or None for any other line."""
    if len(line) > _MAX_ROW_LENGTH or is_masked(line):
        return None
    row = _ROW.fullmatch(line)
    # One of the two is enough, so that a row with one unreadable figure is still known as a row.
    if row and (row["shares"].isdecimal() or row["usage"].isdecimal()):
        return row
    return None


# root||||0.000000|7492||1.000000||
#  arts|||40|0.396040|235|0.031496|0.031496||12.574257
#   arts|user4|gpu|3|0.750000|235|0.031496|1.000000|0.833333|0.750000
def parse_shares(lines: Iterable[str], status: SectionStatus) -> list[Share]:
    """Return each association. An account's parent is the account above it with less indent."""
    shares = []
    tree = _Tree()
    for line in lines:
        if not line:
            continue
        row = split_row(line)
        if row is None:
            status.reject(line, "not a row of sshare")
            continue
        # An account with an unreadable figure is still the parent of those below it.
        parent = tree.add(row)
        try:
            share = share_of(row, parent)
        except ValueError as error:
            status.reject(line, error)
            continue
        shares.append(share)
    inherit_shares(shares)
    status.rows = len(shares)
    return shares


def share_of(row: re.Match[str], parent: str) -> Share:
    """Return a row's association. Raises ValueError if it is unreadable."""
    if "|" in row["account"]:
        raise ValueError("it has more fields than sshare was asked for")
    uses_parent = row["shares"] == "parent"
    raw_shares = None
    if not uses_parent:
        raw_shares = parse_int(row["shares"])
    figures = [parse_float(cell) for cell in row["figures"].split("|")]
    norm_shares, raw_usage, norm_usage, effective_usage, fairshare, level_fs = figures
    return Share(
        row["account"],
        row["user"],
        row["partition"],
        parent,
        raw_shares,
        norm_shares,
        raw_usage,
        norm_usage,
        effective_usage,
        fairshare,
        level_fs,
        uses_parent,
    )


class _Tree:
    """The accounts so far, which give a row its parent and show where text has joined a row."""

    def __init__(self) -> None:
        # The last account and those above it. The deepest was added last.
        self._account_at_depth: dict[int, str] = {}
        self._accounts: set[str] = set()

    def add(self, row: re.Match[str]) -> str:
        """Take in a row, and return its parent account, which is empty for root and for a user."""
        if self._is_joined(row):
            raise ForeignTextError("sshare", row.string)
        if row["user"]:
            return ""
        depth = len(row["indent"])
        path = self._account_at_depth
        while path and next(reversed(path)) >= depth:
            path.popitem()
        path[depth] = row["account"]
        self._accounts.add(row["account"])
        return path.get(depth - 1, "")

    def _is_joined(self, row: re.Match[str]) -> bool:
        """Return whether other text has become the start of a row's account."""
        account = row["account"]
        if not row["shares"]:
            # Only the root of the tree has no shares.
            return bool(row["indent"]) or account != "root" or bool(row["user"])
        if "root" not in self._accounts:
            # Under PrivateData a user gets rows without their tree, and the section is partial.
            return False
        if not row["indent"]:
            # Every row below root is indented, so text before it ends up before a space.
            return " " in account
        if row["user"] and account not in self._accounts:
            # A user's account has a row of its own, so one of the two names has been changed.
            return " " in account or any(name.endswith(f" {account}") for name in self._accounts)
        return False
