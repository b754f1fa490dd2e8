"""``texgauge check``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from texgauge import glossary
from texgauge.api.outputs import listed
from texgauge.api.tables import RUNNING, TableRun, but
from texgauge.batch.engine import OnProgress
from texgauge.batch.study import Study
from texgauge.core.types import PathName, Row
from texgauge.inspection.evaluation import detection_rates
from texgauge.inspection.job import CheckJob, DefectFiles
from texgauge.inspection.reference import Reference, load_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.discovery import Entry, find_inputs
from texgauge.io.loader import Paths
from texgauge.io.output import check_apart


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
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> list[Row]:
    """Pass or fail files: what ``texgauge check`` does.

    Parameters
    ----------
    defective : path or list of paths
        Known defective samples, which are checked too; the page then gives `detection_rates`.

    Returns
    -------
    list of dict
        A row for each page, in the order of the files, with ``passed``, ``reason``, ``score`` and
        ``message``. A file that cannot be read fails as ``unusable``.

    Raises
    ------
    ValueError
        If a setting is wrong, the reference is damaged, no image is found, or a run cannot be
        resumed.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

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
    run = check_run(**but(locals(), *RUNNING))
    return run.collect(executor, threads=threads, on_progress=on_progress)


def check_job(
    reference: Reference | PathName,
    *,
    defects: PathName | None,
    save_masks: PathName | None,
    mask: PathName | None = None,
    masks: PathName | None = None,
    false_reject: float | None = None,
    weights: PathName | None = None,
    **tolerances: Any,
) -> CheckJob:
    limits = Tolerances(**tolerances)
    loaded = reference if isinstance(reference, Reference) else load_reference(reference)
    loaded = loaded.with_weights(weights).at_rate(false_reject)
    return CheckJob(loaded, limits, mask, masks, bool(defects or save_masks), bool(save_masks))


def check_run(
    reference: Reference | PathName,
    paths: Paths,
    *,
    output: PathName | None = None,
    report: PathName | None = None,
    defects: PathName | None = None,
    save_masks: PathName | None = None,
    defective: Paths | None = None,
    resume: bool = False,
    overwrite: bool = False,
    drop_missing: bool = False,
    **options: Any,
) -> TableRun:
    """`check_files`, checked and not yet started."""
    file = None if isinstance(reference, Reference) else reference
    job = check_job(reference, defects=defects, save_masks=save_masks, **options)
    finding: Any = {"mask": job.mask, "masks": job.masks, "exclude": save_masks}
    inputs = find_inputs(listed(paths), **finding)
    if bad := listed(defective):
        entries = {e.path: e for e in inputs.entries + find_inputs(bad, **finding).entries}
        inputs = inputs._replace(entries=list(entries.values()))

    def draw(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.inspection import check_report

        rates = detection_rates([row for _, row in rows], bad) if bad else []
        return check_report(job, Path(file).name if file else "a reference", rows, rates)

    check_apart([output, report, defects, save_masks], [])
    study = Study(job, inputs._replace(others=(file,)), output, resume, overwrite, drop_missing)
    beside = DefectFiles(study, defects, save_masks) if job.with_findings else None
    return TableRun(study, report, draw, beside)
