"""``texgauge groups``: do the groups in a table differ?"""

from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import flags, printing, running

app = flags.new_app()

_ON_TERMINAL = (
    "measure",
    "column",
    "channel",
    "scale",
    "region",
    "group_a",
    "group_b",
    "effect",
    "p_corrected",
    "verdict",
)


@app.command()
def groups(
    table: Annotated[Path, typer.Argument(help="A table from texgauge entropy.")],
    design: Annotated[
        Path | None,
        typer.Option(help="A table of file, subject and group; by default the folders."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this HTML page.")
    ] = None,
    level: Annotated[float, typer.Option(help="Chance of a false finding, over all tests.")] = 0.05,
    paired: Annotated[
        bool, typer.Option("--paired", help="Each subject is in every group.")
    ] = False,
    per_region: Annotated[
        bool, typer.Option("--per-region", help="Test each label, instead of averaging them.")
    ] = False,
    encoding: flags.Encoding = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Do the groups in a table differ, and is the comparison fair?"""
    from texgauge.api.groups import compare_groups
    from texgauge.core.text import printable

    with running.following_progress("Comparing"):
        comparison = compare_groups(
            table,
            design,
            level=level,
            paired=paired,
            per_region=per_region,
            encoding=encoding,
            output=output,
            overwrite=overwrite,
        )
    printing.print_table([dict(test) for test in comparison.tests], _ON_TERMINAL)
    for message in comparison.messages():
        printing.say(printable(message))
