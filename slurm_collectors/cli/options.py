"""The options that several commands share: --config, --debug, and those for reading Slurm."""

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
CONFIG_HELP = (
    "The config file. Default: $SLURM_COLLECTORS_CONFIG, or else"
    " /etc/slurm-collectors/config.yaml if it exists."
)


class Options(NamedTuple):
    """What the command line says about reading Slurm."""

    config_path: str | None
    overrides: dict[str, object]
    """Values that replace the config file's, by config key."""
    replay: Path | None
    """The recording to read instead of Slurm."""

    def config(self) -> Config:
        """Read the config file anew, and return it with the command line's overrides."""
        return replace(load(self.config_path), **self.overrides)

    def config_to_collect(self) -> Config:
        """Return the config, and if it has plugins, keep them off this process's streams.

        A command that prints must have called `claim_stdout` before.
        """
        config = self.config()
        if has_plugins(config):
            guard.start()
        return config

    def io(self, uses_cache: bool = True) -> LiveIO:
        """Return where Slurm's answers come from: the recording, or else the cluster."""
        if self.replay:
            return ReplayIO(self.replay)
        return LiveIO(uses_cache)

    def collector(self) -> Collector:
        return Collector(self.config_to_collect(), self.io())


class _Override(NamedTuple):
    """An option that replaces one key of the config file."""

    flag: str
    metavar: str
    help: str
    names: tuple[str, ...] = ()
    """What the shell offers to complete it with."""


_SECTION_NAMES = (DEFAULT_SECTIONS, *SECTIONS)
_SCHEMA_NAMES = get_args(SchemaName)
# By config key.
_OVERRIDES = {
    "source": _Override(
        flag="--source",
        metavar="cli|rest|pyslurm",
        help="Read Slurm through its commands, slurmrestd or pyslurm.",
        names=("cli", "rest", "pyslurm"),
    ),
    "timeout": _Override(
        flag="--timeout",
        metavar="SECONDS",
        help="The time limit for one collection.",
    ),
    "sections": _Override(
        flag="--only",
        metavar="SECTION,...",
        help=f"Collect only these sections. Choose from: {', '.join(_SECTION_NAMES)}.",
        names=_SECTION_NAMES,
    ),
    "schemas": _Override(
        flag="--schema",
        metavar="NAME,...",
        help=f"Use these sets of metric names. Choose from: {', '.join(_SCHEMA_NAMES)}.",
        names=_SCHEMA_NAMES,
    ),
}


def _set_debug(context: click.Context, parameter: click.Parameter, is_on: bool) -> None:
    if is_on:
        log.setLevel(logging.DEBUG)


debug_option = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=_set_debug,
    help="Log in detail, with tracebacks.",
)


def config_option(function: Command) -> Command:
    """Add --config and --cluster to a command, which gets the path of either as `config_path`."""
    by_name = click.option(
        "--cluster",
        metavar="NAME",
        is_eager=True,
        expose_value=False,
        callback=_remember_cluster,
        help=f"Use the config {CLUSTERS}/NAME.yaml, which has a state folder of its own.",
    )
    by_path = click.option(
        "--config",
        "config_path",
        metavar="FILE",
        callback=_choose_config_path,
        help=CONFIG_HELP,
    )
    return by_path(by_name(function))


def _remember_cluster(context: click.Context, parameter: click.Parameter, name: str | None) -> None:
    context.meta["cluster"] = name


def _choose_config_path(
    context: click.Context, parameter: click.Parameter, path: str | None
) -> str | None:
    # --cluster is eager, so click has handled it by now.
    cluster = context.meta.get("cluster")
    if cluster is None:
        return path
    if path:
        raise click.UsageError("give --config or --cluster, not both")
    if "," in cluster:
        raise click.UsageError("this command takes one --cluster; run it for each")
    return path_of_cluster(cluster)


def reads_slurm(function: Command) -> Command:
    """Add the options for reading Slurm to a command, which gets them all as `options`."""

    @functools.wraps(function)
    def command(config_path: str | None, replay: str | None, demo: bool, **arguments: Any) -> None:
        recording = _recording_folder(replay, demo)
        overrides = {}
        for key in _OVERRIDES:
            text = arguments.pop(key)
            if text is not None:
                overrides[key] = _parse_override(key, text)
        function(options=Options(config_path, overrides, recording), **arguments)

    # --help lists first the option that is added last.
    for add_option in reversed(_reading_options()):
        add_option(command)
    return command


def _reading_options() -> list[Callable[[Command], Command]]:
    """Return click's decorators for the options that `reads_slurm` adds, in the order of --help."""
    options: list[Callable[[Command], Command]] = [config_option]
    for key, override in _OVERRIDES.items():
        option = click.option(
            override.flag,
            key,
            metavar=override.metavar,
            help=override.help,
            shell_complete=_complete_last_name,
        )
        options.append(option)
    return [
        *options,
        click.option("--replay", metavar="DIR", help="Read a folder made by `record`, not Slurm."),
        click.option("--demo", is_flag=True, help="Read the built-in demo cluster, not Slurm."),
        debug_option,
    ]


def _complete_last_name(
    context: click.Context, parameter: click.Parameter, typed: str
) -> list[str]:
    """Return the shell's completions for a list such as `jobs,no`."""
    assert parameter.name
    *earlier_names, start_of_last = typed.split(",")
    completions = []
    for name in _OVERRIDES[parameter.name].names:
        if name.startswith(start_of_last) and name not in earlier_names:
            completions.append(",".join([*earlier_names, name]))
    return completions


def _recording_folder(replay: str | None, demo: bool) -> Path | None:
    if demo and replay:
        raise click.UsageError("give --demo or --replay, not both")
    if demo:
        return DEMO
    if replay is None:
        return None
    # A plugin may change the working directory.
    return Path(replay).absolute()


def _parse_override(key: str, text: str) -> object:
    """Return an option's text as the value of its config key, checked as in a config file."""
    from ..config.convert import convert

    flag = _OVERRIDES[key].flag
    if not text.strip(", "):
        raise click.UsageError(f"{flag} needs a value")
    annotation = get_type_hints(Config, include_extras=True)[key]
    return convert(text, annotation, flag)
