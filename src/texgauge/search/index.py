"""The signatures of a collection of files, and the nearest of them to a query."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict, cast

import numpy as np

from texgauge import glossary
from texgauge.batch.engine import OnProgress
from texgauge.batch.journal import Journal, Record
from texgauge.batch.options import RunOptions
from texgauge.batch.pages import PageJob, input_stamp, remaining_items, run_pages
from texgauge.batch.resume import require_present
from texgauge.core import progress
from texgauge.core.color import ColorImage
from texgauge.core.errors import Failure, UnreadableError
from texgauge.core.types import Array, PathName, Paths, Source
from texgauge.core.validation import as_int
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.protocol import BuiltIn, Descriptor, probe_image
from texgauge.descriptors.registry import (
    DescriptorError,
    divergence_within,
    load_descriptor,
    name_of,
)
from texgauge.io.discovery import Entry, find_images
from texgauge.io.loader import LoadOptions, Page
from texgauge.search.comparison import Texture
from texgauge.search.storage import IndexFile, pack_signature

SearchStatus = Literal["ok", "unusable", Failure]


class SearchRow(TypedDict):
    """A row of `search_files`: a plain dict, whose keys and statuses a type checker knows.

    Only `Multiscale` fills the columns from ``color`` to ``delta_h``, which `Comparison` describes.

    Examples
    --------
    >>> import texgauge as tg
    >>> def is_ranked(row: tg.SearchRow) -> bool:
    ...     return row["status"] == "ok"
    """

    rank: int | None
    file: str
    page: int
    divergence: float | None
    color: float | None
    contrast: float | None
    roughness: float | None
    delta_e: float | None
    contrast_ratio: float | None
    detail_ratio: float | None
    delta_h: float | None
    status: SearchStatus
    message: str | None


COLUMNS = tuple(SearchRow.__annotations__)


class _Refusal(NamedTuple):
    """Why a page has no signature."""

    status: SearchStatus
    message: str


@dataclass(frozen=True, kw_only=True)
class _DescribeJob(PageJob[Array | _Refusal]):
    #: Its name where it has one, since a worker can then import what cannot be pickled.
    descriptor: Any
    signature_length: int

    def process(self, entry: Entry, page: Page) -> Array | _Refusal:
        try:
            texture = Texture.of_page(page, entry.name, None, self.loading)
            signature = texture.signature(load_descriptor(self.descriptor))
        except (UnreadableError, DescriptorError) as error:
            return _Refusal("unusable", str(error).replace(entry.path, entry.name))
        if len(signature) == self.signature_length:
            return signature
        return _Refusal(
            "unusable",
            f"the signature of {entry.name} has {len(signature)} numbers and others have "
            f"{self.signature_length}; return the same length for every image",
        )

    def failed(self, entry: Entry, page: Page | None, status: Failure, message: str) -> _Refusal:
        return _Refusal(status, message)


class IndexedPage(NamedTuple):
    """One page of a file."""

    entry: Entry
    page: int


@glossary.documented(glossary.IN_COLOR, glossary.INDEXING)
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
    failures : list of SearchRow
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
        channel: str | int | None = None,
        spacing: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        executor: Any = None,
        on_progress: OnProgress | None = None,
        resume: bool = False,
        drop_missing: bool = False,
    ) -> None:
        options = RunOptions(
            resume=resume,
            drop_missing=drop_missing,
            jobs=jobs,
            scheduler=scheduler,
            executor=executor,
            on_progress=on_progress,
        )
        entries = find_images(paths, exclude=[index]).entries
        loading = recorded_loading(index, channel, spacing)
        with ExitStack() as stack:
            journal = None if index is None else stack.enter_context(IndexFile(index))
            self._build(entries, descriptor, loading, options, journal)

    @classmethod
    def of_entries(
        cls,
        entries: Sequence[Entry],
        descriptor: Any,
        loading: LoadOptions,
        options: RunOptions,
        journal: Journal | None,
    ) -> TextureIndex:
        """Describe files that are already listed, and keep the signatures in an open journal."""
        collection = cls.__new__(cls)
        collection._build(entries, descriptor, loading, options, journal)
        return collection

    def _build(
        self,
        entries: Sequence[Entry],
        descriptor: Any,
        loading: LoadOptions,
        options: RunOptions,
        journal: Journal | None,
    ) -> None:
        self.descriptor, self._loading = load_descriptor(descriptor), loading
        probe = Texture("a test image", ColorImage(probe_image())).signature(self.descriptor)
        kept: dict[int, list[Record]] = {}
        if journal is not None:
            _check_descriptor(journal, self.descriptor, probe, loading)
            kept = _current_records(journal, entries, options)
        items = remaining_items(entries, kept)
        # An index of an earlier format may have lost signatures when it was converted.
        if (
            items
            and isinstance(journal, IndexFile)
            and journal.is_read_only
            and journal.stored_version == journal.VERSION
        ):
            raise ValueError(
                f"the index {journal.path} is out of date and read-only; use a copy of it"
            )
        signatures = {(n, record.page): record.data for n in kept for record in kept[n]}
        failures = {}
        job = _DescribeJob(descriptor=descriptor, signature_length=len(probe), loading=loading)
        with (
            options.runner() as runner,
            closing(run_pages(replace(runner, journal=journal), job, items)) as results,
        ):
            for result in results:
                entry = entries[result.number]
                if isinstance(result.value, _Refusal):
                    cells = result.value._asdict()
                    failures[result.position] = _row(
                        file=entry.table_name, page=result.page, **cells
                    )
                    continue
                data = signatures[result.position] = pack_signature(result.value)
                if journal is not None:
                    journal.add(
                        Record(entry.path, "", result.page, result.pages, result.stamp, data)
                    )
        self.described: int = len(items)
        self.failures: list[SearchRow] = [failures[position] for position in sorted(failures)]
        self._entries, self._positions = entries, sorted(signatures)
        packed = bytearray().join(signatures[position] for position in self._positions)
        self.signatures: Array = np.frombuffer(packed, "<f8").reshape(-1, len(probe))

    @cached_property
    def _divergence(self) -> Callable[[Array, Array], Array]:
        return divergence_within(self.descriptor, self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)

    @glossary.documented(glossary.IN_COLOR)
    def search(
        self, query: Source, top: int = 10, *, page: int | None = None, mask: Source | None = None
    ) -> list[SearchRow]:
        """The images that are nearest to a query.

        Parameters
        ----------
        mask : path or array_like
            Use only this part of the query.

        Returns
        -------
        list of SearchRow
            The nearest first, as from `search_files`. Equal divergences keep the order of the
            files.

        Raises
        ------
        ValueError
            If the query cannot be read or described.
        """
        texture = Texture.load(query, "the query", self._loading, page, mask)
        return [row for _, row in self.nearest(texture.signature(self.descriptor), top)]

    def nearest(self, signature: Array, top: int = 10) -> list[tuple[IndexedPage, SearchRow]]:
        """Do a `search` for a signature, and return each row with the page that it is of."""
        top = as_int(top, "top")
        if not len(self):
            return []
        with progress.listening(None):
            divergences = np.ravel(self._divergence(signature[None], self.signatures))
        if len(divergences) != len(self) or np.isnan(divergences).any():
            raise ValueError(
                f"the divergence of {name_of(self.descriptor)} is NaN or of the wrong shape; "
                "return a number for every pair"
            )
        results = []
        for rank, index in enumerate(np.argsort(divergences, kind="stable")[:top], 1):
            number, page = self._positions[index]
            entry, cells = self._entries[number], {}
            if isinstance(self.descriptor, Multiscale):
                cells = self.descriptor.difference(signature, self.signatures[index])
            cells["divergence"] = float(divergences[index])
            row = _row(rank=rank, file=entry.name, page=page, status="ok", **cells)
            results.append((IndexedPage(entry, page), row))
        return results


def recorded_loading(
    index: PathName | None, channel: str | int | None, spacing: float | None
) -> LoadOptions:
    """Return the channel and spacing to work with: those that an index records, if it exists."""
    asked = LoadOptions.for_color(channel, spacing)
    if index is None or not os.path.lexists(index):
        return asked
    with IndexFile(index) as file:
        if file.fact("descriptor") is None:
            return asked
        recorded = LoadOptions.for_color(file.fact("channel"), file.fact("spacing"))
    for name in ("channel", "spacing"):
        if getattr(asked, name) not in (None, getattr(recorded, name)):
            raise ValueError(
                f"{index} was built with {name}={getattr(recorded, name)}, not "
                f"{getattr(asked, name)}; leave {name} out, or use another index"
            )
    return recorded


def descriptor_identity(descriptor: Descriptor) -> str:
    """Return its name in an index. A function's metric is left out: it changes no signature."""
    return repr(descriptor) if isinstance(descriptor, BuiltIn) else name_of(descriptor)


