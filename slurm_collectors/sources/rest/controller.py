"""The controller's short lists: `/shares`, `/licenses` and `/reservations`."""

from __future__ import annotations

from msgspec import Struct

from ...errors import UnsupportedError
from ...model.controller import License, Reservation, Share, sum_licenses
from ...model.shares import inherit_shares
from ...model.snapshot import SectionStatus
from ..tres import resources
from .decode import Envelope, read_member, read_rows
from .values import Number, Text, Words, parse_float, parse_int, parse_words

# SLURMDB_FS_USE_PARENT, the raw shares of an association with `fairshare=parent`.
_USE_PARENT = 0x7FFFFFFF
_SSHARE_DECIMALS = 6
_NO_FACTORS = (
    "slurmrestd gives every user a fair-share factor of 0, so the factors are left out; before"
    " Slurm 25.11 it has none under NO_FAIR_TREE or DEPTH_OBLIVIOUS, where `source: cli` has them"
)


class _FairShare(Struct):
    factor: Number
    level: Number


class _ShareRow(Struct):
    name: str
    """A user's or an account's, as `type` says."""
    parent: Text
    partition: Text
    type: Words
    shares: Number
    shares_normalized: Number
    usage: Number
    usage_normalized: Number
    effective_usage: Number
    fairshare: _FairShare


# {"shares": {"shares": [
#     {"name": "user1", "parent": "physics", "partition": "", "type": ["USER"],
#      "shares": {"number": 5}, "shares_normalized": {"number": 1.0},
#      "usage": 0, "effective_usage": {"number": 0.0},
#      "fairshare": {"factor": {"number": 0.0}, "level": {"number": 0.0}}}]}}
def parse_shares(answer: Envelope, status: SectionStatus) -> list[Share]:
    """Return the fair-share figures of each association, as sshare would give them."""
    inner = read_member(answer, "shares", Envelope)
    shares = read_rows(inner, "shares", _ShareRow, _share, status)
    # Before v0.0.45 no answer names the PriorityType, and priority/basic gives factors of 0.
    if shares and all(share.norm_shares is None for share in shares):
        raise UnsupportedError("no association has NormShares; priority/basic has no fair-share")
    _drop_unset_levels(shares)
    _drop_unset_factors(shares, status)
    for share in shares:
        if share.raw_shares == _USE_PARENT:
            share.uses_parent = True
            share.level_fs = None
    inherit_shares(shares)
    return shares


def _share(row: _ShareRow) -> Share:
    if "USER" in parse_words(row.type):
        account = row.parent or ""
        user = row.name
        parent = ""
        factor = _rounded_like_sshare(row.fairshare.factor)
    else:
        account = row.name
        user = ""
        parent = row.parent or ""
        # An account has no factor, though slurmrestd gives it 0.
        factor = None
    return Share(
        account=account,
        user=user,
        partition=row.partition or "",
        parent=parent,
        raw_shares=parse_int(row.shares),
        norm_shares=_rounded_like_sshare(row.shares_normalized),
        raw_usage=_rounded_like_sshare(row.usage),
        norm_usage=_rounded_like_sshare(row.usage_normalized),
        effective_usage=_rounded_like_sshare(row.effective_usage),
        fairshare=factor,
        level_fs=_rounded_like_sshare(row.fairshare.level),
    )


def _rounded_like_sshare(value: Number) -> float | None:
    """Return the number with sshare's decimals, so that a series is the same from each source."""
    number = parse_float(value)
    return None if number is None else round(float(number), _SSHARE_DECIMALS)


def _drop_unset_levels(shares: list[Share]) -> None:
    """Take out LevelFS if it is 0 throughout, which means that the algorithm is not Fair Tree.

    Before v0.0.45 no answer names the algorithm, but the figures do. Fair Tree gives root no
    level, and an association with shares one above 0.
    """
    has_shares = any(share.norm_shares for share in shares)
    if has_shares and all(share.level_fs == 0 for share in shares):
        for share in shares:
            share.level_fs = None


def _drop_unset_factors(shares: list[Share], status: SectionStatus) -> None:
    """Take out the users' factors if all are 0, which means that the controller has none.

    Under either algorithm, a user with shares has a factor above 0. We cannot work it out as
    sshare does, since FairShareDampeningFactor is not served.
    """
    users = [share for share in shares if share.user and share.fairshare is not None]
    has_shares = any(share.norm_shares for share in users)
    if has_shares and all(share.fairshare == 0 for share in users):
        for share in users:
            share.fairshare = None
        if not status.partial:
            status.partial = _NO_FACTORS


class _LicenseRow(Struct, rename="pascal"):
    license_name: str
    total: int
    used: int
    free: int
    reserved: Number = None


# {"licenses": [{"LicenseName": "ansys", "Total": 4, "Used": 0, "Free": 4, "Reserved": 0}]}
def parse_licenses(answer: Envelope, status: SectionStatus) -> list[License]:
    """Return the counts of each license. Rows of one name are added up."""
    return sum_licenses(read_rows(answer, "licenses", _LicenseRow, _license, status))


def _license(row: _LicenseRow) -> License:
    reserved = None
    if row.reserved is not None:
        reserved = parse_int(row.reserved) or 0
    return License(
        name=row.license_name, configured=row.total, used=row.used, free=row.free, reserved=reserved
    )


class _ReservationRow(Struct):
    name: str
    start_time: Number
    end_time: Number
    node_count: Number
    tres: Text


# {"reservations": [{"name": "course", "node_count": 1, "tres": "cpu=32",
#                    "start_time": {"number": 1798372141}, "end_time": {"number": 1829908141}}]}
def parse_reservations(answer: Envelope, status: SectionStatus) -> list[Reservation]:
    """Return the reservations, those that have not begun included."""
    return read_rows(answer, "reservations", _ReservationRow, _reservation, status)


def _reservation(row: _ReservationRow) -> Reservation:
    return Reservation(
        name=row.name,
        start=parse_int(row.start_time) or None,
        end=parse_int(row.end_time) or None,
        nodes=parse_int(row.node_count) or 0,
        cpus=resources(row.tres or "").cpus,
    )
