"""The good images, and the passes over them, which run on the batch engine and can be resumed."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import closing
from typing import Any, Generic, NamedTuple, TypeVar

from texgauge.batch import engine
from texgauge.batch.checkpoint import Checkpoint
from texgauge.core.types import Array
from texgauge.inspection.photos import Photo
from texgauge.io.images import ImageFile
from texgauge.io.recent import RecentFile, stamp
from texgauge.io.source import Page, Source, is_path

Item = TypeVar("Item")
Result = TypeVar("Result")

_recent = RecentFile(ImageFile)


class GoodImage(NamedTuple):
    """One array or file to learn from, or one page of it."""

    name: str
    image: Source
    mask: Source | None = None
    #: Images with the same label show one part.
    group: Hashable | None = None
    #: Why it has no mask, although the others have theirs.
    mask_problem: str | None = None
    page: int = 0

    def photo(self) -> Photo:
        if not is_path(self.image):
            return Photo.of_page(Page.of(self.image), self.mask)
        file = _recent.open(self.image)
        page = Page(file.read(self.page), file, self.page)
        if file.pages == 1:
            _recent.close()
        return Photo.of_page(page, self.mask)

    @property
    def identity(self) -> str | None:
        """Changes when its files do; None if it is not all in files."""
        if not all(is_path(each) for each in (self.image, self.mask) if each is not None):
            return None
        paths = map(os.fspath, filter(is_path, (self.image, self.mask)))
        return ascii([self.page, self.mask_problem, *((path, stamp(path)) for path in paths)])


class Step(ABC, Generic[Item, Result]):
    """What one pass does with each item. It is pickled and sent to the workers."""

    @abstractmethod
    def __call__(self, item: Item) -> Result: ...

    def crashed(self, item: Item) -> Result:
        """The result for an item that kills its worker."""
        raise MemoryError("a worker crashed on a sample, or ran out of memory; use fewer --jobs")

    def identity(self, item: Item) -> str | None:
        """All that decides the result, if that is to be kept for a resumed run."""
        return None

    def packed(self, result: Any) -> Sequence[Array] | None:
        """A result as arrays, or None if it is to be tried again."""
        return list(result)

    def unpacked(self, arrays: list[Array]) -> Any:
        return arrays


class Passes:
    """Runs steps; `running` are the options of `engine.run`."""

    def __init__(self, checkpoint: Checkpoint | None = None, **running: Any) -> None:
        self._checkpoint, self._running = checkpoint, running

    def map(self, step: Step[Item, Result], items: Sequence[Item]) -> list[Result]:
        """The results in the order of the items, of which no two may be one object."""
        checkpoint, keys, results = self._checkpoint, {}, {}
        for item in items:
            if checkpoint and (identity := step.identity(item)):
                key = keys[id(item)] = hashlib.sha256(identity.encode()).hexdigest()[:32]
                if kept := checkpoint.get(key):
                    results[id(item)] = step.unpacked(kept)
        waiting = [item for item in items if id(item) not in results]
        with (
            closing(_recent),
            closing(engine.run(step, waiting, crashed=step.crashed, **self._running)) as run,
        ):
            for item, result in run:
                results[id(item)] = result
                if checkpoint and id(item) in keys and (arrays := step.packed(result)):
                    checkpoint.put(keys[id(item)], arrays)
        return [results[id(item)] for item in items]


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]
