"""Each --help has an example, and the command line accepts each example."""

import shlex

import click
import pytest

from docs.generators.commands import all_commands, help_of

COMMANDS = {context.command_path: context.command for context in all_commands()}
# A group's --help lists its commands, so it may do without examples of its own.
LEAVES = [path for path, command in COMMANDS.items() if not isinstance(command, click.Group)]
EXAMPLES = [line for command in COMMANDS.values() for line in help_of(command).examples]
PROGRAMS = [path for path in COMMANDS if " " not in path]


def parse(example):
    """Parse a shell line as click would, and run nothing. Return the command that it names."""
    words = shlex.split(example, comments=True)
    # Such as `sudo -u telegraf`.
    while words[0] not in PROGRAMS:
        del words[0]
    for operator in (">", "|"):
        if operator in words:
            words = words[: words.index(operator)]
    path = words.pop(0)
    while isinstance(COMMANDS[path], click.Group):
        path += f" {words.pop(0)}"
    COMMANDS[path].make_context(path, words)
    return path


def test_subcommands_and_both_programs_are_found():
    assert {"slurm-collectors show", "slurm-collectors usage sync", "slurm-telegraf"} <= set(LEAVES)


@pytest.mark.parametrize("path", LEAVES)
def test_each_help_has_an_example_of_its_own_command(path):
    examples = help_of(COMMANDS[path]).examples
    assert path in [parse(example) for example in examples]


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_parses(example):
    assert parse(example) in LEAVES


@pytest.mark.parametrize(
    "example",
    [
        "slurm-collectors collect --formt json",
        "slurm-collectors collect --format yaml",
        "slurm-collectors record",
        "slurm-collectors usage report --month 2025-13",
    ],
)
def test_a_wrong_example_does_not_parse(example):
    with pytest.raises(click.UsageError):
        parse(example)
