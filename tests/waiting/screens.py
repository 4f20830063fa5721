"""Runs `show`, and reads its screen."""

from ..support import run_cli


def show(*argv, **options):
    return run_cli("show", *argv, **options).stdout


def row(screen, label):
    """What follows the label on the one line that has it as its first cell, with single spaces."""
    lines = [line for line in screen.splitlines() if line.startswith(f"{label}  ")]
    assert len(lines) == 1, f"{len(lines)} rows for {label!r} in:\n{screen}"
    return " ".join(lines[0][len(label) :].split())
