"""``texgauge entropy``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.engine import OnProgress
from texgauge.batch.options import RunOptions
from texgauge.batch.tables import TableOutputs, TableRun
from texgauge.core.parallel import splitting
from texgauge.core.types import PathName, Paths, Row
from texgauge.core.validation import as_names
from texgauge.entropy.job import EntropyJob, EntropyRow
from texgauge.io.discovery import Entry, find_inputs


@glossary.documented(glossary.MEASURING, glossary.IN_REGIONS)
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
    region: str | int | Iterable[str | int] | None = None,
    invert_mask: bool = False,
    resample_mask: bool = False,
    patch: int | None = None,
    erode: int = 0,
    spacing: float | None = None,
    keep_values: tuple[float, float] | None = None,
    keep_range: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    split: bool = False,
    on_progress: OnProgress | None = None,
    on_row: Callable[[EntropyRow], object] | None = None,
    **options: Any,
) -> list[EntropyRow]:
    """Measure files: what ``texgauge entropy`` does.

    Parameters
    ----------
    measure : str or list of str
        One or several of the names that `measure` takes, or ``"all"``.
    channel : str or int
        As for `read_image`, or ``"joint"`` for all channels in each template. By default every
        channel of a file, and a photograph's gray.
    patch : int
        Average over squares of this side in pixels, at least 2.
    keep_range : bool
        All regions of an image share one range, mean and deviation.
    split : bool
        The workers share the pairs of each image, and not the files.

    Returns
    -------
    list of EntropyRow
        A row for each file, page or volume, channel, region, measure and scale, in the order of the
        files. An empty cell is `None`. A file that cannot be measured gets a row with the cause in
        its ``status`` and ``message``.

    Raises
    ------
    ValueError
        If a setting is wrong, no image is found, or a run cannot be resumed.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

    Warns
    -----
    TableWarning
        If another program holds or has changed the table.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("noise.npy", tg.mix2d(50, 0.9, rng=0))
    >>> rows = tg.measure_files("noise.npy", "distribution,dispersion", bins=256)
    >>> [(row["measure"], row["status"]) for row in rows]
    [('distribution', 'ok'), ('dispersion', 'ok')]
    """
    running = RunOptions(
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
        threads=threads,
        on_progress=on_progress,
    )
    job = EntropyJob.of(
        measure,
        options,
        scales=scales,
        refined=refined,
        channel=channel,
        mask=mask,
        masks=masks,
        manifest=manifest,
        labels=labels,
        region=as_names(region),
        invert_mask=invert_mask,
        resample_mask=resample_mask,
        patch=patch,
        erode=erode,
        spacing=spacing,
        keep_values=keep_values,
        keep_range=keep_range,
        volume=volume,
        shuffled=shuffled,
    )
    inputs = find_inputs(
        paths,
        mask=mask,
        masks=masks,
        manifest=manifest,
        encoding=encoding,
        volume=job.loading.volume,
    )
    job = job.for_entries(inputs.entries)
    files = TableOutputs(table=output, report=report)
    files.check(job, inputs, running)
    outputs.log_passed_over(inputs)

    def draw_page(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.entropy import entropy_page

        return entropy_page(job, rows)

    run = TableRun(job, inputs.entries, files, running, draw_page)
    with running.runner() as runner:
        if not split:
            return run.rows(runner, on_row)
        with splitting(runner.executor):
            return run.rows(replace(runner, executor=None), on_row)
