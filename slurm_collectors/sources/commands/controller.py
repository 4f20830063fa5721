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
    "AccountingStorageEnforce",
    "AccountingStorageTRES",
    "AccountingStorageType",
    "ClusterName",
    "GresTypes",
    "PreemptMode",
    "PreemptParameters",
    "PreemptType",
    "PriorityDecayHalfLife",
    "PriorityFlags",
    "PriorityType",
    "PriorityUsageResetPeriod",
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
    r"UserName=.*?\((?P<uid>\d{1,20})\) DefAccount=.* AdminLevel=(?P<level>Operator|Administrator)"
)
# LicenseName=matlab Total=10 Used=3 Free=7 Reserved=0, and then nothing but further fields
LICENSE_ROW = re.compile(
    r"LicenseName=(?P<name>.+?) Total=(?P<total>\d{1,20}) Used=(?P<used>\d{1,20})"
    r" Free=(?P<free>\d{1,20})\b(?: Reserved=(?P<reserved>\d{1,20})\b)?(?=(?: +\w+=\S*)* *$)"
)
# ReservationName=course StartTime=1798177454 EndTime=1829713454 Duration=365-00:00:00 Nodes=c07
#   NodeCnt=1
RESERVATION_ROW = re.compile(
    r"ReservationName=(?P<name>.+?) StartTime=(?P<start>\S+) EndTime=(?P<end>\S+) Duration=\S+"
    r" +Nodes=\S* NodeCnt=(?P<node_count>\d{1,20}) "
)
# TRES=cpu=32
_TRES = re.compile(r" TRES=(?P<tres>\S*)")


def config_lines(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines of `scontrol show config` that have a setting which we read."""
    for line in lines:
        joined = _PADDED_KEY.search(line, 1)
        if joined:
            # Text stands before the key. It is not quoted, since it may be a secret.
            raise ForeignTextError("scontrol", f"...{joined[0]}...")
        if _CONFIG_LINE.fullmatch(line):
            yield line


# ClusterName             = lab
# PrivateData             = none
def parse_config(lines: Iterable[str], status: SectionStatus) -> dict[str, str]:
    """Return the settings that we read, by their names in lower case."""
    values: dict[str, str] = {}
    for line in config_lines(lines):
        key, _, value = line.partition("=")
        key = key.strip().lower()
        value = value.strip()
        if key in values and values[key] != value:
            # scontrol gives each setting once, and nothing tells which of the two is its own.
            raise ForeignTextError("scontrol", line)
        values[key] = value
    if "clustername" not in values:
        raise SourceError("scontrol show config printed no ClusterName")
    # scontrol leaves the first out with select/linear, and the second came with Slurm 23.02.
    return {"selecttypeparameters": "", "preemptparameters": "", **values}


# UserName=root(0) DefAccount=root DefWckey= AdminLevel=Administrator
def is_operator(lines: Iterable[str], uid: int) -> bool:
    """Return whether the answer to USERS lists the uid as an operator or an administrator."""
    operators = set()
    for line in lines:
        row = OPERATOR_ROW.match(line)
        if row:
            operators.add(int(row["uid"]))
    return uid in operators


# LicenseName=matlab Total=10 Used=3 Free=7 Reserved=0 Remote=no
def parse_licenses(lines: Iterable[str], status: SectionStatus) -> list[License]:
    """Return the licenses, with rows of the same name added up."""
    licenses = []
    for line in lines:
        refuse_joined_row(line, "LicenseName=", " Total=")
        row = LICENSE_ROW.match(line)
        if row:
            total = int(row["total"])
            used = int(row["used"])
            free = int(row["free"])
            reserved = parse_int(row["reserved"] or "")
            licenses.append(License(row["name"], total, used, free, reserved))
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


# ReservationName=course StartTime=1798177454 EndTime=1829713454 Duration=365-00:00:00 Nodes=c07
#   NodeCnt=1 CoreCnt=32 Features=(null) PartitionName=(null) Flags=SPEC_NODES TRES=cpu=32 ...
def parse_reservations(lines: Iterable[str], status: SectionStatus) -> list[Reservation]:
    """Return each reservation, whether or not it has started."""
    reservations = []
    for line in reservation_rows(lines):
        try:
            reservations.append(_reservation(line))
        except ValueError as error:
            status.reject(line, error)
    status.rows = len(reservations)
    return reservations


def _reservation(line: str) -> Reservation:
    """Return the reservation in one row. Raises ValueError if it is unreadable."""
    row = RESERVATION_ROW.match(line)
    reserved = _TRES.search(line, row.end() - 1) if row else None
    if not row or not reserved:
        raise ValueError("not a whole reservation")
    return Reservation(
        name=row["name"],
        start=parse_int(row["start"]),
        end=parse_int(row["end"]),
        nodes=int(row["node_count"]),
        cpus=resources(reserved["tres"]).cpus,
    )
