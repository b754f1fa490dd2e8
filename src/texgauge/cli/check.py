"""``texgauge check``: files to verdicts."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import shared

app = shared.new_app()

_ON_TERMINAL = ("file", "page", "passed", "reason", "score", "message")


def _tolerance(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Tolerances, in place of the learned limits")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A reference from the learn command.")],
    paths: shared.Paths,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the table (.csv, .jsonl), or the page (.html)."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Also write this HTML page, with heat maps.")
    ] = None,
    defective: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Known defective samples; the rest count as good. Reports the detection rate "
            "and AUROC. May be repeated.",
        ),
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="One mask for all images.")] = None,
    masks: Annotated[Path | None, typer.Option(help="A folder of masks, named alike.")] = None,
    max_delta_e: Annotated[float | None, _tolerance("For the mean color.")] = None,
    max_contrast: Annotated[float | None, _tolerance("A factor, up or down, such as 1.2.")] = None,
    max_delta_h: Annotated[float | None, _tolerance("For the Hurst value.")] = None,
    overwrite: shared.Overwrite = False,
    resume: shared.Resume = False,
    drop_missing: shared.DropMissing = False,
    jobs: shared.Jobs = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Pass or fail surfaces: a row for each image, and exit status 1 if any fails."""
    from texgauge.cli.studies import run_study
    from texgauge.inspection.files import CheckJob, detection_rates
    from texgauge.runs.inspection import check_run

    if output and not report and output.suffix.lower() in (".html", ".htm"):
        output, report = None, output
    if not file.is_file():
        raise ValueError(f"{file} is not a file; name the reference first, then the images")
    run = check_run(
        file,
        paths,
        output=output,
        report=report,
        defective=defective,
        mask=mask,
        masks=masks,
        max_delta_e=max_delta_e,
        max_contrast=max_contrast,
        max_delta_h=max_delta_h,
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
    )
    job = run.study.job
    assert isinstance(job, CheckJob)
    if job.tolerances.words() and (outside := job.reference.outside(job.tolerances)):
        shared.say(f"{outside:,} of {job.reference.images:,} good samples exceed these tolerances.")
    reasons, kept = Counter[str | None](), []

    def observe(row: dict[str, Any]) -> None:
        reasons[row["reason"]] += 1
        if defective:
            kept.append({name: row[name] for name in ("file", "score", "threshold")})

    running: Any = {"jobs": jobs, "scheduler": scheduler, "threads": threads}
    run_study(run, observe, label="Checking", on_terminal=_ON_TERMINAL, **running)
    passed = reasons.pop(None, 0)
    causes = ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))
    shared.say(f"{passed:,} passed, {reasons.total():,} failed{causes and ': '}{causes}.")
    for rate in detection_rates(kept, defective) if defective else []:
        name = "false rejects" if rate["samples"] == "good" else "detection rate"
        area = "" if rate["auroc"] is None else f", AUROC {rate['auroc']:.3f}"
        line = "{samples}: {failed:,} of {images:,} failed; {name} {rate:.1%}{area}"
        shared.say(line.format(**rate, name=name, area=area))
    raise typer.Exit(int(bool(reasons)))
