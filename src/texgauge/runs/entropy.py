"""``texgauge entropy`` and ``texgauge map``."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texgauge.batch.engine import OnProgress
from texgauge.batch.study import Study
from texgauge.core import progress
from texgauge.core.checks import as_shape
from texgauge.core.threads import limited
from texgauge.core.types import Array, PathName, Row, Shape
from texgauge.entropy.files import EntropyJob
from texgauge.entropy.maps.mapping import all_maps
from texgauge.entropy.registry import configured_all
from texgauge.io.channels import EACH
from texgauge.io.finding import Entry
from texgauge.io.output import atomic, check_apart, check_free, write_array
from texgauge.io.source import Paths, Source, find_inputs, is_path, read_views
from texgauge.runs.outputs import listed
from texgauge.runs.tables import TableRun


def measure_files(
    paths: Paths | None = None,
    measure: str | Iterable[str] = "distribution",
    *,
    executor: Any = None,
    threads: int | None = None,
    split: bool = False,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> list[Row]:
    """What ``texgauge entropy`` does: files, folders or globs to rows, in the order of the files.

    `options` are the settings of the measures and the command's flags: ``channel``, ``scales``,
    ``refined``, ``mask``, ``masks``, ``manifest`` (in place of `paths`), ``encoding``, ``labels``,
    ``invert_mask``, ``resample_mask``, ``patch``, ``erode``, ``spacing`` and ``keep_range``. A
    missing cell is `None`. With ``output`` (``.csv`` or ``.jsonl``) rows are also written as they
    finish, and ``report`` writes a page; ``overwrite``, ``resume`` and ``drop_missing`` apply to
    those.

    `executor` is a `concurrent.futures.Executor`, such as `Workers`, or a Dask client; by default
    the files are measured in this process. With `split` it shares each image instead of the files.
    """
    run = entropy_run(paths, measure, **options)
    return run.collect(executor, split, threads=threads, on_progress=on_progress)


def entropy_run(
    paths: Paths | None,
    measure: str | Iterable[str],
    *,
    output: PathName | None = None,
    report: PathName | None = None,
    encoding: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    drop_missing: bool = False,
    **options: Any,
) -> TableRun:
    """`measure_files`, checked and not yet started."""
    job = EntropyJob.of(measure, **options)
    masks = {name: options.get(name) for name in ("mask", "masks", "manifest")}
    inputs = find_inputs(paths, encoding=encoding, **masks)

    def draw(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.entropy import entropy_page

        return entropy_page(job, rows)

    return TableRun(Study(job, inputs, output, resume, overwrite, drop_missing), report, draw)


def map_file(
    image: PathName,
    measure: str = "distribution",
    *,
    output: Paths | None = None,
    window: Shape = 32,
    step: Shape = 1,
    keep_range: bool = False,
    page: int | None = None,
    channel: str | int | None = None,
    mask: Source | None = None,
    invert_mask: bool = False,
    resample_mask: bool = False,
    threads: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Array:
    """What ``texgauge map`` does: `entropy_map` of a page and channel of a file.

    `output` names files for the numbers (``.tif``, ``.npy``) or a figure (``.png``). With
    ``channel="each"`` the maps are stacked along a first axis, and drawn one below another.
    """
    (name, chosen), *others = configured_all(measure, options).items()
    if others:
        raise ValueError("a map shows one measure; make one map for each")
    if mask is None and (invert_mask or resample_mask):
        raise ValueError("invert_mask and resample_mask need a mask; give one")
    files = listed(output)
    for path in files:
        if path.suffix.lower() not in (".png", ".npy", ".tif", ".tiff"):
            raise ValueError(f"cannot write a map to {path}; end the name in .tif, .npy or .png")
    check_apart(files, [image, mask if is_path(mask) else None])
    check_free(*files, overwrite=overwrite)
    size, stride = as_shape(window, "window"), as_shape(step, "step")
    figures = [path for path in files if path.suffix.lower() == ".png"]
    views, panels = read_views(image, page, channel), []
    for at, (decoded, view) in enumerate(views):
        inside = decoded.inside(mask, invert=invert_mask, resample=resample_mask)
        with limited(threads), progress.step(at, len(views)):
            maps = all_maps(
                view.image, chosen, size, stride, keep_range, inside, complete=bool(figures)
            )
        title = Path(image).name + f", channel {view.channel}" * (view.channel != "gray")
        panels.append((title, view.image, maps))
    stack = [maps["value"] for *_, maps in panels]
    values = np.array(stack) if channel == EACH else stack[0]
    for path in files:
        if path in figures:
            from texgauge.report.maps import map_figure

            with atomic(path, overwrite=overwrite) as draft:
                map_figure(panels, size, stride, name).savefig(draft, dpi=150)
        else:
            write_array(path, values, overwrite=overwrite)
    return values
