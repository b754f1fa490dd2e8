"""``texgauge calibrate``: what descriptors can tell apart, as tables and a page."""

import itertools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from texgauge.cli import flags, printing, running

if TYPE_CHECKING:
    from texgauge.calibration.survey import Survey

app = flags.new_app()

_OWN, _PARTS = "Your own descriptor", "Beyond the scores"


@app.command()
def calibrate(
    descriptors: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DESCRIPTOR",
            help="multiscale, material, network, cooccurrence, c2o, rc2o, cma (color LBP) or ccma "
            "(its cross-channel form); the last four also with -ciergb or -sensor. Or your own, as "
            "module:attribute. By default, one of each.",
            show_default=False,
        ),
    ] = None,
    scale: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="paper, clean, fine, or a TOML or JSON file; may be repeated. By default all "
            "three, or none with --folder.",
        ),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Photographs, one subfolder per class.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder for the page and tables; by default a new calibration-N.",
        ),
    ] = None,
    channel: flags.OneChannel = None,
    spacing: flags.Spacing = None,
    repeats: Annotated[
        int, typer.Option(min=1, help="Draws of each scale, to tell if a lead is real.")
    ] = 1,
    rng: Annotated[int, typer.Option("--rng", "--seed", min=0, help="The seed.")] = 0,
    input: Annotated[
        str, typer.Option(help="It receives float, uint8 or lab.", rich_help_panel=_OWN)
    ] = "float",
    metric: Annotated[
        str | None,
        typer.Option(help="For a function's vectors; euclidean by default.", rich_help_panel=_OWN),
    ] = None,
    standardize: Annotated[
        bool,
        typer.Option(
            "--standardize", help="Scale a function's features alike.", rich_help_panel=_OWN
        ),
    ] = False,
    resolution: Annotated[
        bool | None,
        typer.Option(
            help="The smallest changes detected; by default with built-in scales.",
            rich_help_panel=_PARTS,
            show_default=False,
        ),
    ] = None,
    robustness: Annotated[
        bool,
        typer.Option(
            help="The cost of noise, blur, JPEG, exposure and rotation, on the folder and the "
            "first scale.",
            rich_help_panel=_PARTS,
        ),
    ] = True,
    by_offset: Annotated[
        bool, typer.Option(help="C2O and RC2O by distance and angle.", rich_help_panel=_PARTS)
    ] = True,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Score what descriptors can tell apart: color, contrast and roughness."""
    from texgauge.api.calibrate import PAGE, calibration_report

    running.allow_own_descriptors(descriptors or [])
    output = output or _default_output(resume or overwrite)
    # With one job, a descriptor runs in this process, where it can be debugged.
    jobs = None if jobs == 1 and scheduler is None else running.worker_count(jobs, scheduler)
    survey = calibration_report(
        descriptors,
        output,
        scale=scale,
        folder=folder,
        channel=channel,
        spacing=spacing,
        repeats=repeats,
        rng=rng,
        input=input,
        metric=metric,
        standardize=standardize,
        resolution=resolution,
        robustness=robustness,
        by_offset=by_offset,
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
        jobs=jobs,
        scheduler=scheduler,
        stage=running.following_progress,
    )
    _print(survey)
    printing.say(f"Wrote {output / PAGE}, with its tables beside it.")


def _default_output(reuse: bool) -> Path:
    """Return the first free name, or with `reuse` the last one taken."""
    number = next(n for n in itertools.count(1) if not os.path.lexists(f"calibration-{n}"))
    return Path(f"calibration-{max(number - reuse, 1)}")


def _print(survey: "Survey") -> None:
    from texgauge.report import calibration as report
    from texgauge.report.calibration import measure_name

    if not sys.stdout.isatty():
        printing.print_table(survey.tables()["scores"])
        return
    blocks = []
    for run in survey.runs:
        first = next(iter(run.values()))
        blocks += [
            (
                f"{first.scale!r}: {measure_name(first)} in per cent, by what varies",
                report.summary(run),
            ),
            ("Differences", report.difference_table(run) if len(first.results) > 1 else []),
            ("Change in points when the query is degraded", report.robustness_table(run)),
        ]
    blocks.append(("Smallest change detected", report.resolution_table(survey.resolutions)))
    for title, rows in blocks:
        if rows:
            print(f"\n{title}")
            printing.print_aligned(rows)
