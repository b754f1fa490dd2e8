"""``texgauge entropy``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from texgauge import glossary
from texgauge.api.tables import RUNNING, TableRun, but
from texgauge.batch.engine import OnProgress
from texgauge.batch.study import Study
from texgauge.core.types import PathName, Row
from texgauge.entropy.job import EntropyJob
from texgauge.io.discovery import Entry, find_inputs
from texgauge.io.loader import Paths


@glossary.documented(glossary.MEASURING)
def measure_files(
    paths: Paths | None = None,
    measure: str | Iterable[str] = "distribution",
    *,
    output: PathName | None = None,
    report: PathName | None = None,
    channel: str | int | None = None,
    volume: bool = False,
    shuffled: bool = False,
    scales: int = 1,
    refined: bool = False,
    mask: PathName | None = None,
    masks: PathName | None = None,
    manifest: PathName | None = None,
    encoding: str | None = None,
    labels: bool = False,
    invert_mask: bool = False,
    resample_mask: bool = False,
    patch: int | None = None,
    erode: int = 0,
    spacing: float | None = None,
    keep_range: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    executor: Any = None,
    threads: int | None = None,
    split: bool = False,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> list[Row]:
    """Measure files: what ``texgauge entropy`` does.

    Parameters
    ----------
    measure : str or list of str
        One or several of the names that `measure` takes, or ``"all"``.
    output : path
        A ``.csv`` or ``.jsonl`` table to write, row by row.
    channel : str or int
        As for `read_image`, or ``"joint"`` for all channels in each template. By default every
        channel of a file, and a photograph's gray.
    mask : path
        One mask for all images.
    manifest : path
        A table with the columns ``file`` and ``mask``, in place of `paths`.
    labels : bool
        Each value, color or segment of a mask is a region.
    patch : int
        Average over squares of this side in pixels, at least 2.
    erode : int
        Leave out this many pixels of each region's rim.
    spacing : float
        First shrink to pixels or voxels of this many millimeters.
    keep_range : bool
        All regions of an image share one range, mean and deviation.
    split : bool
        The `executor` shares each image among its workers, and not the files.

    Returns
    -------
    list of dict
        A row for each file, page or volume, channel, region, measure and scale, in the order of the
        files. An empty cell is `None`. A file that cannot be measured gets a row with the cause in
        its ``status`` and ``message``.

    Raises
    ------
    ValueError
        If a setting is wrong, no image is found, or a run cannot be resumed.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("noise.npy", tg.mix2d(50, 0.9, rng=0))
    >>> rows = tg.measure_files("noise.npy", "distribution,dispersion", bins=256)
    >>> [(row["measure"], row["status"]) for row in rows]
    [('distribution', 'ok'), ('dispersion', 'ok')]
    """
    run = entropy_run(**but(locals(), "options", "split", *RUNNING), **options)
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
    inputs = find_inputs(paths, encoding=encoding, volume=job.volume, **masks)

    def draw(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.entropy import entropy_page

        return entropy_page(job, rows)

    return TableRun(Study(job, inputs, output, resume, overwrite, drop_missing), report, draw)
