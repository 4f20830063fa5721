"""Values as sinfo and sdiag print them, for the schemas of tools that read those commands."""

from __future__ import annotations

from functools import lru_cache

from ..model.controller import Scheduler
from ..model.nodes import Node

# sinfo puts a sign after a node's state, for the first of these flags that the node has.
_SIGNS = {
    "MAINTENANCE": "$",
    "REBOOT_ISSUED": "^",
    "REBOOT_REQUESTED": "@",
    "POWERING_UP": "#",
    "POWERING_DOWN": "%",
    "POWERED_DOWN": "~",
    "POWER_DOWN": "!",
    "NOT_RESPONDING": "*",
}


def in_sdiag_units(scheduler: Scheduler | None, field: str) -> int | None:
    """Return a field of `slurm_scheduler` as sdiag prints it, or None if it is absent.

    sdiag has times in microseconds, and rates per minute.
    """
    if scheduler is None or field not in scheduler.figures:
        return None
    value = scheduler.figures[field]
    if field.endswith("_seconds"):
        return round(value * 1_000_000)
    if field.endswith("_rate"):
        return round(value * 60)
    return round(value)


def cpus_in_state(node: Node, state: str) -> int:
    """Return one number of sinfo's CPUsState column: `alloc`, `idle`, `other` or `total`."""
    if state == "total":
        return node.cpus_installed
    allocated = min(node.cpus_allocated, node.cpus_installed)
    if state == "alloc":
        return allocated
    is_out_of_service = node.state == "DOWN" or "DRAIN" in node.flags
    state_of_the_rest = "other" if is_out_of_service else "idle"
    if state == state_of_the_rest:
        return node.cpus_installed - allocated
    return 0


@lru_cache(maxsize=1024)
def state_long(base: str, flags: frozenset[str]) -> str:
    """Return sinfo's StateLong column, such as `drained*`, for a base state and its flags."""
    return _state_out_of_service(base, flags) or _state_in_service(base, flags)


def _state_out_of_service(base: str, flags: frozenset[str]) -> str:
    """Return the state of a node that a flag takes out of service, or "" for any other node."""
    is_busy = base in ("ALLOCATED", "MIXED")
    is_completing = "COMPLETING" in flags
    star = "*" if "NOT_RESPONDING" in flags else ""
    if "INVALID_REG" in flags:
        return "inval"
    if not is_busy:
        if "MAINTENANCE" in flags and base != "DOWN" and "DRAIN" not in flags:
            return "maint" + star
        if "REBOOT_ISSUED" in flags:
            return "reboot^"
        if "REBOOT_REQUESTED" in flags:
            return "reboot" + star
    if "DRAIN" in flags:
        state = "draining" if is_busy or is_completing else "drained"
        return state + _sign(flags)
    if "FAIL" in flags:
        state = "failing" if base == "ALLOCATED" or is_completing else "fail"
        return state + star
    return ""


def _state_in_service(base: str, flags: frozenset[str]) -> str:
    """Return the state of a node that no flag takes out of service, though it may be DOWN."""
    sign = _sign(flags)
    if "COMPLETING" in flags and base == "ALLOCATED":
        return "allocated" + (sign or "+")
    if "COMPLETING" in flags and base != "DOWN":
        return "completing" + sign
    if sign:
        return base.lower() + sign
    if base == "IDLE":
        for flag in ("RESERVED", "BLOCKED", "PLANNED"):
            if flag in flags:
                return flag.lower()
    if base == "MIXED" and "PLANNED" in flags:
        return "mixed-"
    return base.lower()


def _sign(flags: frozenset[str]) -> str:
    for flag, sign in _SIGNS.items():
        if flag in flags:
            return sign
    return ""
