"""Jobs that do one thing with each page of many files.

The pages of a file are known only once it is opened. So each file starts as one item, and the
result of its first page names the others, which then become items of their own.
"""

import math
from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from texgauge.batch.engine import CRASHED, Job, Runner
from texgauge.batch.journal import Record
from texgauge.core.errors import BadMaskError, Failure, SettingError, UnreadableError, unexpected
from texgauge.core.types import PathName
from texgauge.io.discovery import Entry
from texgauge.io.files import ImageFile, close_files, open_cached, stamp
from texgauge.io.loader import LoadOptions, Page, pages_of, select_pages

Value = TypeVar("Value")

_FAILURES: dict[type, Failure] = {BadMaskError: "bad_mask", SettingError: "bad_setting"}
#: Up to these sizes, a reference is learned sooner on the threads of one process than on workers.
_FEW_FILES, _FEW_PIXELS = 128, 1 << 22


class PageItem(NamedTuple):
    #: The file's place among the inputs.
    number: int
    entry: Entry
    #: The pages that already have a result.
    done: frozenset[int] = frozenset()
    #: `None` stands for the first page that is not done.
    page: int | None = None
    pages: int = 1


@dataclass(frozen=True)
class PageResult(Generic[Value]):
    #: The file's place among the inputs.
    number: int
    page: int
    #: The number of the file's pages that get a result.
    pages: int
    value: Value
    #: The `input_stamp` from before the file was read. It is empty after a failure, whose cause
    #: may pass, so that a resumed run tries again.
    stamp: str
    #: With a file's first result, its pages that are still to come.
    later: Sequence[int] = ()

    @property
    def position(self) -> tuple[int, int]:
        return self.number, self.page


def input_stamp(entry: Entry) -> str:
    """Return a text that changes with any file of an image or its mask, and with its cells."""
    text = "{}:{}".format(*stamp(entry.path) or ("", ""))
    if entry.mask:
        text += f" {entry.mask!a} {stamp(entry.mask)} {entry.cells!a}"
    return text


@dataclass(frozen=True, kw_only=True)
class PageJob(Job[PageItem, PageResult[Value]]):
    """The work on each page that `loading` selects."""

    loading: LoadOptions = field(default_factory=LoadOptions)

    @abstractmethod
    def process(self, entry: Entry, page: Page) -> Value:
        """Work on a page. The errors of `core.errors` go to `failed`, and any other is a bug."""

    @abstractmethod
    def failed(self, entry: Entry, page: Page | None, status: Failure, message: str) -> Value:
        """Return the value for a page that failed. The `page` is given if it was decoded."""

    def __call__(self, item: PageItem) -> PageResult[Value]:
        entry, page = item.entry, None
        stamp_before = input_stamp(entry)
        later: list[int] = []
        with unexpected(entry.name):
            try:
                try:
                    file = open_cached(entry.path, ImageFile)
                    if item.page is None:
                        selected = select_pages(file, self.loading)
                        first, *later = [n for n in selected if n not in item.done] or selected[:1]
                        item = item._replace(page=first, pages=len(selected))
                    if (number := _page_number(item)) >= file.pages:
                        raise UnreadableError(
                            f"{entry.path} changed during the run; repeat it with --resume"
                        )
                    page = Page.read(file, number)
                except OSError as error:
                    raise UnreadableError(str(error)) from error
                is_last = item.pages == 1 or number == file.pages - 1
                if is_last and not (self.loading.reads_stacks or page.slide_shape):
                    close_files(ImageFile)  # This frees the decoder's memory before the work.
                value = self.process(entry, page)
                if is_last:
                    close_files(ImageFile)
            except (UnreadableError, BadMaskError, SettingError, MemoryError) as error:
                cause = "not enough memory" if isinstance(error, MemoryError) else str(error)
                status = _FAILURES.get(type(error), "unreadable")
                return self._failure(item, page, status, cause, later)
        return PageResult(item.number, number, item.pages, value, stamp_before, later)

    def crashed(self, item: PageItem) -> PageResult[Value]:
        return self._failure(item, None, "unreadable", CRASHED, ())

    def _failure(
        self, item: PageItem, page: Page | None, status: Failure, cause: str, later: Sequence[int]
    ) -> PageResult[Value]:
        message = cause.replace(item.entry.path, item.entry.name)
        value = self.failed(item.entry, page, status, message)
        return PageResult(item.number, _page_number(item), item.pages, value, "", later)


def _page_number(item: PageItem) -> int:
    if item.page is not None:
        return item.page
    return next(page for page in count() if page not in item.done)


class _DecodeAll(Job[tuple[Sequence[PathName], LoadOptions], bool]):
    def __call__(self, item: tuple[Sequence[PathName], LoadOptions]) -> bool:
        (paths, loading), pixels = item, 0
        for path in paths:
            with suppress(OSError, ValueError):  # The real work reports these.
                for page in pages_of(path, loading):
                    pixels += math.prod(page.shape[:2])
                    if pixels > _FEW_PIXELS:
                        return False
        return True

    def crashed(self, item: object) -> bool:
        return False


def are_small_and_safe(runner: Runner, paths: Sequence[PathName], loading: LoadOptions) -> bool:
    """Return whether files are too small to pay for starting workers, and crash no decoder.

    One worker decodes them all to find that out, for which it needs no kernel.
    """
    return len(paths) <= _FEW_FILES and runner.map(_DecodeAll(), [(paths, loading)])[0]


def run_pages(
    runner: Runner, job: PageJob[Value], items: Sequence[PageItem]
) -> Generator[PageResult[Value], None, None]:
    """Yield the result of every page that is not done, as it finishes."""

    def later_pages(item: PageItem, result: PageResult[Value]) -> list[PageItem]:
        return [PageItem(item.number, item.entry, page=n, pages=result.pages) for n in result.later]

    with closing(runner.run(job, items, later_pages)) as finished:
        yield from (result for _, result in finished)


def remaining_items(
    entries: Sequence[Entry], kept: Mapping[int, Sequence[Record]]
) -> list[PageItem]:
    """Return an item for each file whose `kept` records, by its number, lack a page."""
    items = []
    for number, entry in enumerate(entries):
        records = kept.get(number)
        if not records:
            items.append(PageItem(number, entry))
        elif len(records) < max(record.pages for record in records):
            items.append(PageItem(number, entry, frozenset(record.page for record in records)))
    return items


def in_input_order(
    results: Iterable[PageResult[Value]],
) -> Generator[PageResult[Value], None, None]:
    """Yield the results of a run from its start in the order of the files, and of their pages."""
    early: dict[int, dict[int, PageResult[Value]]] = defaultdict(dict)
    pages_due: dict[int, deque[int]] = {}
    number = 0
    try:
        for result in results:
            early[result.number][result.page] = result
            pages_due.setdefault(result.number, deque([result.page, *result.later]))
            while number in pages_due and pages_due[number][0] in early[number]:
                due = early[number].pop(pages_due[number].popleft())
                if not pages_due[number]:
                    del pages_due[number], early[number]
                    number += 1
                yield due
    except (KeyboardInterrupt, Exception):  # Results that wait behind a slow file are not lost.
        yield from (early[n][page] for n in sorted(early) for page in sorted(early[n]))
        raise
