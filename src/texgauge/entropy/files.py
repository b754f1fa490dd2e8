"""Measure many files from Python."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from texgauge.batch.study import collect
from texgauge.core.types import PathName, Row
from texgauge.entropy.job import EntropyJob
from texgauge.entropy.registry import configured_all
from texgauge.io.finding import find_images


def entropy_job(measure: str | Iterable[str], **options: Any) -> EntropyJob:
    """The job for these measures, from the options of `measure_files`."""
    own = {f.name: options.pop(f.name) for f in fields(EntropyJob) if f.name in options}
    for name in ("mask", "masks"):  # workers may run in another folder
        if own.get(name) is not None:
            own[name] = Path(own[name]).absolute()
    return EntropyJob(measures=configured_all(measure, options), **own)


def measure_files(
    paths: PathName | Iterable[PathName],
    measure: str | Iterable[str] = "distribution",
    *,
    output: PathName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    executor: Any = None,
    threads: int | None = None,
    **options: Any,
) -> list[Row]:
    """What ``texgauge entropy`` does: files, folders or globs to rows, in the order of the files.

    `options` are the settings of the measures, and ``mask``, ``masks``, ``labels``, ``channel``,
    ``scales``, ``refined``, ``patch``, ``erode``, ``spacing`` and ``keep_range``, as on the command
    line. A missing cell is `None`. With `output` (``.csv`` or ``.jsonl``) rows are also written as
    they finish, and `resume` completes an interrupted table. `executor` is a
    `concurrent.futures.Executor`, such as `Workers`, or a Dask client; by default the files are
    measured in this process.
    """
    job = entropy_job(measure, **options)
    entries = find_images(paths, exclude=[job.mask, job.masks]).entries
    return collect(
        job, entries, output, resume=resume, overwrite=overwrite, executor=executor, threads=threads
    )
