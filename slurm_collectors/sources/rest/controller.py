"""`/shares`, `/licenses` and `/reservations`."""

from __future__ import annotations

from msgspec import Struct

from ...model.controller import License, Reservation, Share
from ...model.snapshot import Reading
from ..shares import inherit_shares
from ..tres import resources
from .decode import Envelope, Number, Text, Words, member, real, rows, whole, words

_USE_PARENT = 0x7FFFFFFF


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


def parse_shares(members: Envelope, reading: Reading) -> list[Share]:
    inner = member(members, "shares", Envelope)
    shares = list(rows(inner, "shares", _Share, _share, reading))
    inheriting = [share for share in shares if share.raw_shares == _USE_PARENT]
    for share in inheriting:
        share.raw_shares = share.level_fs = None
    inherit_shares(shares, inheriting)
    reading.rows = len(shares)
    return shares


def _share(row: _Share) -> Share:
    is_user, parent = "USER" in words(row.type), row.parent or ""
    return Share(
        account=parent if is_user else row.name,
        user=row.name if is_user else "",
        partition=row.partition or "",
        parent="" if is_user else parent,
        raw_shares=whole(row.shares),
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
    number = real(value)
    return None if number is None else round(float(number), 6)


def parse_licenses(members: Envelope, reading: Reading) -> list[License]:
    licenses: dict[str, License] = {}
    for row in rows(members, "licenses", _License, lambda row: row, reading):
        # A hierarchical resource has a row for each set of nodes.
        sums = licenses.setdefault(row.license_name, License(row.license_name, 0, 0, 0))
        sums.configured += row.total
        sums.used += row.used
        sums.free += row.free
        if row.reserved is not None:
            sums.reserved = (sums.reserved or 0) + (whole(row.reserved) or 0)
        reading.rows += 1
    return list(licenses.values())


def parse_reservations(members: Envelope, reading: Reading) -> list[Reservation]:
    reservations = list(rows(members, "reservations", _Reservation, _reservation, reading))
    reading.rows = len(reservations)
    return reservations


def _reservation(row: _Reservation) -> Reservation:
    start, end = whole(row.start_time) or None, whole(row.end_time) or None
    nodes, cpus = whole(row.node_count) or 0, resources(row.tres or "").cpus
    return Reservation(row.name, start, end, nodes, cpus)
