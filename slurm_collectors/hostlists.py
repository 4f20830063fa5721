"""Slurm hostlists, expanded by python-hostlist once their size is known to be bearable."""

from __future__ import annotations

import re

MAX_HOSTS = 100_000
MAX_TEXT = 4 << 20
MAX_NAME = 255
_NOT_A_HOSTLIST = "not a hostlist such as admin[1-2],login"


def expand(text: str) -> list[str]:
    """The names in order. Raises ValueError for a bad hostlist, or one past MAX_HOSTS."""
    if not text:
        return []
    import hostlist

    if len(text) > MAX_TEXT or _size(text) > MAX_HOSTS:
        raise ValueError(f"a hostlist may name at most {MAX_HOSTS:,} hosts")
    try:
        return list(hostlist.expand_hostlist(text))
    except RecursionError:  # The library's answer to some stray brackets.
        raise ValueError(_NOT_A_HOSTLIST) from None
    except hostlist.BadHostlist as error:
        raise ValueError(f"{_NOT_A_HOSTLIST} ({error})") from None


def of_job(text: str) -> list[str]:
    """The same, but quick for one node, and empty for what is no hostlist."""
    try:
        return expand(text) if "[" in text else [name for name in text.split(",") if name]
    except ValueError:
        return []


def collect(names: list[str]) -> str:
    import hostlist

    return str(hostlist.collect_hostlist(names))


def _size(text: str) -> int:
    """The library bounds each range, but not their sum or the length of a name."""
    total, names, length = 0, 1, 0
    for ranges, plain in re.findall(r"\[([^\[\]]*)\]|(,|[^,\[]+)", text + ","):
        if plain == ",":
            total, names, length = total + names, 1, 0
            continue
        length += len(plain) + max(map(len, re.split("[,-]", ranges)))
        if length > MAX_NAME:
            raise ValueError(f"a host's name may have at most {MAX_NAME} characters")
        if ranges:
            spans = re.findall(r"([0-9]+)(?:-([0-9]+))?", ranges)
            names *= sum(abs(int(last or first) - int(first)) + 1 for first, last in spans) or 1
    return total
