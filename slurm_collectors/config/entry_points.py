"""The plugins that installed packages declare."""

from __future__ import annotations

import contextlib
import os
import sys

GROUP = "slurm_collectors.plugins"


def installed_plugins() -> dict[str, str]:
    """Each entry point's module, by its name."""
    # importlib.metadata takes longer to import than a small collection takes to run.
    folders = [folder for entry in filter(None, sys.path) for folder in _declaring(entry)]
    if not folders:
        return {}
    from importlib.metadata import Distribution

    found: dict[str, str] = {}
    for folder in folders:
        with contextlib.suppress(Exception):  # Another package's broken metadata.
            for point in Distribution.at(folder).entry_points:
                if point.group == GROUP:
                    found.setdefault(point.name, point.module)
    return found


def _declaring(entry: str) -> list[str]:
    folders = []
    with contextlib.suppress(OSError):
        for name in sorted(n for n in os.listdir(entry) if n.endswith((".dist-info", ".egg-info"))):
            path = os.path.join(entry, name, "entry_points.txt")
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if GROUP.encode() in file.read():
                    folders.append(os.path.dirname(path))
    return folders
