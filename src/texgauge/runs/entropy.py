"""``texgauge entropy``."""

from collections.abc import Iterable, Sequence
from typing import Any

from texgauge.batch.engine import OnProgress
from texgauge.batch.study import Study
from texgauge.core.types import PathName, Row
from texgauge.entropy.files import EntropyJob
from texgauge.io.finding import Entry
from texgauge.io.inputs import find_inputs
from texgauge.io.source import Paths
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

    `options` are the settings of the measures and the command's flags: ``channel``, ``volume``,
    ``shuffled``, ``scales``,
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
    inputs = find_inputs(paths, encoding=encoding, volume=job.volume, **masks)

    def draw(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.entropy import entropy_page

        return entropy_page(job, rows)

    return TableRun(Study(job, inputs, output, resume, overwrite, drop_missing), report, draw)
