"""The image files that arrive in folders, each as soon as it is completely written.

Linux tells when a writer closes a file. Elsewhere, and on network shares, which tell nothing, a
file counts as complete once it has stopped changing.
"""

import os
import queue
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from texgauge.core.types import PathName
from texgauge.io.discovery import Entry, images_below, is_image
from texgauge.io.files import stamp

# A file counts as complete when it has not changed for one of these numbers of seconds.
#: It was closed. A copy may still be renamed, or be given its date.
QUIET_CLOSED = 0.02
#: Nothing tells whether it was closed.
QUIET_UNKNOWN = 1.0
#: It could not be decoded, so its writer may have closed it between two parts.
QUIET_UNREADABLE = 5.0
#: A writer has it open, or it is empty.
QUIET_OPEN = 60.0

_CLOSING_IS_REPORTED = sys.platform == "linux"
#: The folders are also listed, at most this often and in at most this share of the time.
_SCAN_SECONDS, _SCAN_SHARE = 1.0, 0.02
_UNFINISHED_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload")


class FolderWarning(UserWarning):
    """A folder of `watch` has disappeared, or is back.

    Examples
    --------
    >>> import warnings
    >>> import texgauge as tg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", tg.FolderWarning)  # watch would now stop at one
    """


@dataclass
class Arrival:
    """A file that has appeared or changed."""

    entry: Entry
    #: Whether it was created or moved here. Otherwise it may be an old file that was touched.
    is_new: bool = False
    #: Whether it is new, or was written to. If not, only its attributes may have changed.
    is_written: bool = False
    #: Whether it went away before its turn.
    is_missed: bool = False
    #: Whether it has had its longest wait, so that a failure to decode it is final.
    is_last_try: bool = False
    is_open: bool = False
    stamp: tuple[int, int] | None = None
    since: float = 0.0
    quiet_seconds: float = 0.0


