"""The image files that arrive in folders, each as soon as it is completely written.

Linux tells when a writer closes a file. Elsewhere, and on network shares, which tell nothing, a
file counts as complete once it has stopped changing.
"""

import os
import queue
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from texgauge.core.types import PathName
from texgauge.io.discovery import Entry, images_below, is_image
from texgauge.io.files import stamp

#: Seconds for which a file must not change: after it was closed, so that a copy can still be
#: renamed or given its date; if nothing tells; if it would not decode; if a writer has it open.
CLOSED, UNTOLD, UNREADABLE, OPEN = 0.02, 1.0, 5.0, 60.0
_TOLD = CLOSED if sys.platform == "linux" else UNTOLD
_SEARCH_SECONDS, _SEARCH_SHARE = 1.0, 0.02  # folders are searched this often, in this share of time
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload")


@dataclass
class _Waiting:
    entry: Entry
    stamp: tuple[int, int] | None
    since: float
    quiet: float
    opened: bool = False
    #: It would not decode, and has not changed since.
    deferred: bool = False


class Arrivals(FileSystemEventHandler):
    """A context that watches `folders`. Files for which `is_done` holds are passed over."""

    def __init__(
        self,
        folders: Iterable[PathName],
        exclude: Iterable[PathName | None],
        is_done: Callable[[Entry], bool],
    ) -> None:
        self._folders = {os.path.abspath(folder): os.path.normpath(folder) for folder in folders}
        self._exclude = [os.path.abspath(path) for path in exclude if path is not None]
        self._is_done = is_done
        self._events: queue.SimpleQueue[FileSystemEvent] = queue.SimpleQueue()
        self._waiting: dict[str, _Waiting] = {}
        self._next_search = 0.0

    def __enter__(self) -> Self:
        self._observer = Observer()
        for folder in self._folders:
            self._observer.schedule(self, folder, recursive=True)
        self._observer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: FileSystemEvent) -> None:
        if not event.is_directory:
            self._events.put(event)

    def ready(self) -> Iterator[tuple[Entry, bool]]:
        """Wait a moment, then yield the complete files, each with whether it was `defer`red."""
        with suppress(queue.Empty):
            self._note(self._events.get(timeout=CLOSED / 2 if self._waiting else 0.2))
        if (start := time.monotonic()) >= self._next_search:
            for path in (name for f in self._folders for name in images_below(f, self._exclude)):
                if (
                    path not in self._waiting
                    and (entry := self._entry(path))
                    and not self._is_done(entry)
                ):
                    self._wait(entry, UNTOLD)
            took = time.monotonic() - start
            self._next_search = start + max(_SEARCH_SECONDS, took / _SEARCH_SHARE)
        for path in list(self._waiting):
            while not self._events.empty():
                self._note(self._events.get())
            own = self._waiting[path]
            if time.monotonic() - own.since < own.quiet:
                continue
            if (now := stamp(path)) is not None and now != own.stamp:
                self._wait(own.entry, OPEN if own.quiet == OPEN else UNTOLD)
            elif now is not None and not now[0] and own.quiet < OPEN:
                own.quiet, own.deferred = OPEN, True
            else:
                del self._waiting[path]
                if now is not None and is_image(path) and not self._is_done(own.entry):
                    yield own.entry, own.deferred

    def defer(self, entry: Entry) -> None:
        """Offer a file again later: its writer may close it between its parts."""
        self._wait(entry, UNREADABLE).deferred = True

    def _note(self, event: FileSystemEvent) -> None:
        path, kind = os.fsdecode(event.dest_path or event.src_path), event.event_type
        own = self._waiting.get(path)
        if kind in ("opened", "closed_no_write"):
            if own:
                own.opened = kind == "opened"
        elif kind != "deleted" and (entry := own.entry if own else self._entry(path)):
            unknown = own is None or own.opened or own.quiet in (OPEN, UNTOLD)
            writing = kind == "modified" and _TOLD == CLOSED and unknown
            self._wait(entry, OPEN if writing else _TOLD)

    def _wait(self, entry: Entry, quiet: float) -> _Waiting:
        own = self._waiting[entry.path] = _Waiting(
            entry, stamp(entry.path), time.monotonic(), quiet
        )
        return own

    def _entry(self, path: str) -> Entry | None:
        """None for a file that is hidden, excluded or named as unfinished."""
        if path.lower().endswith(_UNFINISHED) or any(
            _below(path, x) is not None for x in self._exclude
        ):
            return None
        for folder, shown in self._folders.items():
            if (relative := _below(path, folder)) and not any(
                p.startswith(".") for p in Path(relative).parts
            ):
                return Entry(
                    os.path.normpath(os.path.join(shown, relative)), path, relative, source=shown
                )
        return None


def _below(path: str, folder: str) -> str | None:
    """The rest of a path that is in a folder, or is that folder."""
    inside = os.path.join(folder, "")
    return path[len(inside) :] if path == folder or path.startswith(inside) else None
