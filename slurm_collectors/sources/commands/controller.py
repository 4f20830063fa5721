"""`scontrol show config`, `show licenses` and `show reservation`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...errors import SourceError
from ...model.controller import License, Reservation, sum_licenses
from ...model.snapshot import SectionStatus
from ..tres import resources
from .cells import parse_int
from .foreign import ForeignTextError, refuse_joined_row

CONFIG = ("scontrol", "show", "config")
USERS = ("scontrol", "-o", "show", "assoc_mgr", "flags=users")
LICENSES = ("scontrol", "-o", "show", "licenses")
RESERVATIONS = ("scontrol", "-o", "show", "reservation")

# The rest of `show config` may hold secrets, so it is dropped before anything can record it.
_CONFIG_KEYS = (
    "AccountingStorageTRES",
    "AccountingStorageType",
    "ClusterName",
    "GresTypes",
    "PreemptMode",
    "PreemptParameters",
    "PreemptType",
    "PriorityFlags",
    "PriorityType",
    "PrivateData",
    "SLURM_VERSION",
    "SelectTypeParameters",
    "SlurmUser",
)
# ClusterName             = lab
# SlurmUser               = slurm(64030)
_CONFIG_LINE = re.compile(
    rf"(?:{'|'.join(_CONFIG_KEYS)}) +=(?: (?:\S+, )*\S*)? *|SlurmUser += [^=]+\([0-9]+\)"
)
# scontrol pads each key to one width, so no longer key of its own ends in one of these.
_PADDED_KEY = re.compile("|".join(f"{key:<23} = " for key in _CONFIG_KEYS))
# UserName=ann(1001) DefAccount=lab DefWckey=(null) AdminLevel=Operator
OPERATOR_ROW = re.compile(
    r"UserName=.*?\((\d{1,20})\) DefAccount=.* AdminLevel=(Operator|Administrator)"
)
# LicenseName=matlab Total=10 Used=3 Free=7 Reserved=0 Remote=no
LICENSE_ROW = re.compile(
    r"LicenseName=(.+?) Total=(\d{1,20}) Used=(\d{1,20}) Free=(\d{1,20})\b"
    r"(?: Reserved=(\d{1,20})\b)?(?=(?: +\w+=\S*)* *$)"
)
# ReservationName=course StartTime=1798177454 EndTime=1829713454 Duration=365-00:00:00 Nodes=c07
# NodeCnt=1 CoreCnt=32 Features=(null) PartitionName=(null) Flags=SPEC_NODES TRES=cpu=32 ...
RESERVATION_ROW = re.compile(
    r"ReservationName=(.+?) StartTime=(\S+) EndTime=(\S+) Duration=\S+"
    r" +Nodes=\S* NodeCnt=(\d{1,20}) "
)
_TRES = re.compile(r" TRES=(\S*)")


def config_lines(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines of `scontrol show config` that have a setting which we read."""
    for line in lines:
        if joined := _PADDED_KEY.search(line, 1):
            # The rest of the line may be a secret.
            raise ForeignTextError("scontrol", f"...{joined[0]}...")
        if _CONFIG_LINE.fullmatch(line):
            yield line


def parse_config(lines: Iterable[str], status: SectionStatus) -> dict[str, str]:
    """Return the settings that we read, by their names in lower case."""
    values: dict[str, str] = {}
    for line in config_lines(lines):
        key, _, value = line.partition("=")
        key = key.strip().lower()
        value = value.strip()
        if values.get(key, value) != value:
            # scontrol gives each setting once, and nothing tells which of the two is its own.
            raise ForeignTextError("scontrol", line)
        values[key] = value
    if "clustername" not in values:
        raise SourceError("scontrol show config printed no ClusterName")
    # scontrol leaves the first out with select/linear, and the second came with Slurm 23.02.
    return {"selecttypeparameters": "", "preemptparameters": "", **values}


def is_operator(lines: Iterable[str], uid: int) -> bool:
    return uid in [int(row[1]) for row in map(OPERATOR_ROW.match, lines) if row]


def parse_licenses(lines: Iterable[str], status: SectionStatus) -> list[License]:
    licenses = []
    for line in lines:
        refuse_joined_row(line, "LicenseName=", " Total=")
        if row := LICENSE_ROW.match(line):
            total, used, free = int(row[2]), int(row[3]), int(row[4])
            licenses.append(License(row[1], total, used, free, parse_int(row[5] or "")))
        elif line.strip() and not line.startswith("No licenses configured"):
            status.reject(line, "not a whole license")
    status.rows = len(licenses)
    return sum_licenses(licenses)


def reservation_rows(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines that should be rows, without the further lines of a comment."""
    in_comment = False
    for line in lines:
        refuse_joined_row(line, "ReservationName=", " NodeCnt=")
        if not line.strip() or line == "No reservations in the system":
            continue
        if line.startswith("ReservationName=") and " StartTime=" in line:
            in_comment = " Comment=" in line
            yield line
        elif not in_comment:
            yield line


def parse_reservations(lines: Iterable[str], status: SectionStatus) -> list[Reservation]:
    reservations = []
    for line in reservation_rows(lines):
        row = RESERVATION_ROW.match(line)
        tres = row and _TRES.search(line, row.end() - 1)
        try:
            if not (row and tres):
                raise ValueError("not a whole reservation")
            start, end, cpus = parse_int(row[2]), parse_int(row[3]), resources(tres[1]).cpus
            reservations.append(Reservation(row[1], start, end, int(row[4]), cpus))
        except ValueError as error:
            status.reject(line, error)
    status.rows = len(reservations)
    return reservations
