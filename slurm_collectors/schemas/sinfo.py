"""A node as sinfo shows it, for the tools that read sinfo."""

from __future__ import annotations

from functools import lru_cache

from ..model.nodes import Node

# The first that a node has follows its state.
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


def cpus_of(node: Node) -> tuple[int, int, int, int]:
    """Allocated, idle, other and total."""
    held, total = min(node.cpus_allocated, node.cpus_installed), node.cpus_installed
    is_out = node.state == "DOWN" or "DRAIN" in node.flags
    return held, (total - held) * (not is_out), (total - held) * is_out, total


@lru_cache(maxsize=1024)
def state_long(base: str, flags: frozenset[str]) -> str:
    is_busy, silent = base in ("ALLOCATED", "MIXED"), "*" * ("NOT_RESPONDING" in flags)
    sign = next((sign for flag, sign in _SIGNS.items() if flag in flags), "")
    if "INVALID_REG" in flags:
        return "inval"
    if "MAINTENANCE" in flags and not (is_busy or base == "DOWN" or "DRAIN" in flags):
        return f"maint{silent}"
    if flags & {"REBOOT_ISSUED", "REBOOT_REQUESTED"} and not is_busy:
        return "reboot^" if "REBOOT_ISSUED" in flags else f"reboot{silent}"
    if "DRAIN" in flags:
        return ("draining" if is_busy or "COMPLETING" in flags else "drained") + sign
    if "FAIL" in flags:
        return ("failing" if base == "ALLOCATED" or "COMPLETING" in flags else "fail") + silent
    if "COMPLETING" in flags and base != "DOWN":
        return f"allocated{sign or '+'}" if base == "ALLOCATED" else f"completing{sign}"
    if base == "IDLE" and not sign:
        return next((x for x in ("RESERVED", "BLOCKED", "PLANNED") if x in flags), base).lower()
    return base.lower() + (sign or "-" * (base == "MIXED" and "PLANNED" in flags))
