"""The ``texgauge`` command: finds the subcommand, and turns errors into exit statuses."""

import codecs
import importlib
import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from texgauge import __version__
from texgauge.cli.help import QUESTIONS, arrange
from texgauge.cli.running import showing_notices

#: Each is a module of this package with a Typer ``app``, imported only when it is asked for.
COMMANDS = tuple(name for names in QUESTIONS.values() for name in names)

_PLAIN = {"Δ": "d", "×": "x", "−": "-", "–": "-", "…": "...", "≤": "<=", "≥": ">="}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"texgauge.cli.{cmd_name}")
        command = typer.main.get_command(module.app)
        command.name = cmd_name
        arrange(command, cmd_name)
        return command


app = typer.Typer(cls=_Commands, add_completion=False, no_args_is_help=True)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"texgauge {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Image texture as numbers that you can trust. Each command has its own --help."""


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    """Spell out what the output's encoding lacks, as when it is redirected on Windows."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_PLAIN.get(c) or ascii(c)[1:-1] for c in lacking), error.end


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0 when done, 1 if an input or a surface failed, 2 on wrong usage, 130 on Ctrl-C."""
    codecs.register_error("texgauge", _spelled_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="texgauge")
    try:
        with showing_notices():
            typer.main.get_command(app).main(arguments, prog_name="texgauge")
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, ValueError, MemoryError) as error:
        from texgauge.core.errors import UnreadableError, is_bug

        if is_bug(error):
            raise
        print(f"texgauge: {str(error) or 'not enough memory'}", file=sys.stderr)
        usage = isinstance(error, ValueError | FileExistsError)
        sys.exit(2 if usage and not isinstance(error, UnreadableError) else 1)
