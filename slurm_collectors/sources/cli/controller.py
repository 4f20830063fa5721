"""`scontrol show config`, `show licenses` and `show reservation`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...errors import SourceError
from ...model.controller import License, Reservation, sum_licenses
from ...model.snapshot import SectionStatus
from ..tres import resources
from .cells import parse_int, records_in

CONFIG = ("scontrol", "show", "config")
USERS = ("scontrol", "-o", "show", "assoc_mgr", "flags=users")
LICENSES = ("scontrol", "-o", "show", "licenses")
RESERVATIONS = ("scontrol", "-o", "show", "reservation")

# The rest of `show config` may hold secrets, so it is dropped before anything can record it.
_CONFIG_LINE = re.compile(
    r"(ClusterName|SLURM_VERSION|SelectTypeParameters|AccountingStorage(TRES|Type)|GresTypes"
    r"|Priority(Type|Flags)|Preempt(Type|Mode|Parameters)|PrivateData|SlurmUser) *="
)
OPERATOR_ROW = re.compile(
    r"UserName=.*?\((\d{1,20})\) DefAccount=.* AdminLevel=(Operator|Administrator)"
)
LICENSE_ROW = re.compile(
    r"LicenseName=(.+?) Total=(\d{1,20}) Used=(\d{1,20}) Free=(\d{1,20})\b"
    r"(?: Reserved=(\d{1,20})\b)?"
)
RESERVATION_ROW = re.compile(
    r"ReservationName=(.+?) StartTime=(\S+) EndTime=(\S+) Duration=\S+"
    r" +Nodes=\S* NodeCnt=(\d{1,20}) "
)
_TRES = re.compile(r" TRES=(\S*)")


def config_lines(lines: Iterable[str]) -> Iterator[str]:
    return filter(_CONFIG_LINE.match, lines)


def parse_config(lines: Iterable[str], status: SectionStatus) -> dict[str, str]:
    pairs = (line.partition("=") for line in config_lines(lines))
    values = {key.strip().lower(): value.strip() for key, _, value in pairs}
    if "clustername" not in values:
        raise SourceError("scontrol show config printed no ClusterName")
    # scontrol leaves the first out with select/linear, and the second came with Slurm 23.02.
    return {"selecttypeparameters": "", "preemptparameters": "", **values}


def is_operator(lines: Iterable[str], uid: int) -> bool:
    return uid in [int(row[1]) for row in map(OPERATOR_ROW.match, lines) if row]


def parse_licenses(lines: Iterable[str], status: SectionStatus) -> list[License]:
    licenses = []
    for line in lines:
        if row := LICENSE_ROW.match(line):
            total, used, free = int(row[2]), int(row[3]), int(row[4])
            licenses.append(License(row[1], total, used, free, parse_int(row[5] or "")))
        elif line.strip() and not line.startswith("No licenses configured"):
            status.reject(line, "not a whole license")
    status.rows = len(licenses)
    return sum_licenses(licenses)


def reservation_rows(lines: Iterable[str]) -> Iterator[str]:
    return records_in(lines, "ReservationName=", " StartTime=")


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
