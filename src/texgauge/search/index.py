"""The signatures of a collection of files, and the nearest of them to a query."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from texgauge import glossary
from texgauge.batch import resuming
from texgauge.batch.engine import OnProgress
from texgauge.batch.pages import Finished, each_page
from texgauge.core import progress
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, PathName, Row
from texgauge.core.validation import as_int
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.protocol import BuiltIn, Descriptor
from texgauge.descriptors.registry import name_of, resolved
from texgauge.io.discovery import Entry, Found, find_images
from texgauge.io.files import stamp
from texgauge.io.loader import Paths, Source
from texgauge.search.comparison import Texture, load
from texgauge.search.job import Describing
from texgauge.search.store import VERSION, Record, Store

#: From `color` to `delta_h`, only `Multiscale` fills them.
COLUMNS = (
    *("rank", "file", "page", "divergence", "color", "contrast", "roughness"),
    *("delta_e", "contrast_ratio", "detail_ratio", "delta_h", "status", "message"),
)
_SAVE_SECONDS = 1.0  # the most finished work that killing the process can cost


class IndexedPage(NamedTuple):
    """One page of a file."""

    entry: Entry
    page: int


@glossary.documented(glossary.IN_COLOR)
class TextureIndex:
    """The signatures of a collection of images, for many searches.

    Parameters
    ----------
    resume : bool
        Refuse if any file of the `index` is missing. Without it, files that were deleted from the
        folders searched leave the index.

    Raises
    ------
    ValueError
        If no image is found, or the index is damaged, newer, or of another descriptor.

    Attributes
    ----------
    signatures : numpy.ndarray
        A row for each page that was described.
    failures : list of dict
        A row for each page that could not be read or described.
    described : int
        How many files had to be read, because the index did not hold them as they are.

    Methods
    -------
    search(query, top=10, *, page=None, mask=None)
        The nearest images.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> for hurst in (0.2, 0.5, 0.8):
    ...     np.save(f"h{hurst}.npy", 0.5 + tg.fbm(64, hurst, rng=0) / 100)
    >>> query = 0.5 + tg.fbm(64, 0.5, rng=1) / 100
    >>> collection = tg.TextureIndex("*.npy", "textures.index")
    >>> len(collection), collection.search(query)[0]["file"]
    (3, 'h0.5.npy')
    """

    def __init__(
        self,
        paths: Paths,
        index: PathName | None = None,
        *,
        descriptor: Any = "multiscale",
        executor: Any = None,
        on_progress: OnProgress | None = None,
        resume: bool = False,
        drop_missing: bool = False,
    ) -> None:
        self.descriptor = resolved(descriptor)
        entries = (
            paths if isinstance(paths, Found) else find_images(paths, exclude=[index])
        ).entries
        probe = Texture("a test image", ColorImage(_probe())).signature(self.descriptor)
        store = None if index is None else Store(index, _identity(self.descriptor), probe)
        saved = store.read() if store else {}
        stamps = {entry.path: stamp(entry.path) for entry in entries}
        gone = [path for path in saved if not (stamps.get(path) or os.path.lexists(path))]
        if index is not None and resume:
            resuming.check_present(index, gone, drop_missing)
        current = {path: own for path, own in saved.items() if own.stamp == stamps.get(path)}
        if store and not store.writable and stamps.keys() - current.keys():
            raise ValueError(f"the index {index} is out of date and read-only; use a copy of it")
        running: dict[str, Any] = {"executor": executor, "on_progress": on_progress}
        store = store if store and store.writable else None
        stacks = {path: own.signatures for path, own in current.items() if own.format == VERSION}
        fresh = dict(enumerate(entry for entry in entries if entry.path not in stacks))
        self.failures: list[Row] = []
        self.described = len(fresh)

        pages: dict[str, dict[int, Array]] = {}  # of the fresh files, which may lack some
        with closing(each_page(Describing(descriptor, len(probe)), fresh, **running)) as finished:
            _save(store, self._collect(finished, fresh, pages), stamps)
        if store and (gone := gone if resume else _below(gone, entries)):
            store.write({}, gone)
        stacks |= {path: _stacked(own) for path, own in pages.items()}
        found = [entry for entry in entries if entry.path in stacks]
        self.signatures = np.concatenate([probe[None][:0], *(stacks[e.path] for e in found)])
        self._files = [entry for entry in found for _ in range(len(stacks[entry.path]))]
        self._pages = [
            page for e in found for page in sorted(pages.get(e.path) or range(len(stacks[e.path])))
        ]

    def __len__(self) -> int:
        return len(self.signatures)

    def item(self, row: int) -> IndexedPage:
        """The file and the page that a row of `signatures` is of."""
        return IndexedPage(self._files[row], self._pages[row])

    @glossary.documented(glossary.IN_COLOR)
    def search(
        self, query: Source, top: int = 10, *, page: int | None = None, mask: Source | None = None
    ) -> list[Row]:
        """The images that are nearest to a query.

        Parameters
        ----------
        mask : path or array_like
            Use only this part of the query.

        Returns
        -------
        list of dict
            The nearest first, as from `search_files`. Equal divergences keep the order of the
            files.

        Raises
        ------
        ValueError
            If the query cannot be read or described.
        """
        signature = load(query, "the query", page=page, mask=mask).signature(self.descriptor)
        return [row for _, row in self.nearest(signature, top)]

    def nearest(self, signature: Array, top: int = 10) -> list[tuple[IndexedPage, Row]]:
        """`search` for a signature. Equal divergences keep the order of the files."""
        top = as_int(top, "top")
        if not len(self):
            return []
        with progress.listening(None):
            found = np.ravel(self.descriptor.divergence(signature[None], self.signatures))
        if len(found) != len(self) or np.isnan(found).any():
            raise ValueError(
                f"the divergence of {name_of(self.descriptor)} is NaN or of the wrong shape; "
                "return a number for every pair"
            )
        results = []
        for rank, at in enumerate(np.argsort(found, kind="stable")[:top], 1):
            item = self.item(at)
            row: Row = dict.fromkeys(COLUMNS)
            if isinstance(self.descriptor, Multiscale):
                row |= self.descriptor.difference(signature, self.signatures[at])
            row |= {"rank": rank, "file": item.entry.name, "page": item.page, "status": "ok"}
            results.append((item, row | {"divergence": float(found[at])}))
        return results

    def _collect(
        self,
        finished: Iterable[Finished],
        entries: Mapping[int, Entry],
        pages: dict[str, dict[int, Array]],
    ) -> Iterator[tuple[str, Array]]:
        """Sort answers into `pages` and the failures; yield each file once it is whole."""
        failures = {}
        for number, page, count, answer, *_ in finished:
            entry = entries[number]
            if isinstance(answer, dict):
                failures[number, page] = answer | {"file": entry.shown, "page": page}
                continue
            own = pages.setdefault(entry.path, {})
            own[page] = answer
            if len(own) == count:
                yield entry.path, _stacked(own)
        self.failures += [dict.fromkeys(COLUMNS) | failures[key] for key in sorted(failures)]


def _stacked(pages: Mapping[int, Array]) -> Array:
    return np.array([pages[page] for page in sorted(pages)])


def _identity(descriptor: Descriptor) -> str:
    """The name in an index file. A function's metric is left out: it changes no signature."""
    return repr(descriptor) if isinstance(descriptor, BuiltIn) else name_of(descriptor)


