"""``texgauge calibrate``."""

from __future__ import annotations

import hashlib
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.options import RunOptions
from texgauge.batch.resume import Run
from texgauge.calibration import resolution as resolving
from texgauge.calibration.job import Describer
from texgauge.calibration.protocol import calibrations
from texgauge.calibration.scales import SCALES, Scale, as_scale
from texgauge.calibration.survey import TABLES, Survey
from texgauge.core.types import PathName, is_path
from texgauge.descriptors.registry import USUAL, as_descriptor, name_of
from texgauge.io.discovery import find_images
from texgauge.io.loader import LoadOptions
from texgauge.io.output import check_apart, write_text
from texgauge.io.tables import write_table
from texgauge.report import calibration as report

PAGE = "report.html"


@glossary.documented(glossary.CALIBRATING)
def calibration_report(
    descriptors: Iterable[Any] | None,
    output: PathName,
    *,
    scale: Iterable[Any] | None = None,
    folder: PathName | None = None,
    channel: str | int | None = None,
    spacing: float | None = None,
    repeats: int = 1,
    rng: int = 0,
    input: str = "float",
    metric: str | None = None,
    standardize: bool = False,
    resolution: bool | None = None,
    robustness: bool = True,
    by_offset: bool = True,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Survey:
    """Calibrate, and write a page with its tables: what ``texgauge calibrate`` does.

    Parameters
    ----------
    descriptors : list or None
        Each as for `calibrate`; `None` for one of each built-in kind. The baseline is added.
    output : path
        The folder to write into.
    scale : list
        Each as for `calibrate`. By default the three built-in ones, unless there is a `folder`.
    channel : str or int
        Use one channel of the photographs in `folder`, as for `read_image`, as a gray image.
    spacing : float
        First resample those photographs to pixels of this many millimeters.
    resolution : bool
        Also find the smallest changes detected; by default, if a scale is built in.
    stage : callable
        Each part of the work runs inside the context ``stage(its name)``.

    Returns
    -------
    Survey
        All that the page shows.

    Raises
    ------
    ValueError
        If a setting is wrong, or a descriptor raises or returns what cannot be ranked; it names the
        image.
    OSError
        If a photograph in `folder` cannot be read, or an output exists.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> survey = tg.calibration_report(["c2o"], "results", scale=scale, robustness=False)
    >>> list(survey.runs[0])
    ['C2O lab', 'Six numbers']
    """
    running = RunOptions(
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
    )
    running.require_one_policy()
    output, loading = Path(output), LoadOptions.for_color(channel, spacing)
    if not folder and loading != LoadOptions():
        raise ValueError("channel and spacing apply to the photographs of a folder; give one")
    given = [scale] if isinstance(scale, str | Scale) else list(scale or ())
    scales = _scales(given or ([] if folder else list(SCALES)))
    if repeats > 1 and not scales:
        raise ValueError("repeats draws a scale anew, and a folder cannot be; leave it out")
    if resolution is None:
        resolution = any(chosen in SCALES.values() for chosen in scales)
    named = _named([descriptors] if isinstance(descriptors, str) else list(descriptors or USUAL))
    options: dict[str, Any] = {"input": input, "metric": metric, "standardize": standardize}
    settings = {
        "descriptors": [[name, _code_digest(descriptor)] for name, descriptor in named.items()],
        "scales": scales,
        "folder": folder and str(Path(folder).resolve()),
        "loading": loading,
        "parts": [resolution, robustness, by_offset],
        "repeats": repeats,
        "rng": rng,
        **options,
    }
    images: list[PathName | None] = []
    if folder and Path(folder).is_dir():
        outputs.log_passed_over(photographs := find_images(folder))
        images += photographs.files()
    files = [output / PAGE, *(output / f"{name}.csv" for name in TABLES)]
    run = Run(files, settings, images, running)
    check_apart(files, [*images, *filter(is_path, given)])

    sources: list[dict[str, Any]] = []
    if folder:
        sources.append({"folder": folder, "loading": loading, "robustness": robustness})
    sources += [
        {"scale": chosen, "repeats": repeats, "robustness": robustness and chosen is scales[0]}
        for chosen in scales
    ]
    with running.runner() as runner, run.opened() as journal:
        describer = Describer(named, **options, executor=runner.executor, journal=journal)
        runs, resolutions = [], []
        for source in sources:
            with stage(source["scale"].name if "scale" in source else str(folder)):
                runs.append(calibrations(describer, **source, rng=rng, by_offset=by_offset))
        if resolution:
            with stage("resolution"):
                resolutions = resolving.resolution_all(describer, rng=rng)
        used = {key: value for key, value in options.items() if value not in (None, False)}
        survey = Survey(runs, resolutions)
        with run.writing():
            _write(survey, output, {"rng": rng, **used})
    return survey


def _scales(given: list[Any]) -> list[Scale]:
    def parts(scale: Any) -> list[Any]:
        several = isinstance(scale, str) and not Path(scale).exists()
        return [part.strip() for part in scale.split(",")] if several else [scale]

    scales = list(dict.fromkeys(as_scale(part) for scale in given for part in parts(scale)))
    for first, second in itertools.combinations(scales, 2):
        if first.name == second.name:
            raise ValueError(f"two scales are called {first.name!r}; give one another name")
    return scales


def _named(given: list[Any]) -> dict[str, Any]:
    """Return each descriptor by its label. The baseline is always among them."""
    return {
        item if isinstance(item, str) and ":" in item else name_of(as_descriptor(item)): item
        for item in [*given, "six-numbers"]
    }


def _code_digest(given: Any) -> str:
    """Hash the module behind a descriptor, so that work done by older code is not resumed."""
    as_descriptor(given)
    name = given.partition(":")[0] if isinstance(given, str) else getattr(given, "__module__", "")
    module = None if isinstance(given, str) and ":" not in given else sys.modules.get(name)
    source = module and getattr(module, "__file__", None) and inspect.getsourcefile(module)
    return hashlib.sha256(Path(source).read_bytes()).hexdigest() if source else ""


def _write(survey: Survey, output: Path, settings: Mapping[str, object]) -> None:
    tables, page = survey.tables(), report.page(survey, settings)
    for name, rows in tables.items():
        if rows:
            write_table(output / f"{name}.csv", rows, overwrite=True)
        else:  # An older table of that name would pass for a part of this run.
            (output / f"{name}.csv").unlink(missing_ok=True)
    write_text(output / PAGE, page, overwrite=True)
