"""Do one thing with each page of many files. A file's pages are known only once it is opened."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

from texgauge.batch import engine
from texgauge.core.errors import BadMaskError, SettingError, UnreadableError, unexpected
from texgauge.io.discovery import Entry
from texgauge.io.files import ImageFile, close_files, open_cached, stamp
from texgauge.io.loader import Page
from texgauge.io.masks.regions import close_masks

Answer = TypeVar("Answer")

#: The statuses of a page that could not be worked on.
FAILURES = ("unreadable", "bad_mask", "bad_setting")

_STATUSES: dict[type, str] = {BadMaskError: "bad_mask", SettingError: "bad_setting"}


class PageWork(ABC, Generic[Answer]):
    """What to do with each page. It is pickled and sent to the workers."""

    @property
    def reads_stacks(self) -> bool:
        """Whether an answer reads further pages of its file."""
        return False

    def pages(self, file: ImageFile) -> Sequence[int]:
        """The pages to work on, at least one."""
        return range(file.pages)

    @abstractmethod
    def answer(self, entry: Entry, page: Page) -> Answer:
        """The errors of `texgauge.core.errors` go to `failed`. Any other is a bug."""

    @abstractmethod
    def failed(self, entry: Entry, page: Page | None, status: str, message: str) -> Answer:
        """The answer for one of the `FAILURES`; `page` is given if it was decoded."""


class Finished(NamedTuple):
    """A page's answer."""

    #: The file's place among the entries.
    number: int
    page: int
    #: How many of the file's pages are worked on.
    pages: int
    answer: Any
    #: From before the file was read. `None` after a failure, whose cause may pass.
    stamps: tuple[object, ...] | None
    #: With a file's first answer: its pages that are still to come.
    later: Sequence[int] = ()


def stamps_of(entry: Entry) -> tuple[object, ...]:
    """What changes when a file or its mask does."""
    return stamp(entry.path), entry.mask, entry.mask and stamp(entry.mask)


def each_page(
    work: PageWork[Any],
    entries: Mapping[int, Entry],
    done: Mapping[int, frozenset[int]] | None = None,
    **running: Any,
) -> Generator[Finished, None, None]:
    """Yield the pages as they finish, but for those `done`. `running` goes to `engine.run`."""
    task = _PageTask(work)
    items = [_Item(n, entry, (done or {}).get(n, frozenset())) for n, entry in entries.items()]

    def later(item: _Item, first: Finished) -> list[_Item]:
        return [_Item(item.number, item.entry, page=p, pages=first.pages) for p in first.later]

    try:
        with closing(engine.run(task, items, crashed=task.crashed, more=later, **running)) as run:
            yield from (finished for _, finished in run)
    finally:
        close_files(ImageFile)
        close_masks()


class _Item(NamedTuple):
    number: int
    entry: Entry
    done: frozenset[int] = frozenset()
    #: `None` for the first page that is not done.
    page: int | None = None
    pages: int = 1

    @property
    def blamed(self) -> int:
        """The page that a failure is reported on."""
        first = (page for page in count() if page not in self.done)
        return next(first) if self.page is None else self.page


@dataclass(frozen=True)
class _PageTask:
    work: PageWork[Any]

    def __call__(self, item: _Item) -> Finished:
        before, page = stamps_of(item.entry), None
        later: list[int] = []
        with unexpected(item.entry.name):
            try:
                try:
                    file = open_cached(item.entry.path, ImageFile)
                    if item.page is None:
                        pages = self.work.pages(file)
                        first, *later = [p for p in pages if p not in item.done] or pages[:1]
                        item = item._replace(page=first, pages=len(pages))
                    if item.blamed >= file.pages:
                        raise UnreadableError(f"{item.entry.path} changed during the run")
                    page = Page(file.read(item.page), file, item.blamed)
                except OSError as error:
                    raise UnreadableError(str(error)) from error
                last = item.pages == 1 or item.page == file.pages - 1
                if last and not self.work.reads_stacks:
                    close_files(ImageFile)
                answer = self.work.answer(item.entry, page)
                if last:
                    close_files(ImageFile)
            except (UnreadableError, BadMaskError, SettingError, MemoryError) as error:
                status = _STATUSES.get(type(error), "unreadable")
                cause = "not enough memory" if isinstance(error, MemoryError) else str(error)
                return self._failed(item, page, status, cause)._replace(later=later)
        return Finished(item.number, item.blamed, item.pages, answer, before, later)

    def crashed(self, item: _Item) -> Finished:
        return self._failed(item, None, "unreadable", engine.CRASHED)

    def _failed(self, item: _Item, page: Page | None, status: str, cause: str) -> Finished:
        message = cause.replace(item.entry.path, item.entry.name)
        answer = self.work.failed(item.entry, page, status, message)
        return Finished(item.number, item.blamed, item.pages, answer, None)
