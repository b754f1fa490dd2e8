"""``texgauge demo``: the main jobs on built-in images."""

from itertools import count
from pathlib import Path
from typing import Annotated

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
    from texgauge.demo import tour
    from texgauge.io.output import check_page, write_text
    from texgauge.report.page import render

    if output is None:
        names = (Path(f"texgauge-demo{f'-{n}' * (n > 1)}.html") for n in count(1))
        output = next(name for name in names if overwrite or not name.exists())
    elif output.is_dir() or not output.suffix:
        output /= "demo.html"
    check_page(output, overwrite=overwrite)
    printing.say("The first run compiles the kernels for this processor, which takes a while.")
    parts = []
    for part in tour():
        parts.append(part)
        print(f"\n{part.title}\n")
        printing.print_aligned(part.rows)
    write_text(output, render("demo.html", sections=parts), overwrite=overwrite)
    printing.say(f"\nWrote {output}.")
