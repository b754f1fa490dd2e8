"""Keep a stack open from one page to the next, unless the file changes."""

import os
import threading

from texgauge.core.types import PathName
from texgauge.io.images import ImageFile


def stamp(path: PathName) -> tuple[int, int] | None:
    """A file's size and time, or `None` if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class RecentFile(threading.local):
    """The file that this thread opened last. Opening a stack anew for each page is quadratic."""

    _key: object = None
    _file: ImageFile | None = None

    def open(self, path: PathName) -> ImageFile:
        key = (os.fspath(path), stamp(path))
        if self._file is None or key != self._key:
            self.close()
            self._file, self._key = ImageFile(path), key
        return self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
