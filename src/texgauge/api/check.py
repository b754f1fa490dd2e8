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
from texgauge.core.parallel import limited
from texgauge.core.types import PathName, Paths, Row
from texgauge.core.validation import as_flag
from texgauge.inspection.commissioning import Shot
from texgauge.inspection.evaluation import detection_rates
from texgauge.inspection.job import CheckJob, CheckRow, SavedMasks
from texgauge.inspection.reference import Reference, load_reference
from texgauge.inspection.samples import parts_from_table
from texgauge.inspection.verdict import Tolerances
from texgauge.inspection.watch import Watch
from texgauge.io.discovery import Entry, find_inputs
from texgauge.io.loader import LoadOptions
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
    groups: PathName | None = None,
    by_folder: bool = False,
    encoding: str | None = None,
    defects: PathName | None = None,
    save_masks: PathName | None = None,
    mask: PathName | None = None,
    masks: PathName | None = None,
    channel: str | int | None = None,
    spacing: float | None = None,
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
        Known defective samples, which are checked too; the page is then a commissioning report,
        with `detection_rates`, the errors at each threshold, and the chance of detection.
    groups : path
        A table of ``file`` and ``group``, which says what images show the same part. The page then
        says how well their verdicts and sizes repeat.
    by_folder : bool
        Likewise, but the images in a folder show the same part.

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
    loaded = _loaded(reference, channel, spacing)
    job = CheckJob(
        reference=loaded.with_weights(weights).at_rate(false_reject),
        reference_sha256=loaded.sha256,
        tolerances=tolerances,
        mask=mask,
        masks=masks,
        saves_masks=save_masks is not None,
    )
    reference_file = None if isinstance(reference, Reference) else reference
    inputs = find_inputs(listed(paths), mask=mask, masks=masks, exclude=save_masks)
    entries = inputs.entries
    defective_paths: set[str] = set()
    if known_defects := listed(defective):
        bad = find_inputs(known_defects, mask=mask, masks=masks, exclude=save_masks).entries
        defective_paths = {entry.path for entry in bad}
        entries += bad
    entries = list({entry.path: entry for entry in entries}.values())
    parts = _declared_parts(entries, groups, as_flag(by_folder, "by_folder"), encoding)
    if parts and report is None:
        raise ValueError("groups and by_folder are for the page; name one (report=, or --report)")
    inputs = inputs._replace(entries=entries, others=(reference_file, groups))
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
        shots = [
            Shot(entry, row, entry.path in defective_paths, parts.get(entry.path))
            for entry, row in (rows if known_defects or parts else ())
        ]
        with limited(threads):
            return check_report(job, name, rows, rates, shots)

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
    channel: str | int | None = None,
    spacing: float | None = None,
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
    loaded = _loaded(reference, channel, spacing)
    job = CheckJob(
        reference=loaded.with_weights(weights).at_rate(false_reject),
        reference_sha256=loaded.sha256,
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
    reference: Reference | PathName, channel: str | int | None, spacing: float | None
) -> Reference:
    """Return the reference, or raise if it records another channel or spacing than is asked for."""
    if not isinstance(reference, Reference):
        reference = load_reference(reference)
    asked = LoadOptions.for_color(channel, spacing)
    for name in ("channel", "spacing"):
        value, recorded = getattr(asked, name), getattr(reference.framing.loading, name)
        if value not in (None, recorded):
            learned = f"no {name}" if recorded is None else f"{name}={recorded}"
            raise ValueError(
                f"{name}={value} does not fit the reference, which was learned with {learned}; "
                "leave it out, or learn again with it"
            )
    return reference


def _declared_parts(
    entries: Sequence[Entry], groups: PathName | None, by_folder: bool, encoding: str | None
) -> dict[str, str]:
    """Return by path the part that each file shows, if the caller has said so."""
    paths = [entry.path for entry in entries]
    if groups is None:
        return {path: os.path.dirname(path) for path in paths if by_folder}
    if by_folder:
        raise ValueError("groups and by_folder both say what shows one part; choose one")
    return dict(zip(paths, parts_from_table(groups, entries, encoding), strict=True))


def _log_limits(job: CheckJob, false_reject: float | None) -> None:
    """Say what follows from the limits that take the place of the learned ones."""
    reference, tolerances = job.reference, job.tolerances
    if false_reject is not None:
        _log.info(reference.rate_words)
    if tolerances.words() and (outside := reference.outside(tolerances)):
        _log.info(f"{outside:,} of {reference.images:,} good samples exceed these tolerances.")
    if allowance := tolerances.allowance(reference.unit):
        _log.info(f"A surface passes with {allowance}.")
