"""``texgauge check``: files to verdicts."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from texgauge.cli import flags, printing, running
from texgauge.core.text import printable

if TYPE_CHECKING:
    from texgauge.inspection.job import CheckJob

app = flags.new_app()

_ON_TERMINAL = ("file", "page", "passed", "reason", "score", "message")


def _tolerance(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Tolerances, in place of the learned limits")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A reference from the learn command.")],
    paths: flags.Paths,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the table (.csv, .jsonl), or the page (.html)."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Also write this HTML page, with heat maps.")
    ] = None,
    defects: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a table with a row for each defect."),
    ] = None,
    save_masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each image's mask of defects into this folder."),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Stay running, and check each file that arrives.")
    ] = False,
    false_reject: Annotated[
        str | None, typer.Option(metavar="RATE", help="Move the threshold to this rate.")
    ] = None,
    weights: flags.Weights = None,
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
    max_contrast: Annotated[
        float | None, _tolerance("A factor on detail_ratio, such as 1.2.")
    ] = None,
    max_delta_h: Annotated[float | None, _tolerance("For the Hurst value.")] = None,
    max_defects: Annotated[int | None, _tolerance("So many local defects pass.")] = None,
    max_size: Annotated[
        float | None, _tolerance("Defects up to this length pass: in mm if learned, else pixels.")
    ] = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Pass or fail surfaces: a row for each image, and exit status 1 if any fails."""
    if output and not report and output.suffix.lower() in (".html", ".htm"):
        output, report = None, output
    if not file.is_file():
        raise ValueError(f"{file} is not a file; name the reference first, then the images")
    options: dict[str, Any] = {
        "output": output,
        "defects": defects,
        "save_masks": save_masks,
        "mask": mask,
        "masks": masks,
        "false_reject": None if false_reject is None else flags.rate(false_reject),
        "weights": weights,
        "max_delta_e": max_delta_e,
        "max_contrast": max_contrast,
        "max_delta_h": max_delta_h,
        "max_defects": max_defects,
        "max_size": max_size,
        "overwrite": overwrite,
        "resume": resume,
    }
    batch = {"report": report, "defective": defective, "drop_missing": drop_missing}
    workers: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler}
    if not watch:
        _check(file, paths, options | batch, workers | {"threads": threads})
    elif given := [
        name for name, value in (batch | workers).items() if value and (name, value) != ("jobs", 1)
    ]:
        flag = given[0].replace("_", "-")
        raise ValueError(f"--watch never ends and checks one file at a time; leave out --{flag}")
    else:
        _watch(file, paths, options, threads)


def _check(file: Path, paths: list[str], options: dict[str, Any], workers: dict[str, Any]) -> None:
    from texgauge.api.check import check_run
    from texgauge.inspection.evaluation import detection_rates
    from texgauge.inspection.job import CheckJob

    run, defective = check_run(file, paths, **options), options["defective"]
    assert isinstance(run.study.job, CheckJob)
    _say_limits(run.study.job, options)
    reasons, kept = Counter[str | None](), []

    def observe(row: dict[str, Any]) -> None:
        reasons[row["reason"]] += 1
        if defective:
            kept.append({name: row[name] for name in ("file", "score", "threshold")})

    running.run_study(run, observe, label="Checking", on_terminal=_ON_TERMINAL, **workers)
    _say_totals(reasons)
    for rate in detection_rates(kept, defective) if defective else []:
        name = "false rejects" if rate["samples"] == "good" else "detection rate"
        area = "" if rate["auroc"] is None else f", AUROC {rate['auroc']:.3f}"
        line = "{samples}: {failed:,} of {images:,} failed; {name} {rate:.1%}{area}"
        printing.say(line.format(**rate, name=name, area=area))
    raise typer.Exit(int(any(reasons)))


def _watch(file: Path, paths: list[str], options: dict[str, Any], threads: int | None) -> None:
    from texgauge.api.watch import WatchRun

    run, reasons = WatchRun(file, paths, **options), Counter[str | None]()
    _say_limits(run.job, options)

    def ready() -> None:
        printing.say(f"Watching {printable(', '.join(paths))}; press Ctrl-C to stop.")

    try:
        with (
            printing.table_printer(run.study.columns) as show,
            closing(run.rows(printing.say, threads, on_ready=ready)) as rows,
        ):
            for row in rows:
                reasons[row["reason"]] += 1
                if sys.stdout.isatty():
                    verdict = f"{row['reason']}: {row['message']}" if row["reason"] else "passed"
                    print(printable(f"{row['file']}  {verdict}"))
                elif not options["output"]:
                    show(row)
    except KeyboardInterrupt:
        _say_totals(reasons)
        raise


def _say_limits(job: "CheckJob", options: dict[str, Any]) -> None:
    reference, tolerances = job.reference, job.tolerances
    if options["false_reject"]:
        printing.say(reference.rate_words)
    if tolerances.words() and (outside := reference.outside(tolerances)):
        printing.say(f"{outside:,} of {reference.images:,} good samples exceed these tolerances.")
    if allowance := tolerances.allowance(reference.unit):
        printing.say(f"A surface passes with {allowance}.")


def _say_totals(reasons: Counter[str | None]) -> None:
    failed = sorted((reason, count) for reason, count in reasons.items() if reason)
    causes = ", ".join(f"{count:,} {reason}" for reason, count in failed)
    total = reasons.total() - reasons[None]
    printing.say(f"{reasons[None]:,} passed, {total:,} failed{causes and ': '}{causes}.")
