"""Learn from many files, and check many files, on workers."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from texgauge.batch import engine
from texgauge.batch.check_job import CheckJob
from texgauge.batch.study import tabulate
from texgauge.core.types import PathName, Row
from texgauge.groups.design import _folded, _matches
from texgauge.inspection.evaluation import evaluate
from texgauge.inspection.learning import Mapper
from texgauge.inspection.reference import Reference
from texgauge.inspection.storage import load_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.finding import Entry, find_images
from texgauge.io.formats import stem
from texgauge.io.sheets import read_sheet

_SYNONYMS = {
    **dict.fromkeys(("filename", "file_name", "files", "image", "image_name", "path"), "file"),
    **dict.fromkeys(("part", "part_id", "part_no", "serial", "tile", "sample", "groups"), "group"),
}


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
    rows = tabulate(
        job, entries, output, resume=resume, overwrite=overwrite, executor=executor, threads=threads
    )
    order = {name: number for number, name in enumerate(by_name(entries))}
    return sorted(rows, key=lambda row: (order[row["file"]], row["page"]))


def by_name(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The entries, by what the column ``file`` calls them."""
    return {entry.name.encode(errors="backslashreplace").decode(): entry for entry in entries}


def detection(rows: Sequence[Row], defective: Mapping[str, Entry]) -> list[Row]:
    """The rates of `evaluate`, taking all other files as good; each folder is a kind of defect."""
    good, kinds = [], defaultdict(list)
    for row in rows:
        if entry := defective.get(row["file"]):
            kinds[Path(entry.path).parent.name].append(row["score"])
        else:
            good.append(row["score"])
    return evaluate(good, dict(sorted(kinds.items())), rows[0]["threshold"])


def on_workers(executor: Any, threads: int | None, on_progress: engine.OnProgress) -> Mapper:
    """Do the work that learning needs for each file through the batch engine."""

    def mapped(
        task: Callable[[Any], Any], items: Sequence[Any], crashed: Callable[[Any], Any] | None
    ) -> list[Any]:
        options: Any = {"threads": threads, "crashed": crashed, "on_progress": on_progress}
        with closing(engine.run(task, items, executor, **options)) as finished:
            results = {id(item): result for item, result in finished}
        return [results[id(item)] for item in items]

    return mapped


def parts_from_table(path: PathName, entries: Sequence[Entry]) -> list[str]:
    """The part that each image shows, from a table with the columns ``file`` and ``group``.

    A file may be named by any end of its path that is unambiguous. Other files may be listed too.
    """
    by_stem = defaultdict(list)
    for entry in entries:
        by_stem[_folded(stem(os.path.basename(entry.path)))].append(entry.path)
    parts: dict[str, str] = {}
    for line, row in read_sheet(path, ("file", "group"), _SYNONYMS):
        where, part = f"{path}, line {line}: {row['file']}", _folded(row["group"])
        if not (found := _matches(row["file"], by_stem)):
            continue
        if len(found) > 1:
            raise ValueError(f"{where} could be {found[0]} or {found[1]}; give more of its path")
        if part in ("", "na", "n/a", "#n/a", "nan", "null", "-", "?"):
            raise ValueError(f"{where} has no group; name the part that it shows")
        if parts.setdefault(found[0], part) != part:
            raise ValueError(f"{where} is listed before with another group; keep one")
    if missing := [entry.name for entry in entries if entry.path not in parts]:
        raise ValueError(
            f"{len(missing):,} image(s) are not in {path}, such as {missing[0]}; add a row for each"
        )
    return [parts[entry.path] for entry in entries]
