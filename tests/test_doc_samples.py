"""Each `console` block of the manual, the tutorial's too, is what its command prints."""

import os
import re
import shlex
import subprocess

import pytest

from .support import PROJECT, run_cli
from .test_docs import PAGES, blocks

SAMPLES = {
    f"{page.relative_to(PROJECT)}-{number}": text
    for page in PAGES
    for number, text in enumerate(blocks(page, "console"), 1)
}


def pattern_of(shown):
    """A line `…` stands for any lines, and `…` within a line for any text."""
    pattern = ""
    for line in shown.splitlines():
        if line == "…":
            pattern += r"(?:.*\n)*?"
        else:
            parts = re.split(" *… *", line.rstrip())
            pattern += ".*".join(map(re.escape, parts)) + r"\n"
    return pattern


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_the_sample_is_what_the_demo_prints(name, tmp_path):
    # With this, `show` would fit its tables to a terminal.
    env = {key: value for key, value in os.environ.items() if key != "COLUMNS"}
    for sample in re.split(r"^\$ ", SAMPLES[name], flags=re.MULTILINE)[1:]:
        command, _, shown = sample.partition("\n")
        program, *argv = shlex.split(command)
        assert program == "slurm-collectors" and "--demo" in argv
        done = run_cli(*argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL)
        printed = "".join(f"{line.rstrip()}\n" for line in done.stdout.splitlines())
        assert re.fullmatch(pattern_of(shown), printed), printed
        assert not done.stderr
        if "--output" in argv:
            assert (tmp_path / argv[argv.index("--output") + 1]).stat().st_size


def test_the_tutorial_has_samples():
    assert len([name for name in SAMPLES if "tutorial" in name]) >= 7
