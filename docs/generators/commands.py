"""The command reference in commands.md, from the same text as each command's --help.

It reads the commands and not click's finished page, whose layout differs between its releases.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

from slurm_collectors import cli
from slurm_collectors.cli import telegraf
from slurm_collectors.cli.options import reads_slurm

from .markdown import code, code_block, link_to_heading, table

_COMMON_OPTIONS = "Common options"
_OPTION_HEADINGS = ("option", "meaning")
# click does not wrap a paragraph that starts with this line.
_KEEP_LINES = "\b\n"


class Help(NamedTuple):
    """A command's --help, without its options."""

    paragraphs: list[str]
    """As Markdown."""
    examples: list[str]
    """Lines for a shell."""


def all_commands() -> list[click.Context]:
    """Return every command and subcommand that is not hidden, in the order of --help."""
    programs = {
        "slurm-collectors": cli.commands,
        "slurm-telegraf": telegraf.make_command(signal_pipe=0),
    }
    contexts: list[click.Context] = []
    for name, program in programs.items():
        contexts += _with_subcommands(click.Context(program, info_name=name))
    return contexts


def _with_subcommands(context: click.Context) -> Iterator[click.Context]:
    yield context
    if not isinstance(context.command, click.Group):
        return
    for name in context.command.list_commands(context):
        subcommand = context.command.get_command(context, name)
        if subcommand and not subcommand.hidden:
            yield from _with_subcommands(click.Context(subcommand, parent=context, info_name=name))


def help_of(command: click.Command) -> Help:
    """Split a command's docstring. Its examples are the lines under `Example:` or `Examples:`."""
    paragraphs = []
    examples = []
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        lines = paragraph.removeprefix(_KEEP_LINES).splitlines()
        if lines and lines[0] in ("Example:", "Examples:"):
            examples += [line.strip() for line in lines[1:]]
        elif paragraph.startswith(_KEEP_LINES):
            paragraphs.append(code_block("text", lines).strip())
        else:
            paragraphs.append(" ".join(lines))
    return Help(paragraphs, examples)


def parts() -> Iterator[str]:
    contexts = all_commands()
    yield "\n## All commands\n"
    yield table(("command", "what it does"), [_summary_row(context) for context in contexts])

    common_options = _options_of(click.command()(reads_slurm(lambda: None)))
    yield f"\n## {_COMMON_OPTIONS}\n\nEach command below says which of these it takes.\n"
    yield _table_of(common_options)

    common_rows = [_option_row(option) for option in common_options]
    for context in contexts:
        yield from _command(context, common_rows)


def _summary_row(context: click.Context) -> tuple[str, str]:
    link = link_to_heading(f"`{context.command_path}`", context.command_path)
    return link, help_of(context.command).paragraphs[0]


def _command(context: click.Context, common_rows: list[tuple[str, str]]) -> Iterator[str]:
    paragraphs, examples = help_of(context.command)
    yield f"\n## {context.command_path}\n"
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    yield f"\n`{usage}`\n"
    for paragraph in paragraphs:
        yield f"\n{paragraph}\n"
    if examples:
        yield code_block("sh", examples)

    own_options = []
    common_flags = []
    for option in _options_of(context.command):
        if _option_row(option) in common_rows:
            common_flags.append(option.opts[0])
        else:
            own_options.append(option)
    if own_options:
        yield _table_of(own_options)
    if common_flags:
        yield f"\n{link_to_heading(_COMMON_OPTIONS, _COMMON_OPTIONS)}: {code(common_flags)}.\n"


def _options_of(command: click.Command) -> list[click.Option]:
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    return [option for option in options if not option.hidden]


def _table_of(options: Iterable[click.Option]) -> str:
    return table(_OPTION_HEADINGS, [_option_row(option) for option in options])


def _option_row(option: click.Option) -> tuple[str, str]:
    flags = [*option.opts, *option.secondary_opts]
    if not option.is_flag:
        flags[0] += f" {_placeholder(option)}"
    meaning = option.help or ""
    if option.show_default:
        meaning += f" Default: {option.default}."
    if option.required:
        meaning += " Required."
    return code(flags), meaning.strip()


def _placeholder(option: click.Option) -> str:
    """Return what stands for the option's value, such as `FILE` or `table|csv|json`."""
    if option.metavar:
        return option.metavar
    if isinstance(option.type, click.Choice):
        return "|".join(option.type.choices)
    return option.type.name.upper()
