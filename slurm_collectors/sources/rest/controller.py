"""`/shares`, `/licenses` and `/reservations`."""

from __future__ import annotations

from msgspec import Struct

from ...model.controller import License, Reservation, Share, inherit_shares, sum_licenses
from ...model.snapshot import SectionStatus
from ..tres import resources
from .decode import Envelope, Number, Text, Words, member, parse_float, parse_int, rows, words

_USE_PARENT = 0x7FFFFFFF
_NO_FACTORS = (
    "slurmrestd gives every user a fair-share factor of 0, so the factors are left out; before"
    " Slurm 25.11 it has none under NO_FAIR_TREE or DEPTH_OBLIVIOUS, where `source: cli` has them"
)


class _FairShare(Struct):
    factor: Number
    level: Number


class _Share(Struct):
    name: str
    parent: Text
    partition: Text
    type: Words
    shares: Number
    shares_normalized: Number
    usage: Number
    usage_normalized: Number
    effective_usage: Number
    fairshare: _FairShare


class _License(Struct, rename="pascal"):
    license_name: str
    total: int
    used: int
    free: int
    reserved: Number = None


class _Reservation(Struct):
    name: str
    start_time: Number
    end_time: Number
    node_count: Number
    tres: Text


def parse_shares(members: Envelope, status: SectionStatus) -> list[Share]:
    inner = member(members, "shares", Envelope)
    shares = rows(inner, "shares", _Share, _share, status)
    _drop_unset_figures(shares, status)
    inheriting = [share for share in shares if share.raw_shares == _USE_PARENT]
    for share in inheriting:
        share.raw_shares = share.level_fs = None
    inherit_shares(shares, inheriting)
    return shares


def _drop_unset_figures(shares: list[Share], status: SectionStatus) -> None:
    """Take out the zeros that stand for figures which the controller has not worked out.

    Before v0.0.45 no answer names the algorithm, but the figures do. Fair Tree gives root no
    level, and an association with shares one above 0. Under either algorithm, a user with shares
    has a factor above 0.
    """
    with_shares = [share for share in shares if share.norm_shares]
    if with_shares and all(share.level_fs == 0 for share in shares):
        for share in shares:
            share.level_fs = None
    users = [share for share in shares if share.user and share.fairshare is not None]
    has_user_with_shares = any(share.norm_shares for share in users)
    if has_user_with_shares and all(share.fairshare == 0 for share in users):
        # We cannot work it out as sshare does, since FairShareDampeningFactor is not served.
        for share in users:
            share.fairshare = None
        status.partial = status.partial or _NO_FACTORS


def _share(row: _Share) -> Share:
    is_user, parent = "USER" in words(row.type), row.parent or ""
    return Share(
        account=parent if is_user else row.name,
        user=row.name if is_user else "",
        partition=row.partition or "",
        parent="" if is_user else parent,
        raw_shares=parse_int(row.shares),
        norm_shares=_as_sshare(row.shares_normalized),
        raw_usage=_as_sshare(row.usage),
        norm_usage=_as_sshare(row.usage_normalized),
        effective_usage=_as_sshare(row.effective_usage),
        # An account has no factor, though slurmrestd gives it 0.
        fairshare=_as_sshare(row.fairshare.factor) if is_user else None,
        level_fs=_as_sshare(row.fairshare.level),
    )


def _as_sshare(value: Number) -> float | None:
    """Six decimals, so that a series does not change with its source."""
    number = parse_float(value)
    return None if number is None else round(float(number), 6)


def parse_licenses(members: Envelope, status: SectionStatus) -> list[License]:
    def build(row: _License) -> License:
        reserved = None if row.reserved is None else parse_int(row.reserved) or 0
        return License(row.license_name, row.total, row.used, row.free, reserved)

    return sum_licenses(rows(members, "licenses", _License, build, status))


def parse_reservations(members: Envelope, status: SectionStatus) -> list[Reservation]:
    return rows(members, "reservations", _Reservation, _reservation, status)


def _reservation(row: _Reservation) -> Reservation:
    start, end = parse_int(row.start_time) or None, parse_int(row.end_time) or None
    nodes, cpus = parse_int(row.node_count) or 0, resources(row.tres or "").cpus
    return Reservation(row.name, start, end, nodes, cpus)
