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
        typer.Option(help="A table of file, subject, group and perhaps channel."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this HTML page.")
    ] = None,
    level: Annotated[float, typer.Option(help="Chance of a false finding, over all tests.")] = 0.05,
    paired: Annotated[
        bool, typer.Option("--paired", help="Each subject is in every group.")
    ] = False,
    per_region: Annotated[
        bool | None,
        typer.Option(
            "--per-region/--no-per-region",
            help="Test every region apart, or none. By default, those that have names.",
            show_default=False,
        ),
    ] = None,
    write_design: Annotated[
        Path | None, typer.Option(help="Write the design to this CSV file, to fill in.")
    ] = None,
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
            write_design=write_design,
            overwrite=overwrite,
        )
    printing.print_table([dict(test) for test in comparison.tests], _ON_TERMINAL)
    for message in comparison.messages():
        printing.say(printable(message))