@cache
def _probe() -> Array:
    """A fixed color texture with detail at every scale, made in whole numbers."""
    row, col, channel = np.ogrid[:128, :128, 1:4]
    scrambled = (row * row * 31 + col * col * channel * 17 + row * col * 7) % 251
    return np.asarray((scrambled // 2 + (row ^ col * channel) % 128).astype(np.uint8))


def _save(
    store: Store | None,
    finished: Iterable[tuple[str, Array]],
    stamps: Mapping[str, tuple[int, int] | None],
) -> None:
    """Keep files as they finish, also when the run is interrupted."""
    unsaved: dict[str, Record] = {}
    last = time.monotonic()
    try:
        for path, signatures in finished:
            if store and (before := stamps[path]):
                unsaved[path] = Record(before, signatures)
                if time.monotonic() - last > _SAVE_SECONDS:
                    store.write(unsaved)
                    unsaved, last = {}, time.monotonic()
    finally:
        if store and unsaved:
            store.write(unsaved)


def _below(missing: Iterable[str], entries: Sequence[Entry]) -> list[str]:
    """Those below the folders searched. Others may be on a disk that is not mounted."""
    roots = tuple({entry.path.removesuffix(entry.relative) for entry in entries})
    return [path for path in missing if path.startswith(roots)]
