"""Keep a stack open from one page to the next, unless the file changes."""

import os
import stat
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from texgauge.core.types import PathName
from texgauge.io.images import ImageFile
from texgauge.io.readers.formats import dicom_files

File = TypeVar("File", bound=ImageFile)


def stamp(path: PathName) -> tuple[int, int] | None:
    """A file's size and time, or `None` if it is missing. For a folder, sums over its files."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            own = [each.stat() for each in dicom_files(Path(path))]
            return sum(each.st_size for each in own), sum(each.st_mtime_ns for each in own)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class RecentFile(threading.local, Generic[File]):
    """The file that this thread opened last. Opening a stack anew for each page is quadratic."""

    def __init__(self, kind: Callable[..., File]) -> None:
        self._kind = kind
        self._key: object = None
        self._file: File | None = None

    def open(self, path: PathName, as_shown: bool = False) -> File:
        key = (os.fspath(path), stamp(path), as_shown)
        if self._file is None or key != self._key:
            self.close()
            self._file, self._key = self._kind(path, as_shown=as_shown), key
        return self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
