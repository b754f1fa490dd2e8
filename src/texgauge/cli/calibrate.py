"""``texgauge calibrate``: what descriptors can tell apart, as tables and a page."""

import hashlib
import inspect
import itertools
import os
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from texgauge.cli import shared

if TYPE_CHECKING:
    from texgauge.calibration.scales import Scale
    from texgauge.calibration.survey import Survey

app = shared.new_app()

_PAGE, _WORK = "report.html", "unfinished"
_OWN, _PARTS = "Your own descriptor", "Beyond the scores"


@app.command()
def calibrate(
    descriptors: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DESCRIPTOR",
            help="multiscale, c2o, rc2o, cma (color LBP) or ccma (its cross-channel form); the "
            "last four also with -ciergb or -sensor. Or your own, as module:attribute. By "
            "default, one of each.",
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
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    resume: shared.Resume = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Score what descriptors can tell apart: color, contrast and roughness."""
    from texgauge.batch.checkpoint import Checkpoint
    from texgauge.calibration.protocol import calibrate_all
    from texgauge.calibration.resolution import resolution_all
    from texgauge.calibration.scales import SCALES
    from texgauge.calibration.survey import TABLES, Survey
    from texgauge.descriptors.registry import USUAL
    from texgauge.io.output import check_free

    scales = _scales(scale or ([] if folder else list(SCALES)))
    if repeats > 1 and not scales:
        raise ValueError("--repeats draws a scale anew, and a folder cannot be; leave it out")
    if resolution is None:
        resolution = any(each in SCALES.values() for each in scales)
    if folder is not None and folder.is_dir():
        shared.images_in([folder])  # says how many files are passed over
    output = output or _default_output(resume or overwrite)
    named = _named(descriptors or list(USUAL))
    options: dict[str, Any] = {
        "rng": rng,
        "input": input,
        "metric": metric,
        "standardize": standardize,
    }
    settings = {
        "descriptors": [[name, _code_digest(name)] for name in named.values()],
        "scales": scales,
        "folder": folder and str(folder.resolve()),
        "parts": [resolution, robustness, by_offset],
        "repeats": repeats,
        **options,
    }
    checkpoint = Checkpoint(output / _WORK, settings, resume=resume, overwrite=overwrite)
    overwrite = overwrite or (resume and checkpoint.started)
    check_free(output / _PAGE, *(output / f"{name}.csv" for name in TABLES), overwrite=overwrite)

    sources: list[dict[str, Any]] = [{"folder": folder, "robustness": robustness}] if folder else []
    sources += [
        {"scale": each, "repeats": repeats, "robustness": robustness and each is scales[0]}
        for each in scales
    ]
    here = jobs == 1 and scheduler is None
    with checkpoint, nullcontext() if here else shared.workers(jobs, scheduler) as executor:
        running = {**options, "executor": executor, "checkpoint": checkpoint}
        runs, resolutions = [], []
        for source in sources:
            with shared.following_progress(
                source["scale"].name if "scale" in source else str(folder)
            ):
                runs.append(calibrate_all(named, **source, by_offset=by_offset, **running))
        if resolution:
            with shared.following_progress("resolution"):
                resolutions = resolution_all(named, **running)
        used = {key: value for key, value in options.items() if value not in (None, False)}
        _write(Survey(runs, resolutions), output, {"rng": rng, **used}, overwrite)
    shared.say(f"Wrote {output / _PAGE}, with its tables beside it.")


def _scales(names: list[str]) -> "list[Scale]":
    from texgauge.calibration.scales import as_scale

    parts = [
        part for name in names for part in ([name] if Path(name).exists() else name.split(","))
    ]
    scales = list(dict.fromkeys(as_scale(part.strip()) for part in parts))
    for first, second in itertools.combinations(scales, 2):
        if first.name == second.name:
            raise ValueError(f"two scales are called {first.name!r}; give one another name")
    return scales


def _named(given: list[str]) -> dict[str, str]:
    """Each descriptor's label and the name that loads it; the baseline is always among them."""
    from texgauge.descriptors.registry import as_descriptor, name_of

    if any(":" in name for name in given) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here cannot hide a library
    names = [*given, "six-numbers"]
    return {name if ":" in name else name_of(as_descriptor(name)): name for name in names}


def _code_digest(name: str) -> str:
    """A digest of the module behind a descriptor: work done by older code is not resumed."""
    from texgauge.descriptors.registry import as_descriptor

    as_descriptor(name)
    module = sys.modules.get(name.partition(":")[0]) if ":" in name else None
    source = module and getattr(module, "__file__", None) and inspect.getsourcefile(module)
    return hashlib.sha256(Path(source).read_bytes()).hexdigest() if source else ""


def _default_output(reuse: bool) -> Path:
    """The first free name, or with `reuse` the last one taken."""
    number = next(n for n in itertools.count(1) if not os.path.lexists(f"calibration-{n}"))
    return Path(f"calibration-{max(number - reuse, 1)}")


def _write(survey: "Survey", output: Path, settings: Mapping[str, object], overwrite: bool) -> None:
    from texgauge.io.output import write_text
    from texgauge.io.tables.rows import write_table
    from texgauge.report import calibration as report
    from texgauge.report.calibration_figures import measure_name

    tables, page = survey.tables(), report.page(survey, settings)
    for name, rows in tables.items():
        if rows:
            write_table(output / f"{name}.csv", rows, overwrite=overwrite)
        elif overwrite:  # it would pass for a part of this run
            (output / f"{name}.csv").unlink(missing_ok=True)
    write_text(output / _PAGE, page, overwrite=overwrite)
    if not sys.stdout.isatty():
        shared.print_table(tables["scores"])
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
            shared.print_aligned(rows)
