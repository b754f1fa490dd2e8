"""``texgauge check``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from texgauge.batch.engine import OnProgress
from texgauge.batch.study import Study
from texgauge.core.types import PathName, Row
from texgauge.inspection.defect_files import DefectFiles
from texgauge.inspection.evaluation import detection_rates
from texgauge.inspection.files import CheckJob
from texgauge.inspection.reference import Reference
from texgauge.inspection.storage import load_reference
from texgauge.inspection.tolerances import Tolerances
from texgauge.io.finding import Entry
from texgauge.io.inputs import find_inputs
from texgauge.io.output import check_apart
from texgauge.io.source import Paths
from texgauge.runs.outputs import listed
from texgauge.runs.tables import TableRun


def check_files(
    reference: Reference | PathName,
    paths: Paths,
    *,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> list[Row]:
    """What ``texgauge check`` does: a row for each page of these files, folders or globs.

    `options` are those of `Reference.check` and the command's flags. ``mask`` is one file for all
    images, and ``masks`` a folder of masks named as the images. ``defects`` names a table with a
    row for each defect, and ``save_masks`` a folder for their masks. ``defective`` adds known
    defective samples, for the page and `detection_rates`. The others are as for `measure_files`.
    For ``--watch``, see `watch`.
    """
    run = check_run(reference, paths, **options)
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
