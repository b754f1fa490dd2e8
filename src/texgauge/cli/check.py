"""``texgauge check``: files to verdicts."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing, running
from texgauge.core.text import printable

app = flags.new_app()

_ON_TERMINAL = ("file", "page", "passed", "reason", "score", "message")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A reference from the learn command.")],
    paths: flags.Paths,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write the table (.csv, .jsonl, .parquet), or the page (.html)."
        ),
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
        bool, typer.Option("--watch", help="Check each file that arrives, until Ctrl-C.")
    ] = False,
    false_reject: flags.MovedRate = None,
    weights: flags.Weights = None,
    defective: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Known defective samples; the rest count as good. Reports the detection rate "
            "and AUROC, and makes the page a commissioning report. May be repeated.",
        ),
    ] = None,
    groups: Annotated[
        Path | None,
        typer.Option(help="A table of file and group, for the page: the photographs of one part."),
    ] = None,
    by_folder: Annotated[
        bool, typer.Option("--by-folder", help="The photographs in a folder show the same part.")
    ] = False,
    encoding: flags.Encoding = None,
    channel: flags.OneChannel = None,
    spacing: flags.Spacing = None,
    mask: Annotated[Path | None, typer.Option(help="One mask for all images.")] = None,
    masks: Annotated[Path | None, typer.Option(help="A folder of masks, named alike.")] = None,
    max_delta_e: flags.MaxDeltaE = None,
    max_contrast: flags.MaxContrast = None,
    max_delta_h: flags.MaxDeltaH = None,
    max_defects: flags.MaxDefects = None,
    max_size: flags.MaxSize = None,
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
        "channel": channel,
        "spacing": spacing,
        "false_reject": None if false_reject is None else flags.rate(false_reject),
        "weights": weights,
        "max_delta_e": max_delta_e,
        "max_contrast": max_contrast,
        "max_delta_h": max_delta_h,
        "max_defects": max_defects,
        "max_size": max_size,
        "overwrite": overwrite,
        "threads": threads,
    }
    batch = {
        "report": report,
        "defective": defective,
        "groups": groups,
        "by_folder": by_folder,
        "encoding": encoding,
        "drop_missing": drop_missing,
        "scheduler": scheduler,
    }
    if not watch:
        jobs = running.worker_count(jobs, scheduler)
        _check(file, paths, options | batch | {"jobs": jobs, "resume": resume})
        return
    if refused := [name for name, value in (batch | {"jobs": (jobs or 1) > 1}).items() if value]:
        flag = refused[0].replace("_", "-")
        raise ValueError(f"--watch never ends and checks one file at a time; leave out --{flag}")
    if resume and overwrite:
        raise ValueError("--resume keeps earlier work and --overwrite replaces it; choose one")
    _watch(file, paths, options)


def _check(file: Path, paths: list[str], options: dict[str, Any]) -> None:
    from texgauge.api.check import check_files
    from texgauge.inspection.evaluation import detection_rates

    output, defective = options["output"], options["defective"]
    reasons, scores = Counter[str | None](), []
    with (
        running.advising_resume(output),
        printing.table_printer(_ON_TERMINAL) as show,
        running.progress_bar("Checking") as update,
    ):

        def on_row(row: Any) -> None:
            reasons[row["reason"]] += 1
            if defective:
                scores.append({name: row[name] for name in ("file", "score", "threshold")})
            if output is None:
                show(row)

        check_files(file, paths, **options, on_progress=update, on_row=on_row)
    if options["report"]:
        printing.say(f"Wrote {options['report']}.")
    _say_totals(reasons)
    for rate in detection_rates(scores, defective) if defective else []:
        name = "false rejects" if rate["samples"] == "good" else "detection rate"
        area = "" if rate["auroc"] is None else f", AUROC {rate['auroc']:.3f}"
        line = "{samples}: {failed:,} of {images:,} failed; {name} {rate:.1%}{area}"
        printing.say(line.format(**rate, name=name, area=area))
    raise typer.Exit(int(any(reasons)))


def _watch(file: Path, paths: list[str], options: dict[str, Any]) -> None:
    from texgauge.api.check import watch

    reasons = Counter[str | None]()
    try:
        with printing.table_printer() as show, closing(watch(file, paths, **options)) as rows:
            for row in rows:
                reasons[row["reason"]] += 1
                if sys.stdout.isatty():
                    verdict = ": ".join(filter(None, [row["reason"] or "passed", row["message"]]))
                    print(printable(f"{row['file']}  {verdict}"))
                elif not options["output"]:
                    show(row)
    except KeyboardInterrupt:
        _say_totals(reasons)
        raise


def _say_totals(reasons: Counter[str | None]) -> None:
    failed = sorted((reason, count) for reason, count in reasons.items() if reason)
    causes = ", ".join(f"{count:,} {reason}" for reason, count in failed)
    total = reasons.total() - reasons[None]
    counts = f"{reasons[None]:,} passed, {total:,} failed"
    printing.say(f"{counts}: {causes}." if causes else f"{counts}.")
