"""A node's state as text, such as `MIXED+DRAIN`, or 20.11's `MIXED@` and `IDLE+POWER`."""

from __future__ import annotations

from functools import lru_cache

# A sign after the first word stands for a flag. From 21.08, scontrol spells the flags out.
_SIGNS = {
    "*": "NOT_RESPONDING",
    "$": "MAINTENANCE",
    "@": "REBOOT_REQUESTED",
    "^": "REBOOT_ISSUED",
    "#": "POWERING_UP",
    "%": "POWERING_DOWN",
    "~": "POWERED_DOWN",
    "!": "POWER_DOWN",
    "-": "PLANNED",
}
# 20.11 folds a base state and a flag into one word. Only sinfo uses the last five.
_FOLDED = {
    "RESERVED": ("IDLE", "RESERVED"),
    "MAINT": ("IDLE", "MAINTENANCE"),
    "REBOOT": ("DOWN", "REBOOT_ISSUED"),
    "PERFCTRS": ("IDLE", "PERFCTRS"),
    "COMPLETING": ("IDLE", "COMPLETING"),
    "DRAINING": ("MIXED", "DRAIN"),
    "DRAINED": ("IDLE", "DRAIN"),
    "FAILING": ("ALLOCATED", "FAIL"),
    "FAIL": ("IDLE", "FAIL"),
}
# 20.11's flags under their later names. The empty one is the end of sinfo's `ALLOCATED+`.
_RENAMED = {"POWER": "POWERED_DOWN", "": "COMPLETING"}


@lru_cache(maxsize=1024)
def split_state(text: str) -> tuple[str, frozenset[str]]:
    """The base state and the flags, as scontrol spells them from 21.08."""
    first, *flags = text.upper().split("+")
    word = first.rstrip("".join(_SIGNS))
    base, *folded = _FOLDED.get(word, (word,))
    signs = (_SIGNS[sign] for sign in first[len(word) :])
    return base, frozenset((*folded, *signs, *(_RENAMED.get(flag, flag) for flag in flags)))
