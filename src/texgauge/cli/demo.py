"""``texgauge demo``: the main jobs on built-in images."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing

app = flags.new_app()


@app.command()
def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page, or its folder; by default a new name here."),
    ] = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Try the main jobs on built-in photographs and fractals; needs no files and no network."""
    from texgauge.api.demo import run_demo

    page = run_demo(output, overwrite=overwrite, on_start=_warn_of_delay, on_table=_print_table)
    printing.say(f"\nWrote {page}.")


def _warn_of_delay() -> None:
    printing.say("The first run compiles the kernels for this processor, which takes a while.")


def _print_table(title: str, rows: list[dict[str, Any]]) -> None:
    print(f"\n{title}\n")
    printing.print_aligned(rows)
