"""What a check reports."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    """An error means that collection cannot work. A warning, that numbers may be spoiled."""
    topic: str
    text: str
    fix: str = ""
