"""``texgauge groups``: do the groups in a table differ?"""

from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import shared

app = shared.new_app()

_ON_TERMINAL = (
    "measure",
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
    overwrite: shared.Overwrite = False,
) -> None:
    """Do the groups in a table differ, and is the comparison fair?"""
    from texgauge.groups.comparison import compare_groups
    from texgauge.io.output import check_page, write_text

    check_page(output, overwrite=overwrite)
    comparison = compare_groups(table, design, level=level, paired=paired, per_region=per_region)
    shared.print_table(comparison.tests, _ON_TERMINAL)
    unfair = (
        f"{t['group_a']} and {t['group_b']} are unlike in {t['cause']}. "
        f"Measure again with {t['remedy']}."
        for t in comparison.tests
        if t["cause"]
    )
    for message in (*comparison.notes, *dict.fromkeys(unfair)):
        shared.say(message)
    if output:
        from texgauge.report.groups import groups_page

        write_text(output, groups_page(comparison), overwrite=overwrite)