def _row(**cells: Any) -> SearchRow:
    return cast(SearchRow, dict.fromkeys(COLUMNS) | cells)


def _check_descriptor(
    journal: Journal, descriptor: Descriptor, probe: Array, loading: LoadOptions
) -> None:
    """Record the descriptor in a new journal, or raise if another one filled it.

    The `probe`, its signature of a test image, tells a function before an edit from that after.
    """
    name, path = descriptor_identity(descriptor), journal.path
    with journal.transaction():
        if journal.fact("descriptor") is None and journal.is_empty:
            journal.set_facts(descriptor=name, probe=probe.tolist())
            journal.set_facts(channel=loading.channel, spacing=loading.spacing)
        built_by, saved = journal.fact("descriptor"), np.array(journal.fact("probe") or [])
    remedy = "delete it to index afresh, or choose another name"
    if not (built_by and saved.size):
        raise ValueError(f"the index {path} is damaged (it names no descriptor); {remedy}")
    if built_by != name:
        raise ValueError(
            f"{path} was built by {built_by}, not {name}; use that descriptor, or another index"
        )
    # This allows for another processor's rounding, also in a 32-bit network.
    rounding = 1e-5 * np.abs(probe).max()
    if saved.shape != probe.shape or not np.allclose(saved, probe, rtol=1e-4, atol=rounding):
        raise ValueError(f"{name} has changed since it built {path}; {remedy}")


def _current_records(
    journal: Journal, entries: Sequence[Entry], options: RunOptions
) -> dict[int, list[Record]]:
    """Return the records that still hold, by input, and drop those of changed or deleted files."""
    numbers = {entry.path: number for number, entry in enumerate(entries)}
    stamps = [input_stamp(entry) for entry in entries]
    current: dict[int, list[Record]] = defaultdict(list)
    changed, gone = [], []
    for record in journal.records():
        number = numbers.get(record.file)
        if number is not None and record.stamp == stamps[number]:
            current[number].append(record)
        elif not os.path.lexists(record.file):
            gone.append(record)
        elif number is not None:
            changed.append(record)
    if options.resume:
        require_present(journal.subject, {record.file for record in gone}, options)
    elif gone:
        gone = _in_searched_folders(gone, entries)
    if changed or gone:
        journal.remove(record.id for record in (*changed, *gone))
    return current


def _in_searched_folders(records: Iterable[Record], entries: Sequence[Entry]) -> list[Record]:
    """Files that are missing elsewhere may be on a disk that is not mounted."""
    roots = tuple({entry.path.removesuffix(entry.relative) for entry in entries})
    return [record for record in records if record.file.startswith(roots)]
