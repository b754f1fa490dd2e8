"""Check the files that arrive in a folder: with several products, in a subfolder for each."""

import hashlib
import logging
import os
import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from texgauge.core.errors import is_bug
from texgauge.core.text import as_read_back
from texgauge.core.types import Row
from texgauge.inspection.watch import MISSED
from texgauge.io.arrivals import Arrival, Arrivals
from texgauge.io.discovery import Entry
from texgauge.io.files import stamp
from texgauge.io.readers.formats import stem
from texgauge.station.line import Station
from texgauge.station.work import Judged

_log = logging.getLogger(__name__)


class Folder:
    def __init__(self, station: Station, path: Path) -> None:
        self._station, self._folders = station, dict.fromkeys(station.products, path)
        if len(station.products) > 1:
            self._folders = {name: path / name for name in station.products}
            for folder in self._folders.values():
                folder.mkdir(exist_ok=True)

    def follow(self, until: Callable[[], bool]) -> None:
        """Work until told to stop. After a fault, the files without a verdict are found again."""
        while not until():
            try:
                with Arrivals(self._folders.values(), (), self._is_done) as arrivals:
                    while not until():
                        gone = [own for own in self._folders.values() if not own.is_dir()]
                        self._station.folder_trouble = (
                            f"the folder {gone[0]} is gone" if gone else None
                        )
                        for arrival in takewhile(lambda _: not until(), arrivals.ready()):
                            self._check(arrival, arrivals)
                    for arrival in arrivals.missed():
                        self._check(arrival, arrivals)
            except Exception as error:
                if not self._station.folder_trouble:
                    _log.error("The folder is not being checked: %s", error, exc_info=is_bug(error))
                self._station.folder_trouble = f"the folder is not being checked: {error}"
                time.sleep(1)

    def _check(self, arrival: Arrival, arrivals: Arrivals) -> None:
        station, entry = self._station, arrival.entry
        name = next(n for n, own in self._folders.items() if os.path.normpath(own) == entry.source)
        product, known = station.products[name], self._known(entry)
        watched = {
            "path": as_read_back(entry.path),
            "stamp": str(stamp(entry.path)),
            "sha256": None,
        }
        judged, image, is_unread = Judged.refused("missed", MISSED), b"", False
        try:
            if not arrival.is_missed:
                with open(entry.path, "rb") as file:
                    image = file.read(station.limits.body + 1)
        except FileNotFoundError:
            if not arrival.is_written:
                return
        except OSError as error:
            judged = Judged.refused("unusable", f"it cannot be read: {error.strerror}")
        else:
            watched["sha256"] = None if arrival.is_missed else hashlib.sha256(image).hexdigest()
        if watched["sha256"]:
            is_same = watched["sha256"] == known.get("sha256")
            if is_same and (not arrival.is_new or watched["stamp"] == known["stamp"]):
                with station.log.transaction():  # Only its time has changed.
                    station.log.add("watched", watched, replacing=True)
                return
            if len(image) > station.limits.body:
                judged = Judged.refused("too_large", station.limits.too_large)
            else:
                judged = station.judge(product, image)
                # A file that cannot be decoded may not be complete yet.
                is_unread = judged.mask_png is None
        may_grow = not arrival.is_last_try or watched["stamp"] != str(stamp(entry.path))
        if is_unread and may_grow and os.path.lexists(entry.path):
            arrivals.defer(arrival)
            return
        part = as_read_back(stem(os.path.basename(entry.path)))
        station.record(product, part, judged, image, watched)

    def _is_done(self, entry: Entry) -> bool:
        return self._known(entry).get("stamp") == str(stamp(entry.path))

    def _known(self, entry: Entry) -> Row:
        query = "SELECT stamp, sha256 FROM watched WHERE path = ?"
        return next(iter(self._station.log.rows(query, as_read_back(entry.path))), {})
