"""``texgauge entropy``: files to a table."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import shared
from texgauge.cli.measures import Channel, given, with_measure_flags
from texgauge.entropy.table import MEASURES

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
    from texgauge.batch.files import entropy_job
    from texgauge.batch.study import all_columns, tabulate
    from texgauge.batch.summary import Summary
    from texgauge.core.executors import splitting
    from texgauge.io.output import check_page, write_text

    regions = {"mask": mask, "masks": masks, "labels": labels, "patch": patch, "erode": erode}
    others = {"channel": channel, "scales": scales, "refined": refined, "keep_range": keep_range}
    job = entropy_job(",".join(measure), spacing=spacing, **regions, **others, **given(options))
    check_page(report, overwrite=overwrite, resume=resume)
    entries = shared.images_in(paths, exclude=[mask, masks])
    summary, kept = Summary(), []
    with ExitStack() as stack:
        stack.enter_context(shared.advising_resume(output))
        executor = stack.enter_context(shared.workers(jobs, scheduler))
        if split:
            stack.enter_context(splitting(executor))
        printer = shared.table_printer(all_columns(job), _ON_TERMINAL)
        show = None if output else stack.enter_context(printer)
        rows = tabulate(
            job,
            entries,
            output,
            resume=resume,
            overwrite=overwrite,
            executor=None if split else executor,
            threads=threads,
            on_progress=stack.enter_context(shared.progress_bar("Measuring")),
        )
        for row in stack.enter_context(closing(rows)):
            summary.add(row)
            if show:
                show(row)
            if report:
                kept.append(row)
    shared.say("\n".join(summary.lines()))
    if report:
        from texgauge.report.entropy import entropy_page

        write_text(report, entropy_page(kept, channel), overwrite=overwrite or resume)
    raise typer.Exit(int(summary.failed))
