"""`sshare`."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.controller import Share, inherit_shares
from ...model.snapshot import SectionStatus
from .cells import parse_float, parse_int

_FIELDS = "Account,User,Partition,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare"
# Without -m, the associations of one user in several partitions are folded into one row.
SHARES = ("sshare", "-a", "-m", "-n", "-P", "-o", f"{_FIELDS},LevelFS")


def parse_shares(lines: Iterable[str], status: SectionStatus) -> list[Share]:
    shares, inheriting = [], []
    # The account at each depth above this row. Depth is the number of leading spaces.
    ancestors: dict[int, str] = {}
    for line in filter(None, lines):
        depth = len(line) - len(line.lstrip(" "))
        account, *cells = line[depth:].split("|")
        if cells and not cells[0]:
            ancestors = {level: name for level, name in ancestors.items() if level < depth}
            ancestors[depth] = account
        try:
            user, partition, raw_shares, *figures = cells
            norm, usage, norm_usage, effective, fairshare, level_fs = map(parse_float, figures)
            raw = None if raw_shares == "parent" else parse_int(raw_shares)
        except ValueError as error:
            status.reject(line, error)
            continue
        parent = "" if user else ancestors.get(depth - 1, "")
        numbers = (raw, norm, usage, norm_usage, effective, fairshare, level_fs)
        share = Share(account, user, partition, parent, *numbers)
        shares.append(share)
        if raw_shares == "parent":
            inheriting.append(share)
    inherit_shares(shares, inheriting)
    status.rows = len(shares)
    return shares
