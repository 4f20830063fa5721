"""The fuzzer's targets under a few seeded mutations. They assert their own properties."""

import random
import re

import pytest

from .targets import TARGETS

PIECES = [
    b"",
    b"-1",
    b"9" * 30,
    b"9" * 400,
    b"nan",
    b"1e999",
    b"\xff",
    b"\n",
    b"|",
    b"(",
    b"[",
    b"\xd9\xa3",
    b":",
]


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_gives_valid_points_or_a_clear_error(name):
    target, seed = TARGETS[name]
    chance = random.Random(name)
    spans = [word.span() for word in re.finditer(rb"\d+|\w+|\W", seed)] or [(0, 0)]
    numbers = [(start, end) for start, end in spans if seed[start:end].isdigit()] or spans
    for _ in range(120):
        start, end = chance.choice(chance.choice([spans, numbers]))
        target(seed[:start] + chance.choice(PIECES) + seed[end:])
