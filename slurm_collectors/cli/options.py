"""The options that follow any command that reads Slurm."""

from __future__ import annotations

import functools
import logging
from pathlib import Path
from typing import Any, Callable, NamedTuple, get_args, get_type_hints

import click
from msgspec.structs import replace

from ..collection import Collector
from ..collection.collector import has_plugins
from ..config import CLUSTERS, Config, load, path_of_cluster
from ..config.keys import DEFAULT_SECTIONS
from ..config.values import SchemaName
from ..sections import SECTIONS
from ..sources.io import DEMO, LiveIO, ReplayIO
from .plugin_guard import guard
from .program import log

Command = Callable[..., None]


class Options(NamedTuple):
    config_path: str | None
    overrides: dict[str, object]
    replay: Path | None

    def config(self) -> Config:
        """Reads the file, each time anew, and lays the command line over it."""
        return replace(load(self.config_path), **self.overrides)

    def config_to_collect(self) -> Config:
        """The same, for a command that runs plugins. It must have claimed stdout, if it prints."""
        config = self.config()
        if has_plugins(config):
            guard.start()
        return config

    def io(self, uses_cache: bool = True) -> LiveIO:
        return ReplayIO(self.replay) if self.replay else LiveIO(uses_cache)

    def collector(self) -> Collector:
        return Collector(self.config_to_collect(), self.io())


def _debug(context: click.Context, parameter: click.Parameter, is_on: bool) -> None:
    if is_on:
        log.setLevel(logging.DEBUG)


def _note_cluster(context: click.Context, parameter: click.Parameter, name: str | None) -> None:
    context.meta["cluster"] = name


def _config_path(
    context: click.Context, parameter: click.Parameter, path: str | None
) -> str | None:
    name = context.meta.get("cluster")
    if name is not None and path:
        raise click.UsageError("give --config or --cluster, not both")
    return path if name is None else path_of_cluster(name)


def config_option(function: Command) -> Command:
    """Passes the path that either option gives as `config_path`."""
    by_name = click.option(
        "--cluster",
        metavar="NAME",
        is_eager=True,
        expose_value=False,
        callback=_note_cluster,
        help=f"The config {CLUSTERS}/NAME.yaml, with a state folder of its own.",
    )
    by_path = click.option(
        "--config",
        "config_path",
        metavar="FILE",
        callback=_config_path,
        help="Else $SLURM_COLLECTORS_CONFIG, or /etc/slurm-collectors/config.yaml if it exists.",
    )
    return by_path(by_name(function))


debug_option = click.option(
    "--debug", is_flag=True, expose_value=False, callback=_debug, help="Log more, with tracebacks."
)
SCHEMAS = get_args(SchemaName)
_CHOICES = {
    "source": ("cli", "rest", "pyslurm"),
    "sections": (DEFAULT_SECTIONS, *SECTIONS),
    "schemas": SCHEMAS,
}


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Completes the last name of a list with commas."""
    *before, last = typed.split(",")
    names = (name for name in _CHOICES.get(parameter.name or "", ()) if name not in before)
    return [",".join([*before, name]) for name in names if name.startswith(last)]


# Each of these overrides the config key that it is stored under.
_OVERRIDES = {
    "source": ("--source", "cli|rest|pyslurm", "How to read Slurm."),
    "timeout": ("--timeout", "SECONDS", "The deadline of a collection."),
    "sections": ("--only", "SECTION,...", f"Collect these: {', '.join(_CHOICES['sections'])}."),
    "schemas": ("--schema", "NAME,...", f"Emit these sets of names: {', '.join(SCHEMAS)}."),
}
_OPTIONS: tuple[Callable[[Command], Command], ...] = (
    config_option,
    *(
        click.option(flag, key, metavar=metavar, help=text, shell_complete=_complete)
        for key, (flag, metavar, text) in _OVERRIDES.items()
    ),
    click.option("--replay", metavar="DIR", help="Read a recording instead of Slurm."),
    click.option("--demo", is_flag=True, help="Read the recording that ships in the package."),
    debug_option,
)


def reads_slurm(function: Command) -> Command:
    """Adds the options, and passes them to the command as one argument, `options`."""

    @functools.wraps(function)
    def command(config_path: str | None, replay: str | None, demo: bool, **rest: Any) -> None:
        if demo and replay:
            raise click.UsageError("give --demo or --replay, not both")
        given = {key: rest.pop(key) for key in _OVERRIDES}
        overrides = {key: _value(key, text) for key, text in given.items() if text is not None}
        folder = None
        if demo:
            folder = DEMO
        elif replay is not None:
            # A plugin may change the working directory.
            folder = Path(replay).absolute()
        function(options=Options(config_path, overrides, folder), **rest)

    for option in reversed(_OPTIONS):
        option(command)
    return command


def _value(key: str, text: str) -> object:
    from ..config.convert import convert

    flag = _OVERRIDES[key][0]
    if not text.strip(", "):
        raise click.UsageError(f"{flag} needs a value")
    return convert(text, get_type_hints(Config, include_extras=True)[key], flag)
