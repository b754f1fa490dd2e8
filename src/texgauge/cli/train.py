"""``texgauge train``: examples to a classifier."""

from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import flags, printing, running
from texgauge.core.text import printable

app = flags.new_app()


@app.command()
def train(
    output: Annotated[Path, typer.Option("--output", "-o", help="Write the classifier here.")],
    paths: flags.PathsOrManifest = None,
    report: Annotated[
        Path | None, typer.Option(help="Write a page with the confusions and the worst mistakes.")
    ] = None,
    design: Annotated[
        Path | None, typer.Option(help="A table of file, class and perhaps subject.")
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Add the features of DINOv2: slower, and surer.")
    ] = False,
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
    """Learn classes of texture from a folder for each, a design, or named regions."""
    from texgauge.api.train import train

    with running.progress_bar("Training") as update:
        model = train(
            paths,
            network=network,
            output=output,
            report=report,
            design=design,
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
        )
    print(*map(printable, str(model).split("\n")), sep="\n")
    printing.say(f"Wrote {output}" + (f" and {report}." if report else "."))
