"""``texgauge compare``: how two textures differ."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import flags, printing

app = flags.new_app()

_Mask = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use only where this is not black.")
]
_Page = Annotated[int | None, typer.Option(min=0, help="The page of a stack, from 0.")]


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The first image.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The image to compare with it.")],
    output: flags.Outputs = None,
    rotation_invariant: flags.RotationInvariant = False,
    channel: flags.OneChannel = None,
    spacing: flags.Spacing = None,
    mask_a: _Mask = None,
    mask_b: _Mask = None,
    page_a: _Page = None,
    page_b: _Page = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Say how two textures differ in color, contrast and roughness."""
    from texgauge.api import compare, outputs

    files = output or []
    comparison = compare.compare(
        a,
        b,
        rotation_invariant=rotation_invariant,
        channel=channel,
        spacing=spacing,
        mask_a=mask_a,
        mask_b=mask_b,
        page_a=page_a,
        page_b=page_b,
        output=files,
        overwrite=overwrite,
    )
    if not outputs.has_table(files) and sys.stdout.isatty():
        parts = [
            {"part": part, "divergence": getattr(comparison, part), "from A to B": size}
            for part, size in comparison.in_words().items()
        ]
        printing.print_aligned([*parts, {"part": "all", "divergence": comparison.divergence}])
    elif not outputs.has_table(files):
        printing.print_table([comparison.row()])
    written = [f"Wrote {path}." for path in files]
    printing.say("\n".join(written) or "For a figure, add -o FILE.png or -o FILE.html.")
