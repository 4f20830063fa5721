"""`sacctmgr show qos`: the options that decide how a QOS's limits apply, which assoc_mgr omits."""

from __future__ import annotations

from collections.abc import Iterable

from ...config import Config
from ...errors import SourceError
from ...model.limits import QosOptions
from ...model.snapshot import SectionStatus
from ..io import Chunks
from ..process import CommandError
from ..tres import amount
from . import runner
from .cells import names, parse_float
from .limits import scale_of

_MEMBER_LIMITS = (
    "MaxJobsPerUser",
    "MaxJobsAccruePerUser",
    "MaxSubmitJobsPerUser",
    "MaxTRESPerUser",
    "MaxJobsPerAccount",
    "MaxJobsAccruePerAccount",
    "MaxSubmitJobsPerAccount",
    "MaxTRESPerAccount",
)
_FIELDS = ("Name", "Flags", "UsageFactor", *_MEMBER_LIMITS, "LimitFactor")


def ask(config: Config, deadline: float) -> Chunks:
    """Yield sacctmgr's answer. Slurm 20.11 refuses LimitFactor, and is asked again without it."""
    try:
        answer = list(runner.run(config.cli, _command(_FIELDS), deadline))
    except CommandError as error:
        if "limitfactor" not in error.stderr.lower():
            raise
        answer = list(runner.run(config.cli, _command(_FIELDS[:-1]), deadline))
    yield from answer


def _command(fields: Iterable[str]) -> tuple[str, ...]:
    return ("sacctmgr", "-nP", "show", "qos", f"format={','.join(fields)}")


# high|OverPartQOS,NoDecay|2.000000|4|||cpu=64,mem=20G|||||1.500000
def parse_qos_options(lines: Iterable[str], status: SectionStatus) -> dict[str, QosOptions]:
    """Return the options of each QOS, by its name."""
    options = {}
    for line in lines:
        if not is_qos_row(line):
            # Such as a wrapper's notice. A QOS that is lost with it counts as unknown.
            continue
        row = dict(zip(_FIELDS, line.split("|")))
        try:
            options[row["Name"]] = _options(row)
        except ValueError as error:
            raise SourceError(
                f"sacctmgr printed a QOS that cannot be read ({error}): {line[:200]!r}"
            ) from None
    if not options:
        raise SourceError("sacctmgr lists no QOS")
    status.rows = len(options)
    return options


def is_qos_row(line: str) -> bool:
    """Return whether a line has the cells that were asked for, with or without LimitFactor."""
    return line.count("|") + 1 in (len(_FIELDS), len(_FIELDS) - 1)


def _options(row: dict[str, str]) -> QosOptions:
    options = QosOptions(flags=list(names(row["Flags"].lower())))
    usage_factor = parse_float(row["UsageFactor"])
    if usage_factor is not None and usage_factor >= 0:
        options.usage_factor = usage_factor
    options.limit_factor = parse_float(row.get("LimitFactor", ""))
    for name in _MEMBER_LIMITS:
        if row[name]:
            options.member_limits[name] = amounts_by_tres(row[name])
    return options


# cpu=64,mem=20G, or a bare 4
def amounts_by_tres(text: str) -> dict[str, int]:
    """Return each amount by its TRES, with memory in bytes. Raises ValueError if unreadable."""
    amounts = {}
    for item in names(text):
        tres, _, count = item.rpartition("=")
        amounts[tres] = amount(count, scale_of(tres))
    return amounts
