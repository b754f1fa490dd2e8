"""``texgauge learn``."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from texgauge.batch import resuming
from texgauge.batch.checkpoint import Checkpoint
from texgauge.batch.engine import OnProgress
from texgauge.core.checks import as_flag, as_real
from texgauge.core.errors import is_bug
from texgauge.core.threads import limited
from texgauge.core.types import PathName
from texgauge.inspection.detectors.dinov2 import DEFAULT, NetworkWeights
from texgauge.inspection.learning.choosing import framing_for
from texgauge.inspection.learning.fitting import learn_items
from texgauge.inspection.learning.gathering import good_images, one_for_each
from texgauge.inspection.learning.samples import Passes
from texgauge.inspection.reference import Reference
from texgauge.io.output import check_apart, check_free, check_page, write_text
from texgauge.io.source import Source, is_path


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
    pixel_size: float | None = None,
    network: bool = False,
    weights: PathName | None = None,
    strict: bool = True,
    output: PathName | None = None,
    report: PathName | None = None,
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
    ``"find"`` to look for the part on a plain background, ``"web"`` to leave out the backdrop and
    selvage beside a web, ``"frame"`` to take every pixel, or ``"auto"`` to go by the samples.
    A blank or saturated sample is left out with a
    warning; an unreadable file raises `OSError` or `ValueError`, unless `strict` is false.

    `pixel_size` is in millimeters; without it, the size that the files agree on is taken. `network`
    adds a detector on DINOv2-small, whose `weights` may be a name at Hugging Face or a folder.

    `report` names a page that shows what is inspected. With `output` the reference is saved,
    and `resume` completes an interrupted run on files.
    `executor` is as for `measure_files`.

    >>> from texgauge import fbm
    >>> good = [0.5 + fbm(64, 0.5, rng=seed) / 100 for seed in range(40)]
    >>> reference = learn(good)
    >>> reference.check(good[0] + 0.02).reason
    'color'
    """
    false_reject = as_real(false_reject, "false_reject", 0, 1, strict=True)
    pixel_size = None if pixel_size is None else as_real(pixel_size, "pixel_size", 0, strict=True)
    resuming.check_dropping(resume, drop_missing)
    if resume and output is None:
        raise ValueError("resume needs the reference to complete; name it as the output")
    check_free(output, overwrite=overwrite)
    check_page(report, overwrite=overwrite)
    items, inputs = good_images(images, mask, masks, groups, by_folder, encoding)
    check_apart([output, report], [*inputs.files(), groups if is_path(groups) else None])
    found = (
        NetworkWeights.of(weights or DEFAULT) if as_flag(network, "network") or weights else None
    )
    with limited(threads), ExitStack() as stack:
        running = {"executor": executor, "threads": threads, "on_progress": on_progress}
        shared = None if one_for_each(mask) else mask
        framing = framing_for(items, Passes(None, **running), shared, crop, part, gray_card)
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
        try:
            reference = learn_items(
                items,
                framing,
                Passes(checkpoint, **running),
                false_reject=false_reject,
                strict=strict,
                weights=found,
                pixel_size=pixel_size,
            )
        except ValueError as error:
            if not (resumed or is_bug(error)):  # such as too few images: nothing is left to resume
                stack.close()
            raise
        if output is not None:
            reference.save(output, overwrite=overwrite)
    if report is not None:
        from texgauge.report.learning import learn_report

        write_text(report, learn_report(reference, items), overwrite=overwrite)
    for name, message in reference.left_out:
        warnings.warn(f"{name} was left out: {message}", LeftOutWarning, stacklevel=2)
    return reference
