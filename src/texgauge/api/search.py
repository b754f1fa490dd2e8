"""``texgauge search``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple, cast

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch import resuming
from texgauge.batch.engine import OnProgress
from texgauge.core.types import PathName, Row
from texgauge.core.validation import as_int
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.registry import name_of, resolved
from texgauge.io.discovery import Found, find_images
from texgauge.io.loader import Paths, Source, is_path
from texgauge.io.output import check_apart
from texgauge.search.comparison import load
from texgauge.search.index import TextureIndex
from texgauge.search.store import discard


@glossary.documented(glossary.IN_COLOR)
def search_files(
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
) -> list[Row]:
    """The images that are nearest to a query: what ``texgauge search`` does.

    Parameters
    ----------
    page : int
        Which plane of the query, from 0.
    mask : path or array_like
        Use only this part of the query.
    output : path or list of paths
        A contact sheet (``.html``, ``.png``, ``.svg``, ``.pdf``) or the table (``.csv``,
        ``.jsonl``) to write.

    Returns
    -------
    list of dict
        The nearest first, with ``rank``, ``file``, ``page``, ``status``, ``message``, and the
        numbers of a `Comparison` from the query to the result, of which other descriptors give only
        the divergence. A row without a rank follows for each page that could not be read.

    Raises
    ------
    ValueError
        If the query cannot be described, no image is found, or the index is damaged or of another
        descriptor.
    OSError
        If the query is missing, or an output exists.

    See Also
    --------
    TextureIndex : For many queries.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> for hurst in (0.2, 0.5, 0.8):
    ...     np.save(f"h{hurst}.npy", 0.5 + tg.fbm(64, hurst, rng=0) / 100)
    >>> query = 0.5 + tg.fbm(64, 0.5, rng=1) / 100
    >>> tg.search_files(query, "*.npy", top=1)[0]["file"]
    'h0.5.npy'
    """
    return search(**locals()).rows


class Searched(NamedTuple):
    rows: list[Row]
    inputs: Found
    collection: TextureIndex


def search(
    query: Source,
    paths: Paths,
    *,
    top: int,
    index: PathName | None,
    descriptor: Any,
    rotation_invariant: bool,
    page: int | None,
    mask: Source | None,
    output: Paths | None,
    overwrite: bool,
    resume: bool,
    drop_missing: bool,
    executor: Any,
    on_progress: OnProgress | None,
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
        cast(Paths, inputs),  # they are already listed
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
