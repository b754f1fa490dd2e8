"""``texgauge map``: entropy in a moving window."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing, running
from texgauge.cli.measures import (
    Channel,
    typed_options,
    with_measure_flags,
)
from texgauge.entropy.registry import MEASURES

app = flags.new_app()


@app.command()
@with_measure_flags
def map_command(
    image: Annotated[Path, typer.Argument(help="The image to map.")],
    output: Annotated[
        list[Path],
        typer.Option(
            "--output",
            "-o",
            help=".tif, .npy or .nii.gz for numbers; .png, .svg or .pdf for a figure. Repeatable.",
        ),
    ],
    measure: Annotated[str, typer.Option(help=f"One of {', '.join(MEASURES)}.")] = "distribution",
    window: Annotated[str, typer.Option(help="Side of the window, or [SLICES,]ROWS,COLS.")] = "32",
    step: Annotated[str, typer.Option(help="Pixels from one window to the next.")] = "1",
    keep_range: Annotated[
        bool,
        typer.Option(
            "--keep-range/--no-keep-range",
            help="Give every window the whole image's range and deviation, or each its own.",
        ),
    ] = True,
    mask: Annotated[Path | None, typer.Option(help="Only pixels inside this mask count.")] = None,
    region: flags.RegionNames = None,
    invert_mask: flags.InvertMask = False,
    resample_mask: flags.ResampleMask = False,
    page: Annotated[int | None, typer.Option(help="The page of a stack, from 0.")] = None,
    channel: Channel = None,
    volume: flags.Volume = False,
    spacing: flags.Spacing = None,
    keep_values: flags.KeepValues = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
    **options: Any,
) -> None:
    """Show where in an image the irregularity lies."""
    import numpy as np

    from texgauge.api.map import map_file

    with running.progress_bar("Mapping") as update:
        values = map_file(
            image,
            measure,
            output=output,
            window=flags.sides(window, "--window"),
            step=flags.sides(step, "--step"),
            keep_range=keep_range,
            page=page,
            channel=channel,
            volume=volume,
            spacing=spacing,
            keep_values=flags.value_range(keep_values, "--keep-values"),
            mask=mask,
            region=region,
            invert_mask=invert_mask,
            resample_mask=resample_mask,
            threads=threads,
            overwrite=overwrite,
            resume=resume,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
            on_progress=update,
            **typed_options(options),
        )
    size, missing = " × ".join(map(str, values.shape)), int(np.isnan(values).sum())
    printing.say(f"Mapped {size} windows" + (f"; {missing:,} have no value." if missing else "."))
