"""The `slurm-collectors` command. A subcommand's module is imported only when it is used."""

from __future__ import annotations

from importlib import import_module

import click

from .. import __version__
from .program import run_program

# In the order of --help: each command's module, and its name in that module.
_SUBCOMMANDS = {
    "collect": (".collecting", "collect"),
    "show": (".collecting", "show"),
    "setup": (".setup", "command"),
    "doctor": (".collecting", "doctor"),
    "record": (".record", "command"),
    "run": (".collecting", "run"),
    "usage": (".usage", "command"),
    "feed": (".feed", "command"),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        module_name, attribute = _SUBCOMMANDS[cmd_name]
        module = import_module(module_name, __name__)
        command: click.Command = getattr(module, attribute)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="slurm-collectors")
def commands() -> None:
    """Slurm utilization, fair-share and usage for your monitoring system.

    The exit status is 0 on success, 1 if a section could not be collected, and 2 for a mistake in
    the command line or the config.

    \b
    Examples:
      slurm-collectors show --demo     # try it on a recorded cluster
      slurm-collectors doctor          # check that this host can collect
      slurm-collectors setup collectd  # print the config for collectd
    """


def main() -> None:
    run_program(commands, "slurm-collectors")
