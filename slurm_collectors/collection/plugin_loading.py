"""Finds and imports a site's plugins, and calls their code so that no exception escapes."""

from __future__ import annotations

import importlib.util
import logging
import os
import sys
import traceback
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Callable, TypeVar

from ..config import Config
from ..errors import CollectorError, SourceError, UnsupportedError
from ..model.snapshot import SectionStatus
from ..sections import SECTIONS
from .plugin_checks import plain_text

T = TypeVar("T")
_CORE = str(Path(__file__).parent.parent) + os.sep

log = logging.getLogger(__name__)


def find_plugins(config: Config, installed: Mapping[str, str]) -> dict[str, str]:
    """Each plugin's module or file, by the name of its health point."""
    names: dict[str, str] = {}
    for target in config.plugins:
        if target.endswith(".py") or os.sep in target:
            beside = os.path.dirname(config.path or "")
            path = os.path.abspath(os.path.join(beside, os.path.expanduser(target)))
            names.setdefault(path, Path(path).stem)
        else:
            names.setdefault(target, target)
    targets: dict[str, str] = {}
    for target, name in {**names, **{module: name for name, module in installed.items()}}.items():
        while name in SECTIONS or name in targets:
            name += "_plugin"
        targets[name] = target
    return targets


def import_plugin(name: str, target: str, _: SectionStatus) -> ModuleType:
    """Import a module by its name, or a file by its full path."""
    if not os.path.isabs(target):
        return guarded(import_module, target)
    spec = importlib.util.spec_from_file_location(f"_slurm_collectors_site_{name}", target)
    if spec is None:
        raise SourceError("give a file that ends in .py, or the name of a module")
    try:
        source = Path(target).read_bytes()
    except OSError as error:
        raise SourceError(error.strerror) from None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through the loader, which would write __pycache__ into /etc.
    code = guarded(partial(compile, dont_inherit=True), source, target, "exec")
    guarded(exec, code, vars(module))
    return module


def guarded(function: Callable[..., T], *arguments: object) -> T:
    """Says where a site's code failed, but not the exception's words, which may quote a secret."""
    try:
        return function(*arguments)
    except UnsupportedError as error:
        raise UnsupportedError(plain_text(error)) from None
    except CollectorError as error:
        # The words go into the agent's feed, so they are bounded like any of a plugin's text.
        raise SourceError(plain_text(error)) from None
    except BaseException as error:  # sys.exit() too.
        log.debug("a plugin failed", exc_info=True)
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [each for each in frames if not each.filename.startswith((_CORE, "<"))]
        where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        if isinstance(error, SyntaxError):
            where = f" at {error.filename}:{error.lineno}"
        elif isinstance(error, ModuleNotFoundError):
            where = f": {sys.executable} has no module {error.name}"
        raise SourceError(f"{type(error).__name__}{where}; --debug shows more") from None
