"""The plugins that installed packages declare."""

from __future__ import annotations

import contextlib
import os
import sys

GROUP = "slurm_collectors.plugins"


def installed_plugins() -> dict[str, str]:
    """Return the module of each installed plugin, by the name of its entry point."""
    # importlib.metadata takes longer to import than a small collection takes to run.
    folders = []
    for library_folder in sys.path:
        folders += _packages_with_plugins(library_folder)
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


def _packages_with_plugins(library_folder: str) -> list[str]:
    """Return the metadata folders, in one folder of sys.path, that name our group."""
    try:
        names = os.listdir(library_folder)
    except OSError:
        return []
    folders = []
    for name in sorted(names):
        if not name.endswith((".dist-info", ".egg-info")):
            continue
        folder = os.path.join(library_folder, name)
        with contextlib.suppress(OSError), open(f"{folder}/entry_points.txt", "rb") as file:
            if GROUP.encode() in file.read():
                folders.append(folder)
    return folders
