"""What a check is given, and what it reports."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

from ..config import Config
from ..model.snapshot import Snapshot


class Examination(NamedTuple):
    config: Config
    snapshot: Snapshot
    """Of all the config's sections, whatever `run_on` says."""
    is_live: bool = True
    is_chosen_host: bool = True


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    """An error means that collection or an output cannot work. A warning, spoiled numbers."""
    topic: str
    text: str
    fix: str = ""


ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
error = partial(Finding, "error")
