"""The `slurm-collectors` command. A subcommand's module is imported only when it is used."""

from __future__ import annotations

from importlib import import_module

import click

from .. import __version__
from .program import run_program

COMMANDS = ("collect", "show", "setup", "doctor", "record", "run", "usage", "feed")
COLLECTING = ("collect", "show", "doctor", "run")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = ("collecting", cmd_name) if cmd_name in COLLECTING else (cmd_name, "command")
        command: click.Command = getattr(import_module(f".{module}", __name__), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="slurm-collectors")
def commands() -> None:
    """Slurm utilization, fair-share and usage for your monitoring system.

    Exit status: 0; 1 when a section failed; 2 for bad usage or configuration.
    """


def main() -> None:
    run_program(commands, "slurm-collectors")