class Arrivals(FileSystemEventHandler):
    """A context that watches `folders`. Listing them passes over files for which `is_done`."""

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
        self._waiting: dict[str, Arrival] = {}
        self._missed: deque[Arrival] = deque()
        #: For each folder that is there, its inode and the observer's watch on it.
        self._watches: dict[str, tuple[int, ObservedWatch]] = {}
        self._next_scan = 0.0

    def __enter__(self) -> Self:
        self._observer = Observer()
        for folder in self._folders:
            self._observe(folder)
        self._observer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: FileSystemEvent) -> None:
        if not event.is_directory:
            self._events.put(event)

    def ready(self) -> Iterator[Arrival]:
        """Wait a moment, and then yield the files that are complete or were missed."""
        with suppress(queue.Empty):
            self._handle(self._events.get(timeout=QUIET_CLOSED / 2 if self._waiting else 0.2))
        self._handle_events()
        if time.monotonic() >= self._next_scan:
            self._scan()
        for path in list(self._waiting):
            self._handle_events()
            if (arrival := self._waiting.get(path)) and self._is_complete(arrival):
                yield arrival
        while self._missed:
            yield self._missed.popleft()

    def missed(self) -> list[Arrival]:
        """Return, when the watch ends, the arrivals that have gone and were not yet yielded."""
        self._handle_events()
        for path in [path for path in self._waiting if not os.path.lexists(path)]:
            self._lose(path)
        return list(self._missed)

    def defer(self, arrival: Arrival) -> None:
        """Offer a file again later, since it could not be decoded or changed meanwhile."""
        self._wait(arrival, QUIET_UNREADABLE)
        arrival.is_last_try = True

    def _is_complete(self, arrival: Arrival) -> bool:
        """Return whether a file's turn has come. It then no longer waits."""
        if time.monotonic() - arrival.since < arrival.quiet_seconds:
            return False
        path, was_open = arrival.entry.path, arrival.quiet_seconds == QUIET_OPEN
        if not os.path.lexists(path):
            self._lose(path)
        elif (current := stamp(path)) != arrival.stamp:
            self._wait(arrival, QUIET_OPEN if was_open else QUIET_UNKNOWN)
        elif current is not None and not current[0] and not was_open:
            arrival.quiet_seconds, arrival.is_last_try = QUIET_OPEN, True
        else:
            del self._waiting[path]
            return is_image(path)
        return False

    def _scan(self) -> None:
        """List the folders, for the files of which no event has told."""
        start = time.monotonic()
        for folder in filter(self._follow, self._folders):
            for path in images_below(folder, self._exclude):
                entry = None if path in self._waiting else self._entry(path)
                if entry is not None and not self._is_done(entry):
                    self._wait(Arrival(entry, is_written=True), QUIET_UNKNOWN)
        self._next_scan = start + max(_SCAN_SECONDS, (time.monotonic() - start) / _SCAN_SHARE)

    def _follow(self, folder: str) -> bool:
        """Return whether a folder is there. Report it when it goes, and watch it again later."""
        try:
            inode = os.stat(folder).st_ino
        except OSError:
            inode = None
        if folder in self._watches:
            watched_inode, watch = self._watches[folder]
            if inode == watched_inode and self._is_observed(watch):
                return True
            del self._watches[folder]
            self._observer.unschedule(watch)
            self._report(folder, "has disappeared; no part in it is checked until it is back")
        if inode is not None:
            with suppress(OSError):  # It may have gone again, and is then tried at the next scan.
                self._observe(folder)
                self._report(folder, "is back")
        return folder in self._watches

    def _is_observed(self, watch: ObservedWatch) -> bool:
        """A folder's emitter ends with it, even if a new folder then gets the same inode."""
        return any(e.watch == watch and e.is_alive() for e in self._observer.emitters)

    def _observe(self, folder: str) -> None:
        inode = os.stat(folder).st_ino
        self._watches[folder] = inode, self._observer.schedule(self, folder, recursive=True)

    def _report(self, folder: str, news: str) -> None:
        message = f"the watched folder {self._folders[folder]} {news}"
        warnings.warn(message, FolderWarning, stacklevel=2)

    def _handle_events(self) -> None:
        while not self._events.empty():
            self._handle(self._events.get())

    def _handle(self, event: FileSystemEvent) -> None:
        kind, path = event.event_type, os.fsdecode(event.src_path)
        if kind in ("opened", "closed_no_write"):
            if path in self._waiting:
                self._waiting[path].is_open = kind == "opened"
            return
        if kind == "deleted":
            self._lose(path)
            return
        if kind == "moved":
            source, path = path, os.fsdecode(event.dest_path)
            self._handle_move(source, path)
        if (arrival := self._waiting.get(path)) is None:
            if (entry := self._entry(path)) is None:
                return
            arrival = Arrival(entry, quiet_seconds=QUIET_UNKNOWN)
        arrival.is_new |= kind in ("created", "moved")
        arrival.is_written |= kind != "modified"
        may_be_open = arrival.is_open or arrival.quiet_seconds in (QUIET_OPEN, QUIET_UNKNOWN)
        if not _CLOSING_IS_REPORTED:
            self._wait(arrival, QUIET_UNKNOWN)
        else:
            self._wait(arrival, QUIET_OPEN if kind == "modified" and may_be_open else QUIET_CLOSED)

    def _handle_move(self, source: str, target: str) -> None:
        if self._entry(target) is None:
            self._lose(source)
            return
        self._waiting.pop(source, None)  # It has only changed its name.
        replaced = self._waiting.get(target)
        if replaced and replaced.is_new and replaced.stamp and replaced.stamp[0]:
            self._lose(target)

    def _lose(self, path: str) -> None:
        """Stop waiting for a file that has gone. If it was an image that arrived, it is missed."""
        arrival = self._waiting.pop(path, None)
        if arrival and arrival.is_written and is_image(path):
            arrival.is_missed = True
            self._missed.append(arrival)

    def _wait(self, arrival: Arrival, quiet_seconds: float) -> None:
        arrival.stamp, arrival.since = stamp(arrival.entry.path), time.monotonic()
        arrival.quiet_seconds, arrival.is_open, arrival.is_last_try = quiet_seconds, False, False
        self._waiting[arrival.entry.path] = arrival

    def _entry(self, path: str) -> Entry | None:
        """Return `None` for a file that is hidden, excluded, or named as unfinished."""
        is_excluded = any(_path_below(path, other) is not None for other in self._exclude)
        if is_excluded or path.lower().endswith(_UNFINISHED_SUFFIXES):
            return None
        for folder, as_typed in self._folders.items():
            relative = _path_below(path, folder)
            if relative and not any(part.startswith(".") for part in Path(relative).parts):
                name = os.path.normpath(os.path.join(as_typed, relative))
                return Entry(name, path, relative, source=as_typed)
        return None


def _path_below(path: str, folder: str) -> str | None:
    """Return the rest of a path that is in a folder or is that folder, and else `None`."""
    prefix = os.path.join(folder, "")
    return path[len(prefix) :] if path == folder or path.startswith(prefix) else None
