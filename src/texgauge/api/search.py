"""``texgauge search``."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from typing import Any

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.engine import OnProgress
from texgauge.batch.journal import Journal
from texgauge.batch.options import RunOptions
from texgauge.batch.resume import Run
from texgauge.core.types import PathName, Paths, Source, is_path
from texgauge.core.validation import as_int
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.registry import load_descriptor, name_of
from texgauge.io.discovery import find_images
from texgauge.io.output import check_apart
from texgauge.search.comparison import Texture
from texgauge.search.index import SearchRow, TextureIndex, descriptor_identity, recorded_loading
from texgauge.search.storage import IndexFile

_log = logging.getLogger(__name__)


@glossary.documented(glossary.IN_COLOR, glossary.INDEXING)
def search_files(
    query: Source,
    paths: Paths,
    *,
    top: int = 10,
    index: PathName | None = None,
    descriptor: Any = "multiscale",
    rotation_invariant: bool = False,
    channel: str | int | None = None,
    spacing: float | None = None,
    page: int | None = None,
    mask: Source | None = None,
    output: Paths | None = None,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    on_progress: OnProgress | None = None,
) -> list[SearchRow]:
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
    list of SearchRow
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
    running = RunOptions(
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
        on_progress=on_progress,
    )
    top, files = as_int(top, "top"), outputs.listed(output)
    if resume and not (index or files):
        raise ValueError("resume needs the run to complete; name its --index or its -o")
    if rotation_invariant:
        if not isinstance(load_descriptor(descriptor), Multiscale):
            raise ValueError(
                f"rotation_invariant is an option of multiscale; leave it out with {descriptor}"
            )
        descriptor = Multiscale(rotation_invariant=True)
    inputs = find_images(paths, exclude=[index, *filter(outputs.is_our_figure, files)])
    query_files = [path for path in (query, mask) if is_path(path)]
    check_apart([index, *files], ())
    outputs.check(files, [*query_files, *inputs.files()], overwrite or resume)
    loading = recorded_loading(index, channel, spacing)
    texture = Texture.load(query, "the query", loading, page, mask)
    signature = texture.signature(load_descriptor(descriptor))
    outputs.log_passed_over(inputs)
    with ExitStack() as stack:
        # The signatures are kept in the index, or else in the run's journal until it has finished.
        journal: Journal | None = None
        if files:
            identity = descriptor_identity(load_descriptor(descriptor))
            settings = {
                "descriptor": identity,
                "loading": loading,
                "query": texture.name,
                "top": top,
            }
            run = Run(files, settings, (), running)
            journal = stack.enter_context(run.opened())
        if index is not None:
            journal = stack.enter_context(IndexFile(index))
        collection = TextureIndex.of_entries(inputs.entries, descriptor, loading, running, journal)
        results = collection.nearest(signature, top)
        rows = [row for _, row in results] + collection.failures
        if files:
            from texgauge.report.search import ContactSheet

            name, failures = name_of(collection.descriptor), collection.failures
            sheet = ContactSheet(texture, results, failures, len(collection), name, loading)
            with run.writing():
                outputs.write(files, rows, sheet.page, sheet.figure, overwrite=True)
    if index or resume:
        read, known = collection.described, len(inputs.entries) - collection.described
        _log.info(f"Read {read:,} new or changed file(s); {known:,} were in the index.")
    return rows
