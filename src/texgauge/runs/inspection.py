"""``texgauge learn`` and ``texgauge check``."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from texgauge.batch import resuming
from texgauge.batch.checkpoint import Checkpoint
from texgauge.batch.engine import OnProgress
from texgauge.batch.study import Study
from texgauge.core.errors import is_bug
from texgauge.core.threads import limited
from texgauge.core.types import PathName, Row
from texgauge.inspection.files import CheckJob, detection_rates
from texgauge.inspection.gathering import good_images, one_for_each
from texgauge.inspection.learning import framing_for, learn_items
from texgauge.inspection.reference import Reference
from texgauge.inspection.resuming import engine_mapper
from texgauge.inspection.storage import load_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.finding import Entry
from texgauge.io.output import check_apart, check_free
from texgauge.io.source import Paths, Source, find_inputs, is_path
from texgauge.runs.outputs import listed
from texgauge.runs.tables import TableRun


class LeftOutWarning(UserWarning):
    """A file or sample was not used."""


def learn(
    images: Source | Iterable[Source],
    *,
    false_reject: float = 0.05,
    mask: Source | Sequence[Source] | None = None,
    masks: PathName | None = None,
    groups: Iterable[Hashable] | PathName | None = None,
    by_folder: bool = False,
    encoding: str | None = None,
    crop: Sequence[int] | None = None,
    part: str = "auto",
    gray_card: Sequence[int] | None = None,
    strict: bool = True,
    output: PathName | None = None,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> Reference:
    """Learn what good surfaces look like, from gray or sRGB arrays, files, or folders.

    The reference rejects about the share `false_reject` of good parts, which takes at least
    ``1 / false_reject − 1`` of them. `groups` has a label for each image; those with one label show
    the same part. It may also name a table of file and group, and `by_folder` takes the folders.

    `mask` is one array or file for all images, which is stored, or a list with one for each;
    `masks` is a folder of masks named as the images.
    `crop` and `gray_card` are ``(x, y, width, height)`` in pixels. Without a mask, `part` is
    ``"find"`` to look for the part on a plain background, ``"frame"`` to take every pixel, or
    ``"auto"`` to find it if the samples show one. A blank or saturated sample is left out with a
    warning; an unreadable file raises `OSError` or `ValueError`, unless `strict` is false.

    With `output` the reference is saved, and `resume` completes an interrupted run on files.
    `executor` is as for `measure_files`.

    >>> from texgauge import fbm
    >>> good = [0.5 + fbm(64, 0.5, rng=seed) / 100 for seed in range(40)]
    >>> reference = learn(good)
    >>> reference.check(good[0] + 0.02).reason
    'color'
    """
    resuming.check_dropping(resume, drop_missing)
    if resume and output is None:
        raise ValueError("resume needs the reference to complete; name it as the output")
    check_free(output, overwrite=overwrite)
    items, inputs = good_images(images, mask, masks, groups, by_folder, encoding)
    check_apart([output], [*inputs.files(), groups if is_path(groups) else None])
    with limited(threads), ExitStack() as stack:
        framing = framing_for(items, None if one_for_each(mask) else mask, crop, part, gray_card)
        checkpoint, resumed = None, False
        if output is not None:
            checkpoint = Checkpoint(
                Path(output).with_name(f".{Path(output).name}.unfinished"),
                {"crop": crop, "part": part, "gray_card": gray_card},
                inputs.files(),
                resume=resume,
                overwrite=overwrite,
                drop_missing=drop_missing,
            )
            resumed = resume and checkpoint.started
            stack.enter_context(checkpoint)
        mapper = engine_mapper(
            framing, checkpoint, executor=executor, threads=threads, on_progress=on_progress
        )
        try:
            reference = learn_items(items, framing, false_reject, mapper, strict=strict)
        except ValueError as error:
            if not (resumed or is_bug(error)):  # such as too few images: nothing is left to resume
                stack.close()
            raise
        if output is not None:
            reference.save(output, overwrite=overwrite)
    for name, message in reference.left_out:
        warnings.warn(f"{name} was left out: {message}", LeftOutWarning, stacklevel=2)
    return reference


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

    `options` are the tolerances of `Reference.check` and the command's flags. ``mask`` is one file
    for all images, and ``masks`` a folder of masks named as the images. ``defective`` adds known
    defective samples, for the page and `detection_rates`. The others are as for `measure_files`.
    """
    run = check_run(reference, paths, **options)
    return run.collect(executor, threads=threads, on_progress=on_progress)


def check_run(
    reference: Reference | PathName,
    paths: Paths,
    *,
    output: PathName | None = None,
    report: PathName | None = None,
    defective: Paths | None = None,
    mask: PathName | None = None,
    masks: PathName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    drop_missing: bool = False,
    **tolerances: float | None,
) -> TableRun:
    """`check_files`, checked and not yet started."""
    limits = Tolerances(**tolerances)
    file = None if isinstance(reference, Reference) else reference
    loaded = reference if isinstance(reference, Reference) else load_reference(reference)
    job, bad = CheckJob(loaded, limits, mask, masks), listed(defective)
    inputs = find_inputs(listed(paths), mask=mask, masks=masks)
    if bad:
        known = find_inputs(bad, mask=mask, masks=masks)
        entries = {entry.path: entry for entry in inputs.entries + known.entries}
        inputs = inputs._replace(entries=list(entries.values()))

    def draw(rows: Sequence[tuple[Entry, Row]]) -> str:
        from texgauge.report.inspection import check_report

        rates = detection_rates([row for _, row in rows], bad) if bad else []
        return check_report(job, Path(file).name if file else "a reference", rows, rates)

    study = Study(job, inputs._replace(others=(file,)), output, resume, overwrite, drop_missing)
    return TableRun(study, report, draw)
