"""``texgauge features``: files to a wide table."""

from collections import Counter
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing, running
from texgauge.feature_table.catalog import DEFAULT_SETS, SETS

app = flags.new_app()

_ON_TERMINAL = (
    *("file", "page", "region", "status", "pixels"),
    *("intensity_mean", "glcm_contrast", "entropy_dispersion", "multiscale_hurst"),
)
_SETTINGS = "Settings of the sets"


@app.command()
def features(
    paths: flags.PathsOrManifest = None,
    output: flags.Table = None,
    sets: Annotated[
        str, typer.Option(metavar="NAMES", help=f"Comma-separated: {', '.join(SETS)}.")
    ] = ",".join(DEFAULT_SETS),
    channel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A channel's name, its number from 0, or each. By default every channel of a "
            "file, side by side, and a photograph's gray.",
        ),
    ] = None,
    volume: flags.Volume = False,
    stability: Annotated[
        bool,
        typer.Option(
            "--stability",
            help="Perturb the masks, and write each column's intraclass correlation beside the "
            "table.",
        ),
    ] = False,
    levels: Annotated[
        int | None,
        typer.Option(
            help="glcm: gray levels over the range. Default: 32.", rich_help_panel=_SETTINGS
        ),
    ] = None,
    bin_width: Annotated[
        float | None,
        typer.Option(help="glcm: gray levels of this width instead.", rich_help_panel=_SETTINGS),
    ] = None,
    m: Annotated[
        str,
        typer.Option(
            "--m",
            "-m",
            help="The entropies' template. With 2,2,2, it and glcm span slices.",
            rich_help_panel=_SETTINGS,
        ),
    ] = "2",
    shuffled: Annotated[
        bool,
        typer.Option(
            "--shuffled", help="entropy: add controls in random order.", rich_help_panel=_SETTINGS
        ),
    ] = False,
    weights: flags.Weights = None,
    mask: flags.Mask = None,
    masks: flags.Masks = None,
    manifest: flags.Manifest = None,
    encoding: flags.Encoding = None,
    labels: flags.Labels = False,
    region: flags.RegionNames = None,
    invert_mask: flags.InvertMask = False,
    resample_mask: flags.ResampleMask = False,
    erode: flags.Erode = 0,
    spacing: flags.Spacing = None,
    keep_values: flags.KeepValues = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Tabulate shape, intensity and texture: a row for each image, cell or lesion."""
    from texgauge.api.features import feature_files

    statuses, failures, with_message = Counter[str](), printing.Failures(), Counter[str]()

    def on_row(row: Any) -> None:
        statuses[row["status"]] += 1
        failures.add(row)
        for topic in ("are empty", "are far off"):
            with_message[topic] += row["status"] == "ok" and topic in (row["message"] or "")

    with running.advising_resume(output), running.progress_bar("Measuring") as update:
        rows = feature_files(
            paths,
            output=output,
            sets=sets,
            levels=levels,
            bin_width=bin_width,
            m=flags.sides(m, "-m"),
            shuffled=shuffled,
            stability=stability,
            weights=weights,
            channel=channel,
            volume=volume,
            mask=mask,
            masks=masks,
            manifest=manifest,
            encoding=encoding,
            labels=labels,
            region=region,
            invert_mask=invert_mask,
            resample_mask=resample_mask,
            erode=erode,
            spacing=spacing,
            keep_values=flags.value_range(keep_values, "--keep-values"),
            overwrite=overwrite,
            resume=resume,
            drop_missing=drop_missing,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
            threads=threads,
            on_progress=update,
            # The columns are known only at the end, so rows for standard output wait until then.
            on_row=on_row if output else None,
        )
    for row in rows:
        on_row(row)
    printing.print_table(rows, _ON_TERMINAL)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    lines = [*failures.lines, f"{statuses.total():,} row(s): {counts}."]
    if count := with_message["are empty"]:
        lines.append(f"{count:,} row(s) have empty features; the column message says why.")
    if count := with_message["are far off"]:
        lines.append(f"In {count:,} row(s) a few far-off pixels set the scale; see --keep-values.")
    printing.say("\n".join(lines))
    raise typer.Exit(int(bool(failures.lines)))
