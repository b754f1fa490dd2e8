"""Check many files from Python, and rate the verdicts on known defects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from texgauge.batch.study import collect
from texgauge.core.types import PathName, Row
from texgauge.inspection.evaluation import evaluate
from texgauge.inspection.job import CheckJob
from texgauge.inspection.reference import Reference
from texgauge.inspection.storage import load_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.finding import Entry, find_images


def check_files(
    reference: Reference | PathName,
    paths: PathName | Iterable[PathName],
    *,
    output: PathName | None = None,
    mask: PathName | None = None,
    masks: PathName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    executor: Any = None,
    threads: int | None = None,
    **tolerances: float | None,
) -> list[Row]:
    """What ``texgauge check`` does: a row for each page of these files, folders or globs.

    `mask` is one file for all images, and `masks` a folder of masks named as the images.
    `tolerances` are those of `Reference.check`. The other options are as for `measure_files`.
    """
    if not isinstance(reference, Reference):
        reference = load_reference(reference)
    job = CheckJob(reference, Tolerances(**tolerances), mask, masks)
    entries = find_images(paths, exclude=[mask, masks]).entries
    return collect(
        job, entries, output, resume=resume, overwrite=overwrite, executor=executor, threads=threads
    )


def by_name(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The entries, by what the column ``file`` calls them."""
    return {entry.shown: entry for entry in entries}


def detection(rows: Sequence[Row], defective: Mapping[str, Entry]) -> list[Row]:
    """The rates of `evaluate`, taking all other files as good; each folder is a kind of defect."""
    good, kinds = [], defaultdict(list)
    for row in rows:
        if entry := defective.get(row["file"]):
            kinds[Path(entry.path).parent.name].append(row["score"])
        else:
            good.append(row["score"])
    return evaluate(good, dict(sorted(kinds.items())), rows[0]["threshold"])
