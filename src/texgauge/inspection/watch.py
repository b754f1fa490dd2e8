"""Check each image as it arrives in some folders, and account for every arrival."""

import logging
import os
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from texgauge.batch.engine import Runner
from texgauge.batch.options import RunOptions
from texgauge.batch.pages import PageItem, PageResult, input_stamp, run_pages
from texgauge.batch.tables import Extras, PageRows, TableJournal, TableOutputs
from texgauge.core.text import printable
from texgauge.core.types import PathName, Row
from texgauge.inspection.drift import Drift
from texgauge.inspection.job import CheckJob, SavedMasks
from texgauge.io.arrivals import Arrival, Arrivals
from texgauge.io.discovery import Entry, Inputs, MaskFolder, check_masks, with_mask
from texgauge.io.files import content_hash
from texgauge.io.output import check_apart

MISSED = "it was moved away or deleted before its turn, so it has not been checked"
_SHA256_DIGITS = 64

_log = logging.getLogger(__name__)


class DriftWarning(UserWarning):
    """In `watch`, color or contrast has moved away from the samples', or has come back.

    Examples
    --------
    >>> import warnings
    >>> import texgauge as tg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", tg.DriftWarning)  # watch would now stop at one
    """


class Watch:
    """The constructor raises if the arguments are unusable, and `rows` does the work."""

    def __init__(
        self,
        job: CheckJob,
        folders: Sequence[Path],
        outputs: TableOutputs,
        save_masks: PathName | None,
        options: RunOptions,
    ) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise ValueError(f"{folder} is not a folder; name the one that images arrive in")
        check_masks(job.mask, job.masks)
        check_apart([outputs.table, outputs.details, save_masks], folders)
        outputs.check(job, Inputs([], 0, (job.mask,)), options)
        self._job = replace(job, hashes_images=False)
        self._folders, self._threads = folders, options.threads
        self._journal = TableJournal(job, outputs, options)
        self._drift = Drift(job.reference.model.overall)
        self._exclude = [job.mask, job.masks, save_masks]
        self._mask_folder: MaskFolder | None = None
        self._extras = Extras()
        if save_masks is not None:
            root = os.path.commonpath([os.path.abspath(folder) for folder in folders])
            self._extras = SavedMasks(save_masks, outputs.run_id(job), Inputs([], 0), options, root)

    def rows(self, until: Callable[[], bool]) -> Generator[Row, None, None]:
        """Yield the row of each page once it is in the journal, until ``until()`` is true."""
        journal = self._journal
        with journal.opened(self._entry_of):
            journal.sync_every_commit()
            journal.set_facts(is_watch=True)
            journal.start()
            self._extras.start()
            with Arrivals(self._folders, self._exclude, self._is_done) as arrivals:
                self._job.reference.warm_up()
                _log.info("Watching %s.", printable(", ".join(map(str, self._folders))))
                try:
                    yield from self._follow(arrivals, until)
                finally:
                    last_rows = [self._keep_missed(arrival.entry) for arrival in arrivals.missed()]
            yield from last_rows

    def _follow(self, arrivals: Arrivals, until: Callable[[], bool]) -> Iterator[Row]:
        while not until():
            self._journal.commit()  # This also restores a table that was saved meanwhile.
            for arrival in arrivals.ready():
                yield from self._check(arrival, arrivals)
                if until():
                    return

    def _check(self, arrival: Arrival, arrivals: Arrivals) -> list[Row]:
        """Return the new rows of a file whose turn has come, after keeping them."""
        if arrival.is_missed:
            return [self._keep_missed(arrival.entry)]
        entry = self._with_mask(arrival.entry)
        stamp, content = input_stamp(entry), _content(entry)
        if not arrival.is_new:
            self._follow_new_time(entry, stamp, content)
        done, is_complete = self._done_pages(entry, stamp, content)
        if is_complete:
            return []
        items = [PageItem(0, entry, done)]
        results = list(run_pages(Runner(threads=self._threads), self._job, items))
        has_failed = not all(result.stamp for result in results)
        if not os.path.lexists(entry.path):
            if has_failed:
                return [self._keep_missed(entry)] if arrival.is_written else []
        elif (has_failed and not arrival.is_last_try) or (
            input_stamp(entry) != stamp and _content(entry) != content
        ):
            arrivals.defer(arrival)
            return []
        return self._keep(entry, [replace(result, stamp=stamp) for result in results], content)

    def _keep_missed(self, entry: Entry) -> Row:
        rows = self._job.not_judged("missed", MISSED)
        return self._keep(entry, [PageResult(0, 0, 1, rows, f"missed {time.time_ns()}")], "")[0]

    def _keep(self, entry: Entry, results: list[PageResult[PageRows]], content: str) -> list[Row]:
        results = [self._job.completed(entry, result) for result in results]
        for result in results:
            result.value.rows[0]["image_sha256"] = content[:_SHA256_DIGITS] or None
            self._extras.write(entry, result)
            self._journal.add_result(entry, result, content)
        self._journal.commit()
        for (row,), _, findings in (result.value for result in results):
            if findings.change and not row["defects"]:
                for message in self._drift.follow(findings.change):
                    warnings.warn(message, DriftWarning, stacklevel=2)
        return [result.value.rows[0] for result in results]

    def _is_done(self, entry: Entry) -> bool:
        """Return whether a file that a listing of the folders shows already has all its rows."""
        entry = self._with_mask(entry)
        stamp = input_stamp(entry)
        if not self._done_pages(entry, stamp)[1] and self._journal.latest_hashed(entry.path):
            self._follow_new_time(entry, stamp, _content(entry))
        return self._done_pages(entry, stamp)[1]

    def _done_pages(
        self, entry: Entry, stamp: str, content: str = ""
    ) -> tuple[frozenset[int], bool]:
        """Return the pages of this state of a file that have rows, and whether those are all."""
        records = self._journal.find(entry.path, self._job.variant_of(entry), stamp)
        if content:  # A coarse clock can give two parts of one name the same stamp.
            records = [record for record in records if record.content in ("", content)]
        pages = frozenset(record.page for record in records)
        return pages, bool(records) and len(pages) >= records[-1].pages

    def _follow_new_time(self, entry: Entry, stamp: str, content: str) -> None:
        """Let a file's rows hold for its new stamp if only its time has changed.

        Copying tools set the time after they close the file, which may be after its check.
        """
        latest = self._journal.latest_hashed(entry.path)
        if latest is not None and latest.content == content and latest.stamp != stamp:
            records = self._journal.find(entry.path, latest.variant, latest.stamp)
            self._journal.restamp([r.id for r in records if r.content == content], stamp)

    def _with_mask(self, entry: Entry) -> Entry:
        if self._job.mask:
            return entry._replace(mask=os.path.abspath(self._job.mask))
        if not self._job.masks:
            return entry
        if self._mask_folder is None or not with_mask(entry, self._mask_folder).mask:
            self._mask_folder = MaskFolder(self._job.masks)  # Its mask may have come since.
        return with_mask(entry, self._mask_folder)

    def _entry_of(self, row: Row) -> Entry | None:
        path = Path(os.path.abspath(row["file"]))
        for folder in map(os.path.abspath, self._folders):
            if path.is_relative_to(folder) and path.exists():
                return self._with_mask(Entry(row["file"], str(path), os.path.relpath(path, folder)))
        return None


def _content(entry: Entry) -> str:
    """Return the hash of an image and then that of its mask; no text if the image is gone."""
    image = content_hash(entry.path)
    return image + content_hash(entry.mask) if image and entry.mask else image
