"""Each command's help leads with an example that parses, and with at most five options."""

import shlex

import pytest
import typer

from texgauge.cli.app import COMMANDS, app
from texgauge.cli.help import LEADS


def command_at(path):
    command = typer.main.get_command(app)
    for word in path.split():
        command = command.get_command(None, word)
    return command


def test_every_command_has_a_lead():
    paths = [
        f"{name} {sub}".strip()
        for name in COMMANDS
        for sub in getattr(command_at(name), "commands", [""])
    ]
    assert sorted(paths) == sorted(LEADS)


@pytest.mark.parametrize("path", LEADS)
def test_the_example_and_the_usual_options_come_first(cli, path):
    command, (example, usual) = command_at(path), LEADS[path]
    assert command.make_context(path, shlex.split(example)).params
    first = [p for p in command.params if p.param_type_name == "option" and not p.rich_help_panel]
    assert [option.name for option in first] == usual.split()
    assert len(first) <= 5
    status, out, _ = cli(*path.split(), "--help")
    assert status == 0
    assert out.index(f"Example: texgauge {path}") < out.index("Options")
