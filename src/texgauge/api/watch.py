"""``texgauge check --watch``."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from texgauge import glossary
from texgauge.api.check import check_job
from texgauge.api.outputs import listed
from texgauge.api.tables import but
from texgauge.batch.ledger import Key, Ledger
from texgauge.batch.pages import each_page, stamps_of
from texgauge.batch.study import Study, digest
from texgauge.core.types import PathName, Row
from texgauge.inspection.drift import Drift
from texgauge.inspection.framing import Framing
from texgauge.inspection.job import FINDINGS, CheckJob, DefectFiles
from texgauge.inspection.reference import Reference
from texgauge.io.arrivals import Arrivals
from texgauge.io.discovery import Entry, Found, MaskFolder, check_masks, with_mask
from texgauge.io.loader import Paths
from texgauge.io.output import check_apart


class DriftWarning(UserWarning):
    """In `watch`, color or contrast has moved away from the samples', or has come back.

    Examples
    --------
    >>> import warnings
    >>> import texgauge as tg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", tg.DriftWarning)  # watch would now stop at one
    """


@glossary.documented(glossary.CHECKING)
def watch(
    reference: Reference | PathName,
    paths: Paths,
    *,
    output: PathName | None = None,
    defects: PathName | None = None,
    save_masks: PathName | None = None,
    mask: PathName | None = None,
    masks: PathName | None = None,
    false_reject: float | None = None,
    weights: PathName | None = None,
    max_delta_e: float | None = None,
    max_contrast: float | None = None,
    max_delta_h: float | None = None,
    max_defects: int | None = None,
    max_size: float | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    until: Callable[[], bool] = lambda: False,
) -> Generator[Row, None, None]:
    """Check each image that arrives: what ``texgauge check --watch`` does.

    Files that are already there come first. Each is checked once, when it is completely written.

    Parameters
    ----------
    paths : path or list of paths
        The folders that images arrive in.
    output : path
        A ``.csv`` or ``.jsonl`` table to append to. One that exists is continued, unless
        `overwrite`.
    until : callable
        Asked several times a second; it stops when this is true. By default it runs until the loop
        is left.

    Yields
    ------
    dict
        A row for each page, as from `check_files`.

    Raises
    ------
    ValueError
        If a path is no folder, or the table is that of another run.

    Warns
    -----
    DriftWarning
        When the color or contrast of recent parts leaves that of the samples, and when it is back.

    Examples
    --------
    >>> import os
    >>> import numpy as np
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> for folder, image in {"today": good[0], "rejects": good[1] + 0.05}.items():
    ...     os.mkdir(folder)
    ...     np.save(f"{folder}/a.npy", image)
    >>> for row in tg.watch(reference, "today"):
    ...     print(row["passed"])
    ...     break
    True
    """
    return WatchRun(**but(locals(), "threads", "until")).rows(_warn, threads, until)


def _warn(message: str) -> None:
    warnings.warn(message, DriftWarning, stacklevel=3)


class WatchRun:
    """Making one checks the arguments; `rows` does the work."""

    def __init__(
        self,
        reference: Reference | PathName,
        paths: Paths,
        *,
        output: PathName | None = None,
        defects: PathName | None = None,
        save_masks: PathName | None = None,
        resume: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        self._folders = listed(paths)
        for folder in self._folders:
            if not folder.is_dir():
                raise ValueError(f"{folder} is not a folder; name the one that images arrive in")
        job = check_job(reference, defects=defects, save_masks=save_masks, **options)
        self.job: CheckJob = replace(job, with_findings=True)
        check_masks(self.job.mask, self.job.masks)
        check_apart([output, defects, save_masks], self._folders)
        read = (None if isinstance(reference, Reference) else reference, self.job.mask)
        resume = resume or (output is not None and not overwrite)
        self.study = Study(self.job, Found([], 0, read), output, resume, overwrite)
        self._beside = DefectFiles(self.study, defects, save_masks)
        self._exclude = [self.job.mask, self.job.masks, save_masks]
        self._masks: MaskFolder | None = None
        #: Hashes of the name and stamp of each file that has all its rows.
        self._done: set[int] = set()

    def rows(
        self,
        on_drift: Callable[[str], None],
        threads: int | None,
        until: Callable[[], bool] = lambda: False,
        on_ready: Callable[[], None] = lambda: None,
    ) -> Generator[Row, None, None]:
        study, drift = self.study, Drift(self.job.reference.model.overall)
        with ExitStack() as stack:
            stack.enter_context(self._beside)
            ledger, begun = None, dict[int, frozenset[int]]()
            if study.output is not None:
                ledger = Ledger(
                    study.output, study.columns, resume=study.resume, overwrite=study.overwrite
                )
                begun = self._recover(stack.enter_context(ledger))
            arrivals = stack.enter_context(Arrivals(self._folders, self._exclude, self._is_done))
            self._warm_up(threads)
            on_ready()
            while not until():
                for found, deferred in arrivals.ready():
                    entry = self._masked(found)
                    stamps = stamps_of(entry)
                    key = hash((entry.shown, digest(stamps)))
                    pages = list(
                        each_page(
                            self.job, {0: entry}, {0: begun.get(key, frozenset())}, threads=threads
                        )
                    )
                    if stamps_of(entry) != stamps or not (
                        deferred or all(page.stamps for page in pages)
                    ):
                        arrivals.defer(found)
                        continue
                    for page in pages:
                        (row,) = study.rows_of(entry, page._replace(stamps=stamps))
                        change = None if row["defects"] else row[FINDINGS].change
                        self._beside.add(None, entry, row)
                        if ledger:
                            ledger.append(None, [row])
                        for message in drift.follow(change) if change else ():
                            on_drift(message)
                        yield row
                    self._done.add(key)
                    if until():
                        return

    def _recover(self, ledger: Ledger) -> dict[int, frozenset[int]]:
        """Keep every row, also of files that have moved on. Returns the files that lack pages."""
        numbers, begun = count(), dict[int, frozenset[int]]()

        def place(row: Row) -> Key:
            self.study.check_settings(row)
            key = hash((row["file"], row["stamp"]))
            begun[key] = begun.get(key, frozenset()) | {row["page"]}
            if len(begun[key]) == row["pages"]:
                del begun[key]
                self._done.add(key)
            return next(numbers), 0

        def has_its_row(defect: Row) -> bool:
            key = hash((defect["file"], defect["stamp"]))
            return key in self._done or defect["page"] in begun.get(key, ())

        ledger.recover(place)
        self._beside.recover(has_its_row)
        ledger.start()
        return begun

    def _masked(self, entry: Entry) -> Entry:
        if self.job.masks:
            if not (self._masks and (found := with_mask(entry, self._masks)).mask):
                self._masks = MaskFolder(self.job.masks)  # its mask may have come since
                found = with_mask(entry, self._masks)
            return found
        return entry._replace(mask=os.path.abspath(self.job.mask)) if self.job.mask else entry

    def _is_done(self, entry: Entry) -> bool:
        return hash((entry.shown, digest(stamps_of(self._masked(entry))))) in self._done

    def _warm_up(self, threads: int | None) -> None:
        """Load all that a check needs, so that the first part does not wait for it."""
        image = np.random.default_rng(0).integers(100, 140, (64, 64, 3), dtype=np.uint8)
        image[20:28, 20:28] = 0
        replace(self.job.reference, framing=Framing()).check(image, threads=threads)
