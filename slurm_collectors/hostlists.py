"""Slurm hostlists, expanded by python-hostlist once their size is known to be bearable."""

from __future__ import annotations

import re

MAX_HOSTS = 100_000
MAX_TEXT = 4 << 20
MAX_NAME = 255
_NOT_A_HOSTLIST = "not a hostlist such as admin[1-2],login"
# One entry of a hostlist, such as `rack[1,3]n[01-16]`. A comma in brackets does not end it.
_ENTRY = re.compile(r"(?:[^,\[\s]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,20})(?:-([0-9]{1,20}))?")


def expand(text: str, keep_duplicates: bool = False) -> list[str]:
    """Return the names in order. Raises ValueError for a bad hostlist, or one past MAX_HOSTS."""
    if not text:
        return []
    import hostlist

    if len(text) > MAX_TEXT or _size(text) > MAX_HOSTS:
        raise ValueError(f"a hostlist may name at most {MAX_HOSTS:,} hosts")
    try:
        return list(hostlist.expand_hostlist(text, allow_duplicates=keep_duplicates))
    except RecursionError:  # The library's answer to some stray brackets.
        raise ValueError(_NOT_A_HOSTLIST) from None
    except hostlist.BadHostlist as error:
        raise ValueError(f"{_NOT_A_HOSTLIST} ({error})") from None


def of_job(text: str) -> list[str]:
    """Return the nodes in a job's NodeList, or none if that is not a hostlist."""
    if "[" not in text:
        # Most jobs have one node, which needs no library.
        return [name for name in text.split(",") if name]
    try:
        return expand(text)
    except ValueError:
        return []


def contains(text: str, name: str) -> bool:
    """Return whether a hostlist has this name, without the cost of expanding it."""
    if len(name) > MAX_NAME:
        return False
    return any(_entry_matches(entry, name) for entry in _ENTRY.findall(text))


def _entry_matches(entry: str, name: str) -> bool:
    prefix, bracket, rest = entry.partition("[")
    if not bracket:
        return name == entry
    if not name.startswith(prefix):
        return False
    ranges, _, suffix = rest.partition("]")
    tail = name[len(prefix) :]
    digit_count = len(tail) - len(tail.lstrip("0123456789"))
    # The suffix may start with digits too, so each length of the number is tried.
    for length in range(1, digit_count + 1):
        if _is_in_ranges(tail[:length], ranges) and _entry_matches(suffix, tail[length:]):
            return True
    return False


def _is_in_ranges(digits: str, ranges: str) -> bool:
    """Return whether `07` is in `01-16,20`. Numbers are as wide as their range's first."""
    number = int(digits)
    for first, last in _RANGE.findall(ranges):
        is_within = int(first) <= number <= int(last or first)
        if is_within and digits == str(number).zfill(len(first)):
            return True
    return False


def collect(names: list[str]) -> str:
    """Return the names as one hostlist, such as `c[01-03],gpu1`."""
    import hostlist

    return str(hostlist.collect_hostlist(names))


def _size(text: str) -> int:
    """Return how many names a hostlist has. Raises ValueError if one would be too long.

    The library bounds each range, but not their sum or the length of a name.
    """
    total = 0
    names_in_entry = 1
    name_length = 0
    # Each match is what stands in a pair of brackets, or a comma, or the text between those.
    for ranges, plain in re.findall(r"\[([^\[\]]*)\]|(,|[^,\[]+)", text + ","):
        if plain == ",":
            total += names_in_entry
            names_in_entry = 1
            name_length = 0
            continue
        widest_number = max(len(number) for number in re.split("[,-]", ranges))
        name_length += len(plain) + widest_number
        if name_length > MAX_NAME:
            raise ValueError(f"a host's name may have at most {MAX_NAME} characters")
        if ranges:
            names_in_entry *= _count_in(ranges)
    return total


def _count_in(ranges: str) -> int:
    """Return how many numbers `01-16,20` stands for, and at least 1."""
    count = 0
    for first, last in re.findall(r"([0-9]+)(?:-([0-9]+))?", ranges):
        count += abs(int(last or first) - int(first)) + 1
    return max(count, 1)
