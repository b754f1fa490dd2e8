"""``texgauge groups``: do the groups in a table differ?"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import flags, printing, running

app = flags.new_app()

_ON_TERMINAL: tuple[str, ...] = (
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
_OF_FEATURES = (
    "column",
    "region",
    "group_a",
    "group_b",
    "effect",
    "p_corrected",
    "p_holm",
    "verdict",
)
#: A terminal shows this many tests of features.
_MOST = 20


@app.command()
def groups(
    table: Annotated[
        Path,
        typer.Argument(
            help="A table of entropies or features: ours, CellProfiler's or pyradiomics'."
        ),
    ],
    design: Annotated[
        Path | None,
        typer.Option(help="A table of file, subject, group and perhaps channel."),
    ] = None,
    output: flags.Outputs = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            help="The features to compare, such as 'glcm_*,shape_area'; !NAME leaves one out.",
        ),
    ] = None,
    covariates: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Adjust for these columns of the design, or for size."),
    ] = None,
    level: Annotated[
        float, typer.Option(help="Chance of a false finding; for features, their expected share.")
    ] = 0.05,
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
            columns=columns,
            covariates=covariates,
            level=level,
            paired=paired,
            per_region=per_region,
            encoding=encoding,
            output=output,
            write_design=write_design,
            overwrite=overwrite,
        )
    tests, shown = [dict(test) for test in comparison.tests], _ON_TERMINAL
    if comparison.is_screen and sys.stdout.isatty():
        tests, shown = [dict(test) for test in comparison.strongest()[:_MOST]], _OF_FEATURES
        # With one pair of groups, their names would only crowd out those of the features.
        if len(pairs := {(test["group_a"], test["group_b"]) for test in tests}) == 1:
            shown = tuple(name for name in shown if not name.startswith("group_"))
            a, b = map(printable, *pairs)
            printing.say(f"A positive effect means that {b} is higher than {a}.")
    printing.print_table(tests, shown)
    if len(tests) < len(comparison.tests):
        printing.say(f"These are the {_MOST} strongest. For all tests, add -o tests.csv.")
    for message in comparison.messages():
        printing.say(printable(message))
    for path in filter(None, [*(output or ()), write_design]):
        printing.say(f"Wrote {path}.")
