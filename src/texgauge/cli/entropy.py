"""``texgauge entropy``: files to a table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import shared
from texgauge.cli.measures import Channel, typed_options, with_measure_flags
from texgauge.entropy.registry import MEASURES

app = shared.new_app()

_ON_TERMINAL = ("file", "page", "region", "measure", "scale", "value", "dequantized", "status")


def _region(*flag_and_help: str) -> Any:
    return typer.Option(*flag_and_help[:-1], help=flag_and_help[-1], rich_help_panel="Regions")


@app.command()
@with_measure_flags
def entropy(
    paths: shared.Paths,
    measure: Annotated[
        list[str],
        typer.Option(metavar="NAMES", help=f"Comma-separated: {', '.join(MEASURES)}; or all."),
    ] = ["distribution"],  # noqa: B006
    output: shared.Table = None,
    report: Annotated[Path | None, typer.Option(help="Also write this HTML page.")] = None,
    channel: Channel = "gray",
    scales: Annotated[int, typer.Option(help="Measure block means of side 1 to this.")] = 1,
    refined: Annotated[
        bool, typer.Option("--refined", help="Pool the counts over block offsets.")
    ] = False,
    mask: Annotated[Path | None, _region("One mask for all images.")] = None,
    masks: Annotated[Path | None, _region("A folder of masks, named as the images.")] = None,
    labels: Annotated[
        bool, _region("--labels", "Each value or color of a mask is a region.")
    ] = False,
    patch: Annotated[int | None, _region("Average over squares of this side.")] = None,
    erode: Annotated[int, _region("Drop this many pixels of each region's rim.")] = 0,
    spacing: Annotated[float | None, _region("Resample scans to pixels of this many mm.")] = None,
    keep_range: Annotated[
        bool, _region("--keep-range", "One range and deviation for an image's regions.")
    ] = False,
    overwrite: shared.Overwrite = False,
    resume: shared.Resume = False,
    jobs: shared.Jobs = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    split: Annotated[
        bool,
        typer.Option(
            "--split", help="Share each image's pairs among the workers.", rich_help_panel="Running"
        ),
    ] = False,
    **options: Any,
) -> None:
    """Measure images: a row for each file, page, region, measure and scale."""
    from texgauge.cli.studies import run_study
    from texgauge.entropy.files import entropy_job
    from texgauge.entropy.summary import Summary
    from texgauge.io.output import check_page, write_text

    regions = {"mask": mask, "masks": masks, "labels": labels, "patch": patch, "erode": erode}
    others = {"channel": channel, "scales": scales, "refined": refined, "keep_range": keep_range}
    job = entropy_job(
        ",".join(measure), spacing=spacing, **regions, **others, **typed_options(options)
    )
    check_page(report, overwrite=overwrite, resume=resume)
    entries = shared.images_in(paths, exclude=[mask, masks])
    summary, kept = Summary(), []

    def observe(row: dict[str, Any]) -> None:
        summary.add(row)
        if report:
            kept.append(row)

    running: Any = {"jobs": jobs, "scheduler": scheduler, "threads": threads, "split": split}
    run_study(
        job,
        entries,
        output,
        observe,
        label="Measuring",
        on_terminal=_ON_TERMINAL,
        resume=resume,
        overwrite=overwrite,
        **running,
    )
    shared.say("\n".join(summary.lines()))
    if report:
        from texgauge.report.entropy import entropy_page

        write_text(report, entropy_page(kept, channel), overwrite=overwrite or resume)
    raise typer.Exit(int(summary.failed))
