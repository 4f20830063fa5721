"""`usage import`: the six CSV files of the gpu-hours tool, as the ledger's opening balance."""

from __future__ import annotations

import csv
import io
import logging
import re
import time
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from ..config import Config
from ..errors import ConfigError
from ..files import decode_text
from ..model.usage import HOUR, Amounts, Totals
from . import guards
from .ledger.access import updating
from .ledger.lifetime_totals import lifetime_totals
from .ledger.records import OpeningBalance

MAX_HOURS = 1e15

# The ledger's keys, and what the tool's file names call them.
_FILE_PREFIXES = {"partition": "partition", "account": "group", "user": "user"}
# The keys of a row's numbers, and the measures that they become.
_MEASURES = {
    "cpu_hours": "cpu_seconds",
    "gpu_hours": "gpu_seconds",
    "gpu_tres_hours": "gpu_weighted_seconds",
}
_KNOWN_KEYS = ("name", *_MEASURES)
_REQUIRED_KEYS = ("name", "gpu_hours", "gpu_tres_hours")
_EXAMPLE_ROW = "name= alice , gpu_hours= 1.0, gpu_tres_hours= 209.1"
# 209.1, .5 or 2e+01; not -1, nan or inf
_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
# What stands before the comma of 1,209.1 or of 1.209,5
_FIRST_DIGITS = re.compile(r"\+?[0-9]*(\.[0-9]{3})*")
# How much of a file a message quotes.
_QUOTED_CHARACTERS = 40
_MOST_COLUMNS_NAMED = 10

log = logging.getLogger(__name__)


def import_balance(
    config: Config, folder: Path, through: date
) -> tuple[OpeningBalance, OpeningBalance | None]:
    """Store the folder's files as the opening balance. Return it, and the one that it replaced."""
    totals = _read_files(folder, "_dictionary_sum.csv")
    of_day = _read_files(folder, "_dictionary.csv")
    for key, prefix in _FILE_PREFIXES.items():
        if not totals[key]:
            raise ConfigError(
                f"{folder / prefix}_dictionary_sum.csv has no rows, so nothing was imported;"
                " copy it again while the old tool is not writing it"
            )
    cluster = guards.configured_cluster(config)
    now = int(time.time())
    balance = OpeningBalance(through, totals, of_day, cluster).by_person()
    with updating(config.state_dir, wait=True) as ledger:
        assert ledger
        header = ledger.header()
        previous = ledger.opening_balance()
        guards.check_cluster(config, header or previous, cluster)
        today = guards.calendar_of(config, header, now).day_of(now)
        if through >= today:
            raise ConfigError(f"{through} has not ended; give the last whole day in the files")
        if previous and replace(balance, cluster=previous.cluster) == previous:
            return previous, previous
        with ledger.writing():
            ledger.put(balance)
            ledger.put(lifetime_totals(ledger, header.synced if header else None))
    return balance, previous


def _read_files(folder: Path, suffix: str) -> Totals:
    return {key: read_file(folder / f"{prefix}{suffix}") for key, prefix in _FILE_PREFIXES.items()}


def read_file(path: Path) -> dict[str, Amounts]:
    """Return the seconds of each name in one file. A bad row is a ConfigError with its line."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"cannot read {path} ({error.strerror}), so nothing was imported;"
            " give the folder that has all six files"
        ) from None
    text = decode_text(data, "replace")
    delimiter = _delimiter_of(text)
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    amounts_by_name: dict[str, Amounts] = {}
    extra_columns: set[str] = set()
    try:
        for row in rows:
            cells = [cell.strip() for cell in row if cell.strip()]
            if not cells:
                continue
            values = _values_by_key(cells, delimiter)
            extra_columns.update(values.keys() - _KNOWN_KEYS)
            name, amounts = _name_and_amounts(values)
            if name in amounts_by_name:
                raise ValueError(f"{name!r} has a row already")
            amounts_by_name[name] = amounts
    except (ValueError, csv.Error) as error:
        raise ConfigError(
            f"{path}, line {rows.line_num}: {error}. Nothing was imported;"
            f" a row reads like `{_EXAMPLE_ROW}`"
        ) from None
    if extra_columns:
        log.warning("%s: ignoring %s", path, ", ".join(sorted(extra_columns)[:_MOST_COLUMNS_NAMED]))
    return amounts_by_name


def _delimiter_of(text: str) -> str:
    """Return what stands before `gpu_hours=`, since a spreadsheet may have saved the file."""
    for delimiter in ",;\t":
        if re.search(rf'{delimiter}[\s"]*gpu_', text, re.IGNORECASE):
            return delimiter
    return ","


# name= alice , gpu_hours= 1.0, gpu_tres_hours= 209.1
def _values_by_key(cells: list[str], delimiter: str) -> dict[str, str]:
    """Return a row's values by key. An extra column may have a key of its own, or none."""
    values: dict[str, str] = {}
    previous_key = ""
    for cell in cells:
        key, equals_sign, value = cell.partition("=")
        key = key.strip().lower()
        if not equals_sign:
            if _may_be_rest_of(previous_key, values.get(previous_key, ""), cell, delimiter):
                raise ValueError(
                    f"{cell[:_QUOTED_CHARACTERS]!r} is not a known cell, and may be the rest of"
                    f" {previous_key}; give an extra column a key, as in `note= 5`"
                )
            key = "a column with no key"
        elif key in values and key in _KNOWN_KEYS:
            raise ValueError(f"it has {key} twice")
        values[key[:_QUOTED_CHARACTERS]] = value.strip()
        previous_key = key
    return values


def _may_be_rest_of(key: str, value: str, next_cell: str, delimiter: str) -> bool:
    """Return whether a comma with no quotes may have cut a name or a number in two."""
    if key == "name":
        return True
    if key not in _MEASURES or delimiter != ",":
        return False
    return next_cell[0].isdigit() and bool(_FIRST_DIGITS.fullmatch(value))


def _name_and_amounts(values: dict[str, str]) -> tuple[str, Amounts]:
    for key in _REQUIRED_KEYS:
        if not values.get(key):
            raise ValueError(f"it has no {key}")
    name = values["name"]
    if "\N{REPLACEMENT CHARACTER}" in name or not name.isprintable():
        raise ValueError(f"the name {name[:_QUOTED_CHARACTERS]!r} is not plain UTF-8 text")
    amounts = {}
    for key, measure in _MEASURES.items():
        value = values.get(key)
        if value is None:
            continue
        if not _NUMBER.fullmatch(value) or float(value) > MAX_HOURS:
            raise ValueError(
                f"{key} is {value[:_QUOTED_CHARACTERS]!r}, which is not a number of hours"
            )
        amounts[measure] = float(value) * HOUR
    return name, amounts
