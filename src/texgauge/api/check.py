"""``texgauge check``, with and without ``--watch``."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, cast

from texgauge import glossary
from texgauge.api import outputs
from texgauge.api.outputs import listed
from texgauge.batch.engine import OnProgress
from texgauge.batch.journal import journal_path
from texgauge.batch.options import RunOptions
from texgauge.batch.resume import refusal
from texgauge.batch.tables import Extras, TableOutputs, TableRun
from texgauge.core.types import PathName, Paths, Row
from texgauge.inspection.evaluation import detection_rates
from texgauge.inspection.job import CheckJob, CheckRow, SavedMasks
from texgauge.inspection.reference import Reference, load_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.inspection.watch import Watch
from texgauge.io.discovery import Entry, find_inputs
from texgauge.io.output import check_apart

_log = logging.getLogger(__name__)


@glossary.documented(glossary.CHECKING)
def check_files(
    reference: Reference | PathName,
    paths: Paths,
    *,
    output: PathName | None = None,
    report: PathName | None = None,
    defective: Paths | None = None,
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
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
    on_row: Callable[[CheckRow], object] | None = None,
) -> list[CheckRow]:
    """Pass or fail files: what ``texgauge check`` does.

    Parameters
    ----------
    defective : path or list of paths
        Known defective samples, which are checked too; the page then gives `detection_rates`.

    Returns
    -------
    list of CheckRow
        A row for each page, in the order of the files, with ``passed``, ``reason``, ``score`` and
        ``message``. A file that cannot be read fails as ``unusable``.

    Raises
    ------
    ValueError
        If a setting is wrong, the reference is damaged, no image is found, or a run cannot be
        resumed.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

    Warns
    -----
    TableWarning
        If another program holds or has changed a table.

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
    >>> [row["reason"] for row in tg.check_files(reference, ["today", "rejects"])]
    [None, 'color']
    """
    running = RunOptions(
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
        threads=threads,
        on_progress=on_progress,
    )
    tolerances = Tolerances(max_delta_e, max_contrast, max_delta_h, max_defects, max_size)
    job = CheckJob(
        reference=_loaded(reference, weights, false_reject),
        tolerances=tolerances,
        mask=mask,
        masks=masks,
        saves_masks=save_masks is not None,
    )
    reference_file = None if isinstance(reference, Reference) else reference
    inputs = find_inputs(listed(paths), mask=mask, masks=masks, exclude=save_masks)
    entries = inputs.entries
    if known_defects := listed(defective):
        entries += find_inputs(known_defects, mask=mask, masks=masks, exclude=save_masks).entries
    entries = list({entry.path: entry for entry in entries}.values())
    inputs = inputs._replace(entries=entries, others=(reference_file,))
    files = TableOutputs(output, defects, report)
    check_apart([output, report, defects, save_masks], [])
    files.check(job, inputs, running)
    is_released_table = output and os.path.exists(output) and not journal_path(output).exists()
    if resume and is_released_table and job.reference.version == 1:
        reason = "its files were read as 0.1.0 did, for a reference of that version"
        raise refusal(str(output), reason)
    extras = Extras()
    if save_masks is not None:
        extras = SavedMasks(save_masks, files.run_id(job), inputs, running)
    _log_limits(job, false_reject)
    outputs.log_passed_over(inputs)

    def draw_page(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.check import check_report

        rates = detection_rates([row for _, row in rows], known_defects) if known_defects else []
        name = "a reference" if reference_file is None else Path(reference_file).name
        return check_report(job, name, rows, rates)

    with running.runner() as runner:
        return TableRun(job, entries, files, running, draw_page, extras).rows(runner, on_row)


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
) -> Generator[CheckRow, None, None]:
    """Check each image that arrives: what ``texgauge check --watch`` does.

    Files that are already there come first. Each is checked once, when it is completely written.
    One that goes away before its turn gets a row with the reason ``missed``.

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
    CheckRow
        A row for each page, as from `check_files`.

    Raises
    ------
    ValueError
        If a path is no folder, or the table is that of another run.

    Warns
    -----
    DriftWarning
        When the color or contrast of recent parts leaves that of the samples, and when it is back.
    FolderWarning
        When a folder disappears, and when it is back. The watch goes on.
    TableWarning
        If another program holds or has changed a table.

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
    tolerances = Tolerances(max_delta_e, max_contrast, max_delta_h, max_defects, max_size)
    job = CheckJob(
        reference=_loaded(reference, weights, false_reject),
        tolerances=tolerances,
        mask=mask,
        masks=masks,
        saves_masks=save_masks is not None,
    )
    reference_file = None if isinstance(reference, Reference) else reference
    check_apart([output, defects], [reference_file])
    resume = output is not None and not overwrite
    running = RunOptions(overwrite=overwrite, resume=resume, threads=threads)
    watching = Watch(job, listed(paths), TableOutputs(output, defects), save_masks, running)
    _log_limits(job, false_reject)
    return cast(Generator[CheckRow, None, None], watching.rows(until))


def _loaded(
    reference: Reference | PathName, weights: PathName | None, false_reject: float | None
) -> Reference:
    if not isinstance(reference, Reference):
        reference = load_reference(reference)
    return reference.with_weights(weights).at_rate(false_reject)


def _log_limits(job: CheckJob, false_reject: float | None) -> None:
    """Say what follows from the limits that take the place of the learned ones."""
    reference, tolerances = job.reference, job.tolerances
    if false_reject is not None:
        _log.info(reference.rate_words)
    if tolerances.words() and (outside := reference.outside(tolerances)):
        _log.info(f"{outside:,} of {reference.images:,} good samples exceed these tolerances.")
    if allowance := tolerances.allowance(reference.unit):
        _log.info(f"A surface passes with {allowance}.")
