"""Rewrites the answers about single jobs with stand-ins, as anonymizers.py does the others."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ... import hostlists
from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..jobs import reason_of, user_of
from ..stand_ins import StandIns
from . import job_requests, priorities
from .jobs import SEPARATOR

# No user's text is left in a row, so this mark need not be a secret.
_MARK = f"{SEPARATOR}~{0:012x}"
_HOSTLISTS = ("NodeList", "SchedNodes", "ReqNodes", "ExcNodes")
# afterok:2(unfulfilled),afterany:9_*+10(failed)?singleton(unfulfilled)
_DEPENDENCY_ITEM = r"(?:singleton|(?:after[a-z]*|expand):[0-9_*+:]+)(?:\([a-z]+\))?"
_DEPENDENCY = re.compile(rf"{_DEPENDENCY_ITEM}(?:[,?]{_DEPENDENCY_ITEM})*")
# The names in a constraint such as [rack1*2&(intel|amd)], without the count after a star.
_FEATURE = re.compile(r"(?P<count>\*[0-9]+)|[^&|,*()\[\]]+")
_UNSET = ("", "(null)")


def request_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    """Yield each job that can be read, with stand-ins for its name and all other free text."""
    for cells in job_requests.job_cells(lines):
        try:
            row = job_requests.row_of(cells)
            job_requests.job_request(row)
            _replace_names(row, stand_ins)
        except ValueError:
            continue
        yield "".join(cell + _MARK for cell in row.values())


def _replace_names(row: job_requests.Row, stand_ins: StandIns) -> None:
    row["UserName"] = stand_ins.of("user", user_of(row["UserName"], int(row["UserID"])))
    row["UserID"] = str(stand_ins.uid(row["UserID"]))
    row["Account"] = stand_ins.of("account", row["Account"])
    row["Reservation"] = _each("reservation", row["Reservation"].split(","), stand_ins)
    row["Name"] = stand_ins.of("job", row["Name"])
    row["Reason"] = reason_of(row["Reason"])
    row["Feature"] = _features(row["Feature"], stand_ins)
    for field in ("tres-alloc", "Licenses"):
        row[field] = _without_servers(row[field], stand_ins)
    for field in _HOSTLISTS:
        row[field] = _nodes(row[field], stand_ins)
    if not _DEPENDENCY.fullmatch(row["Dependency"]):
        row["Dependency"] = stand_ins.of("dependency", row["Dependency"])


def _each(kind: str, names: list[str], stand_ins: StandIns) -> str:
    return ",".join(stand_ins.of(kind, name) for name in names)


def _nodes(hostlist: str, stand_ins: StandIns) -> str:
    if hostlist in _UNSET:
        return hostlist
    return _each("node", hostlists.expand(hostlist), stand_ins)


def _features(constraint: str, stand_ins: StandIns) -> str:
    if constraint in _UNSET:
        return constraint

    def replace(match: re.Match[str]) -> str:
        return match["count"] or stand_ins.of("feature", match[0])

    return _FEATURE.sub(replace, constraint)


def _without_servers(text: str, stand_ins: StandIns) -> str:
    """Return a list such as `matlab@flexlm.example.org:3` with stand-ins, and with its counts."""
    parts = re.split(r"([:;|*])", text)
    return "".join(stand_ins.without_license_servers(part) for part in parts)


def priority_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    """Yield sprio's rows, which name only partitions and TRES."""
    status = SectionStatus()
    priorities.parse_priorities(lines, status, raw_ids=())
    if status.rejected and not status.rows:
        raise SourceError("sprio's answer has no row that can be read")
    for line in filter(priorities.is_row, lines):
        yield stand_ins.without_license_servers(line)
