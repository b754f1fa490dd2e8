"""``texgauge segment``: a class for each place of an image or a slide."""

from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import flags, printing, running

app = flags.new_app()


@app.command()
def segment(
    image: Annotated[Path, typer.Argument(help="The image or slide.")],
    model: Annotated[Path | None, typer.Option(help="A classifier from texgauge train.")] = None,
    clusters: Annotated[
        int | None, typer.Option(help="Without a model: find this many kinds of texture.")
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the labels (.ome.tif), their outlines (.geojson), a figure (.png, .svg, "
            ".pdf) or the areas (.csv). May be repeated.",
        ),
    ] = None,
    spacing: flags.Spacing = None,
    window: Annotated[int, typer.Option(help="Side of the windows that are classified.")] = 32,
    step: Annotated[int, typer.Option(help="Pixels from one window to the next.")] = 8,
    keep_glass: Annotated[
        bool, typer.Option("--keep-glass", help="Also label what is as light and plain as glass.")
    ] = False,
    page: Annotated[int | None, typer.Option(help="The page of a stack, from 0.")] = None,
    channel: flags.OneChannel = None,
    mask: Annotated[Path | None, typer.Option(help="Label only what is inside this mask.")] = None,
    region: flags.RegionNames = None,
    invert_mask: flags.InvertMask = False,
    resample_mask: flags.ResampleMask = False,
    weights: flags.Weights = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Map the classes of an image or a slide, and give the area of each."""
    from texgauge.api.classify import segment_file

    with running.progress_bar("Segmenting") as update:
        found = segment_file(
            image,
            model,
            clusters=clusters,
            output=output,
            window=window,
            step=step,
            keep_glass=keep_glass,
            page=page,
            channel=channel,
            spacing=spacing,
            mask=mask,
            region=region,
            invert_mask=invert_mask,
            resample_mask=resample_mask,
            weights=weights,
            overwrite=overwrite,
            resume=resume,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
            threads=threads,
            on_progress=update,
        )
    printing.print_table(found.areas)
    if left_out := (found.labels == -1).mean():
        printing.say(f"{left_out:.0%} of the image is glass or masked, and was left out.")
    for path in output or ():
        printing.say(f"Wrote {path}.")
