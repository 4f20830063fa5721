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
    """Return each plugin's module or file, by the name of its health point."""
    names: dict[str, str] = {}
    for target in config.plugins:
        if target.endswith(".py") or os.sep in target:
            beside = os.path.dirname(config.path or "")
            path = os.path.abspath(os.path.join(beside, os.path.expanduser(target)))
            names.setdefault(path, Path(path).stem)
        else:
            names.setdefault(target, target)
    for name, module in installed.items():
        names[module] = name
    targets: dict[str, str] = {}
    for target, name in names.items():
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
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    # Not through the loader, which would write __pycache__ into /etc.
    code = guarded(partial(compile, dont_inherit=True), source, target, "exec")
    guarded(exec, code, vars(module))
    return module


def guarded(function: Callable[..., T], *arguments: object) -> T:
    """Call a site's code. Whatever that raises becomes a SourceError, or UnsupportedError.

    The error says where the code failed, but not the exception's words, which may quote a secret.
    """
    try:
        return function(*arguments)
    except UnsupportedError as error:
        raise UnsupportedError(plain_text(error)) from None
    except CollectorError as error:
        # The words go into the agent's feed, so they are bounded like any of a plugin's text.
        raise SourceError(plain_text(error)) from None
    except BaseException as error:  # sys.exit() too.
        log.debug("a plugin failed", exc_info=True)
        raise SourceError(f"{type(error).__name__}{_where(error)}; --debug shows more") from None


def _where(error: BaseException) -> str:
    """Return the place of an error in a site's code, as the end of a message."""
    if isinstance(error, SyntaxError):
        return f" at {error.filename}:{error.lineno}"
    if isinstance(error, ModuleNotFoundError):
        return f": {sys.executable} has no module {error.name}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        # Python's own frames have names such as <frozen importlib._bootstrap>.
        if not frame.filename.startswith((_CORE, "<")):
            return f" at {frame.filename}:{frame.lineno}"
    return ""
