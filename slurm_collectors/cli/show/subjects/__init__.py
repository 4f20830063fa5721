"""`show --user`, `--account`, `--partition` and `--job`: one subject on one screen.

Each view is a module of this package, named as its option, that has:

- `SECTIONS`, the sections that it reads, and any bare datasets that it can do without;
- `parts(reading, name)`, which yields its headline and then the rest of the screen. For a name
  that Slurm does not have, it raises the error of `names.find_name`.

Below the headline, the frame says what could not be read and what PrivateData hides. A view leaves
out whatever depends on a section that is not up.
"""

from __future__ import annotations

from importlib import import_module
from typing import TextIO

from ...options import Options
from .parts import Alert, print_parts
from .reading import Reading


def print_subject(options: Options, kind: str, name: str, output: TextIO) -> bool:
    """Read what the view of this kind needs, and print it. Return whether a section failed."""
    view = import_module(f".{kind}", __name__)
    reading = Reading(options, view.SECTIONS)
    headline, *rest = view.parts(reading, name)
    alerts = [Alert(line) for line in reading.gaps()]
    if reading.hidden():
        alerts.append(Alert(f"May be hidden: {'; '.join(reading.hidden())}"))
    print_parts(headline, [*alerts, *rest], output)
    return reading.has_failed
