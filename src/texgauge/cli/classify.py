"""``texgauge classify``: a class for each image or region."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing, running
from texgauge.core.text import first_few, printable

app = flags.new_app()


@app.command()
def classify(
    model: Annotated[Path, typer.Argument(help="A classifier from texgauge train.")],
    paths: flags.PathsOrManifest = None,
    output: flags.Table = None,
    weights: flags.Weights = None,
    channel: flags.OneChannel = None,
    spacing: flags.Spacing = None,
    mask: flags.Mask = None,
    masks: flags.Masks = None,
    manifest: flags.Manifest = None,
    encoding: flags.Encoding = None,
    labels: flags.Labels = False,
    region: flags.RegionNames = None,
    resample_mask: flags.ResampleMask = False,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Name the class of each image or region, or say that it is unknown."""
    from texgauge.api.classify import classify_files

    names, failures = Counter[str](), printing.Failures()
    with (
        running.advising_resume(output),
        printing.table_printer(("file", "region", "class", "probability", "message")) as show,
        running.progress_bar("Classifying") as update,
    ):

        def on_row(row: Any) -> None:
            names[row["class"] or row["status"]] += 1
            failures.add(row)
            if output is None:
                show(row)

        classify_files(
            model,
            paths,
            output=output,
            weights=weights,
            channel=channel,
            spacing=spacing,
            mask=mask,
            masks=masks,
            manifest=manifest,
            encoding=encoding,
            labels=labels,
            region=region,
            resample_mask=resample_mask,
            overwrite=overwrite,
            resume=resume,
            drop_missing=drop_missing,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
            threads=threads,
            on_progress=update,
            on_row=on_row,
        )
    ranked = sorted(names, key=lambda name: (-names[name], name))
    counts = first_few([f"{names[name]:,} {name}" for name in ranked], 12)
    for line in (*failures.lines, f"{names.total():,} row(s): {counts}."):
        printing.say(printable(line))
    raise typer.Exit(int(bool(failures.lines)))
