"""`scontrol show config`, `show licenses` and `show reservation`."""

from __future__ import annotations

import contextlib
import pwd
import re
from collections.abc import Iterable, Iterator, Mapping

from ...errors import SourceError
from ...model.controller import License, Reservation
from ...model.snapshot import Reading
from ...sections import PRIVATE_DATA
from ..tres import resources
from .cells import records_in, whole

CONFIG = ("scontrol", "show", "config")
USERS = ("scontrol", "-o", "show", "assoc_mgr", "flags=users")
LICENSES = ("scontrol", "-o", "show", "licenses")
RESERVATIONS = ("scontrol", "-o", "show", "reservation")

# The rest of `show config` may hold secrets, so it is dropped before anything can record it.
_CONFIG_LINE = re.compile(
    r"(ClusterName|SLURM_VERSION|SelectTypeParameters|AccountingStorage(TRES|Type)|GresTypes"
    r"|Priority(Type|Flags)|PrivateData|SlurmUser) *="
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


def parse_config(lines: Iterable[str], reading: Reading) -> dict[str, str]:
    pairs = (line.partition("=") for line in config_lines(lines))
    values = {key.strip().lower(): value.strip() for key, _, value in pairs}
    if "clustername" not in values:
        raise SourceError("scontrol show config printed no ClusterName")
    # scontrol leaves the line out where there are none, as with select/linear.
    return {"selecttypeparameters": "", **values}


def hidden_from(uid: int, values: Mapping[str, str]) -> list[str]:
    """The words of PrivateData that bind this user, unless they are an operator."""
    slurm_user, private = values.get("slurmuser", ""), values.get("privatedata", "").lower()
    with contextlib.suppress(KeyError):
        slurm_user = str(pwd.getpwnam(slurm_user).pw_uid)
    # scontrol gives `slurm(64030)`; slurm.conf, a name or a number.
    if uid == 0 or slurm_user.rstrip(")").rpartition("(")[2] == str(uid):
        return []
    # Slurm looks for each word, in the singular, anywhere in the value.
    words = dict.fromkeys(word for each in PRIVATE_DATA.values() for word in each)
    return [word for word in words if word.rstrip("s") in private or "all" in private]


def is_operator(lines: Iterable[str], uid: int) -> bool:
    """PrivateData hides nothing from an operator or an administrator."""
    return uid in [int(row[1]) for row in map(OPERATOR_ROW.match, lines) if row]


def parse_licenses(lines: Iterable[str], reading: Reading) -> list[License]:
    licenses: dict[str, License] = {}
    for line in lines:
        row = LICENSE_ROW.match(line)
        if row:
            total, used, free = int(row[2]), int(row[3]), int(row[4])
            # A hierarchical resource has a row for each set of nodes.
            sums = licenses.setdefault(row[1], License(row[1], 0, 0, 0))
            sums.configured += total
            sums.used += used
            sums.free += free
            if row[5]:
                sums.reserved = (sums.reserved or 0) + int(row[5])
            reading.rows += 1
        elif line.strip() and not line.startswith("No licenses configured"):
            reading.reject(line, "not a whole licence")
    return list(licenses.values())


def reservation_rows(lines: Iterable[str]) -> Iterator[str]:
    return records_in(lines, "ReservationName=", " StartTime=")


def parse_reservations(lines: Iterable[str], reading: Reading) -> list[Reservation]:
    reservations = []
    for line in reservation_rows(lines):
        row = RESERVATION_ROW.match(line)
        tres = row and _TRES.search(line, row.end() - 1)
        try:
            if not (row and tres):
                raise ValueError("not a whole reservation")
            start, end, cpus = whole(row[2]), whole(row[3]), resources(tres[1]).cpus
            reservations.append(Reservation(row[1], start, end, int(row[4]), cpus))
        except ValueError as error:
            reading.reject(line, error)
    reading.rows = len(reservations)
    return reservations
