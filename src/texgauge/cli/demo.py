"""``texgauge demo``: an answer to each of the four questions."""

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
    """Answer the four questions on built-in images. It needs no files and no network."""
    from texgauge.api.demo import run_demo

    page = run_demo(output, overwrite=overwrite, on_table=_print_table)
    printing.say(f"\nWrote {page}. Open it in a browser.")


def _print_table(title: str, rows: list[dict[str, Any]]) -> None:
    print(f"\n{title}\n")
    printing.print_aligned(rows)
