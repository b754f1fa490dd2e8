"""``texgauge entropy``: files to a table."""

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

_ON_TERMINAL = (
    "file",
    "page",
    "series",
    "channel",
    "region",
    "measure",
    "scale",
    "value",
    "dequantized",
    "shuffled",
    "status",
)


def _region(*flag_and_help: str) -> Any:
    return typer.Option(*flag_and_help[:-1], help=flag_and_help[-1], rich_help_panel="Regions")


@app.command()
@with_measure_flags
def entropy(
    paths: flags.PathsOrManifest = None,
    measure: Annotated[
        list[str],
        typer.Option(metavar="NAMES", help=f"Comma-separated: {', '.join(MEASURES)}; or all."),
    ] = ["distribution"],  # noqa: B006
    output: flags.Table = None,
    report: Annotated[Path | None, typer.Option(help="Also write this HTML page.")] = None,
    channel: Channel = None,
    volume: flags.Volume = False,
    shuffled: Annotated[
        bool,
        typer.Option("--shuffled", help="Also measure the values in random order, as a control."),
    ] = False,
    scales: Annotated[int, typer.Option(help="Measure block means of side 1 to this.")] = 1,
    refined: Annotated[
        bool, typer.Option("--refined", help="Pool the counts over block offsets.")
    ] = False,
    mask: flags.Mask = None,
    masks: flags.Masks = None,
    manifest: flags.Manifest = None,
    encoding: flags.Encoding = None,
    region: flags.RegionNames = None,
    invert_mask: flags.InvertMask = False,
    resample_mask: flags.ResampleMask = False,
    labels: flags.Labels = False,
    patch: Annotated[int | None, _region("Average over squares of this side.")] = None,
    erode: flags.Erode = 0,
    spacing: flags.Spacing = None,
    keep_values: flags.KeepValues = None,
    keep_range: Annotated[
        bool, _region("--keep-range", "One range and deviation for an image's regions.")
    ] = False,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
    split: Annotated[
        bool,
        typer.Option(
            "--split", help="Share each image's pairs among the workers.", rich_help_panel="Running"
        ),
    ] = False,
    **options: Any,
) -> None:
    """Measure images: a row for each file, page, channel, region, measure and scale."""
    from texgauge.api.entropy import measure_files
    from texgauge.cli.summary import Summary

    summary = Summary()
    with (
        running.advising_resume(output),
        printing.table_printer(_ON_TERMINAL) as show,
        running.progress_bar("Measuring") as update,
    ):

        def on_row(row: Any) -> None:
            summary.add(row)
            if output is None:
                show(row)

        measure_files(
            paths,
            ",".join(measure),
            output=output,
            report=report,
            channel=channel,
            volume=volume,
            shuffled=shuffled,
            scales=scales,
            refined=refined,
            mask=mask,
            masks=masks,
            manifest=manifest,
            encoding=encoding,
            labels=labels,
            region=region,
            invert_mask=invert_mask,
            resample_mask=resample_mask,
            patch=patch,
            erode=erode,
            spacing=spacing,
            keep_values=flags.value_range(keep_values, "--keep-values"),
            keep_range=keep_range,
            overwrite=overwrite,
            resume=resume,
            drop_missing=drop_missing,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
            threads=threads,
            split=split,
            on_progress=update,
            on_row=on_row,
            **typed_options(options),
        )
    if report is not None:
        printing.say(f"Wrote {report}.")
    printing.say("\n".join(summary.lines()))
    raise typer.Exit(int(summary.failed))
