"""``texgauge search``."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from texgauge.batch import resuming
from texgauge.batch.engine import OnProgress
from texgauge.core.checks import as_int
from texgauge.core.types import PathName, Row
from texgauge.descriptors.calling import resolved
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.registry import name_of
from texgauge.io.finding import Found, find_images
from texgauge.io.output import check_apart
from texgauge.io.source import Paths, Source, is_path
from texgauge.runs import outputs
from texgauge.search.index import TextureIndex
from texgauge.search.store import discard
from texgauge.search.textures import load


def search_files(query: Source, paths: Paths, **options: Any) -> list[Row]:
    """What ``texgauge search`` does: the images in `paths` that are nearest to `query`.

    Their rows are followed by one for each page that could not be read, which has no rank.

    `options` are the command's flags: ``top`` (10), ``index``, ``descriptor``,
    ``rotation_invariant``, the query's ``page`` and ``mask``, ``output``, ``overwrite``, ``resume``
    and ``drop_missing``; and ``executor``. For many queries, make one `TextureIndex`.
    """
    return search(query, paths, **options).rows


class Searched(NamedTuple):
    rows: list[Row]
    inputs: Found
    collection: TextureIndex


def search(
    query: Source,
    paths: Paths,
    *,
    top: int = 10,
    index: PathName | None = None,
    descriptor: Any = "multiscale",
    rotation_invariant: bool = False,
    page: int | None = None,
    mask: Source | None = None,
    output: Paths | None = None,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    executor: Any = None,
    on_progress: OnProgress | None = None,
) -> Searched:
    """`search_files`, with what it searched."""
    top, files = as_int(top, "top"), outputs.listed(output)
    resuming.check_dropping(resume, drop_missing)
    if resume and not (index or files):
        raise ValueError("resume needs the run to complete; name its --index or its -o")
    if rotation_invariant:
        if not isinstance(resolved(descriptor), Multiscale):
            raise ValueError(f"rotation_invariant is an option of multiscale, not of {descriptor}")
        descriptor = Multiscale(rotation_invariant=True)
    # Without an index, work is kept beside the output until that is written.
    unfinished = None if index or not files else files[0].with_name(f".{files[0].name}.unfinished")
    inputs = find_images(paths, exclude=[index, *filter(outputs.is_our_figure, files)])
    check_apart([index, *files], ())
    outputs.check(files, [*filter(is_path, (query, mask)), *inputs.files()], overwrite)
    texture = load(query, "the query", page=page, mask=mask)
    signature = texture.signature(resolved(descriptor))
    if unfinished:
        exists = os.path.lexists(unfinished)
        if not resuming.keeps_earlier(unfinished, exists, resume=resume, overwrite=overwrite):
            discard(unfinished)
    collection = TextureIndex(
        inputs,
        index or unfinished,
        descriptor=descriptor,
        executor=executor,
        on_progress=on_progress,
        resume=resume,
        drop_missing=drop_missing,
    )
    results = collection.nearest(signature, top)
    rows = [row for _, row in results] + collection.failures
    if files:
        from texgauge.report.search import ContactSheet

        name = name_of(collection.descriptor)
        sheet = ContactSheet(texture, results, collection.failures, len(collection), name)
        outputs.write(files, rows, sheet.page, sheet.figure, overwrite)
    if unfinished:
        Path(unfinished).unlink(missing_ok=True)
    return Searched(rows, inputs, collection)
