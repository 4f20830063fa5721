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
from ..model.usage import HOUR, Amounts
from . import guards
from .ledger.lifetime_totals import publish
from .ledger.records import Opening
from .ledger.store import updating

_FILES = {"partition": "partition", "account": "group", "user": "user"}
_MEASURES = {
    "cpu_hours": "cpu_seconds",
    "gpu_hours": "gpu_seconds",
    "gpu_tres_hours": "gpu_weighted_seconds",
}
_REQUIRED = ("name", "gpu_hours", "gpu_tres_hours")
_EXAMPLE = "name= alice , gpu_hours= 1.0, gpu_tres_hours= 209.1"
_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
# What stands before the comma of 1,209.1 or of 1.209,5
_FIRST_DIGITS = re.compile(r"\+?[0-9]*(\.[0-9]{3})*")
MAX_HOURS = 1e15

log = logging.getLogger(__name__)


def import_balance(config: Config, folder: Path, through: date) -> tuple[Opening, Opening | None]:
    """Stores the balance in place of any earlier one, and returns both."""
    totals, of_day = (
        {key: read_file(folder / f"{word}_dictionary{end}.csv") for key, word in _FILES.items()}
        for end in ("_sum", "")
    )
    for key, word in _FILES.items():
        if not totals[key]:
            raise ConfigError(
                f"{folder / word}_dictionary_sum.csv has no rows, so nothing was imported;"
                " copy it again while the old tool is not writing it"
            )
    cluster, now = guards.own_cluster(config), int(time.time())
    opening = Opening(through, totals, of_day, cluster).by_person()
    with updating(config.state_dir, wait=True) as ledger:
        assert ledger
        header, before = ledger.header(), ledger.opening()
        guards.check_cluster(config, header or before, cluster)
        if through >= guards.calendar_of(config, header, now).day_of(now):
            raise ConfigError(f"{through} has not ended; give the last whole day in the files")
        if before and replace(opening, cluster=before.cluster) == before:
            opening = before
        else:
            with ledger.writing():
                ledger.put(opening)
                ledger.put(publish(ledger, header.synced if header else None))
    return opening, before


def read_file(path: Path) -> dict[str, Amounts]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"cannot read {path} ({error.strerror}), so nothing was imported;"
            " give the folder that has all six files"
        ) from None
    text = decode_text(data, "replace")
    # A spreadsheet may have saved the file with its own separator.
    delimiter = next((mark for mark in ",;\t" if re.search(rf'{mark}[\s"]*gpu_', text, re.I)), ",")
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    found: dict[str, Amounts] = {}
    ignored: set[str] = set()
    try:
        for row in rows:
            cells = [cell.strip() for cell in row if cell.strip()]
            if cells:
                values = _values(cells, delimiter)
                ignored.update(values.keys() - {"name", *_MEASURES})
                name, amounts = _row(values)
                if name in found:
                    raise ValueError(f"{name!r} has a row already")
                found[name] = amounts
    except (ValueError, csv.Error) as error:
        raise ConfigError(
            f"{path}, line {rows.line_num}: {error}. Nothing was imported;"
            f" a row reads like `{_EXAMPLE}`"
        ) from None
    if ignored:
        log.warning("%s: ignoring %s", path, ", ".join(sorted(ignored)[:10]))
    return found


# name= alice , gpu_hours= 1.0, gpu_tres_hours= 209.1
def _values(cells: list[str], delimiter: str) -> dict[str, str]:
    """Return a row's values by key. An extra column may have a key of its own, or none."""
    values: dict[str, str] = {}
    previous_key = ""
    for cell in cells:
        key, equals, value = cell.partition("=")
        key = key.strip().lower()
        if not equals:
            # An unquoted comma cuts a name or a number in two, which is no extra column.
            may_be_digits = delimiter == "," and previous_key in _MEASURES and cell[0].isdigit()
            if may_be_digits and not _FIRST_DIGITS.fullmatch(values[previous_key]):
                may_be_digits = False
            if previous_key == "name" or may_be_digits:
                raise ValueError(
                    f"{cell[:40]!r} is not a known cell, and may be the rest of {previous_key};"
                    " give an extra column a key, as in `note= 5`"
                )
            key = "a column with no key"
        elif key in values and key in ("name", *_MEASURES):
            raise ValueError(f"it has {key} twice")
        values[key[:40]] = value.strip()
        previous_key = key
    return values


def _row(values: dict[str, str]) -> tuple[str, Amounts]:
    for key in _REQUIRED:
        if not values.get(key):
            raise ValueError(f"it has no {key}")
    name = values["name"]
    if "\ufffd" in name or not name.isprintable():
        raise ValueError(f"the name {name[:40]!r} is not plain UTF-8 text")
    amounts = {}
    for key, measure in _MEASURES.items():
        value = values.get(key)
        if value is None:
            continue
        if not _NUMBER.fullmatch(value) or float(value) > MAX_HOURS:
            raise ValueError(f"{key} is {value[:40]!r}, which is not a number of hours")
        amounts[measure] = float(value) * HOUR
    return name, amounts
