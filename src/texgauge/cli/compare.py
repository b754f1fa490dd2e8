"""``texgauge compare``: how two textures differ."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import outputs, shared

app = shared.new_app()

_Mask = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use only where this is not black.")
]
_Page = Annotated[int | None, typer.Option(min=0, help="The page of a stack, from 0.")]


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The first image.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The image to compare with it.")],
    output: outputs.Outputs = None,
    rotation_invariant: outputs.RotationInvariant = False,
    mask_a: _Mask = None,
    mask_b: _Mask = None,
    page_a: _Page = None,
    page_b: _Page = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Say how two textures differ in color, contrast and roughness."""
    from texgauge.search import comparison

    files = output or []
    outputs.check(files, (a, b, mask_a, mask_b), overwrite)
    found = comparison.compare(
        a,
        b,
        rotation_invariant=rotation_invariant,
        mask_a=mask_a,
        mask_b=mask_b,
        page_a=page_a,
        page_b=page_b,
    )
    if not outputs.has_table(files) and sys.stdout.isatty():
        parts = [
            {"part": part, "divergence": getattr(found, part), "from A to B": size}
            for part, size in found.in_words().items()
        ]
        shared.print_aligned([*parts, {"part": "all", "divergence": found.divergence}])
    elif not outputs.has_table(files):
        shared.print_table([found.row()])
    if not files:
        shared.say("For a figure, add -o FILE.png or -o FILE.html.")
        return
    from texgauge.report import compare as report

    outputs.write(
        files, [found.row()], lambda: report.page(found), lambda: report.figure(found), overwrite
    )
