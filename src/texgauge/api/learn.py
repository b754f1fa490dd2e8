"""``texgauge learn``."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.engine import OnProgress
from texgauge.batch.journal import Journal
from texgauge.batch.options import RunOptions
from texgauge.batch.pages import are_small_and_safe
from texgauge.batch.resume import Run
from texgauge.core.errors import is_bug
from texgauge.core.parallel import available, limited
from texgauge.core.types import PathName, Source, is_path
from texgauge.core.validation import as_flag, as_int, as_real
from texgauge.descriptors.network import DEFAULT, NetworkWeights
from texgauge.inspection.choose_framing import choose_framing
from texgauge.inspection.learn import learn_items
from texgauge.inspection.reference import Reference, load_reference
from texgauge.inspection.samples import good_images, known_defective, mask_list
from texgauge.inspection.storage import digest
from texgauge.inspection.update import update_reference
from texgauge.io.loader import LoadOptions
from texgauge.io.output import check_apart, check_page, write_text


class LeftOutWarning(UserWarning):
    """`learn` could not use a sample. `Reference.left_out` lists them.

    Examples
    --------
    >>> import warnings
    >>> import texgauge as tg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", tg.LeftOutWarning)  # learn would now stop at one
    """


@glossary.documented(glossary.CHECKING)
def learn(
    images: Source | Iterable[Source],
    *,
    false_reject: float = 0.05,
    defective: Source | Iterable[Source] | None = None,
    update: Reference | PathName | None = None,
    keep_all: bool = False,
    mask: Source | Sequence[Source] | None = None,
    masks: PathName | None = None,
    groups: Iterable[Hashable] | PathName | None = None,
    by_folder: bool = False,
    encoding: str | None = None,
    crop: Sequence[int] | None = None,
    part: str = "auto",
    gray_card: Sequence[int] | None = None,
    pixel_size: float | None = None,
    bits: int | None = None,
    channel: str | int | None = None,
    spacing: float | None = None,
    network: bool = False,
    weights: PathName | None = None,
    strict: bool = True,
    output: PathName | None = None,
    report: PathName | None = None,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> Reference:
    """Learn what good surfaces look like: what ``texgauge learn`` does.

    No defective sample is needed. The threshold is set on samples that were left out of the fit
    [1]_. Samples that look bad are set aside, and listed in `Reference.set_aside`.

    Parameters
    ----------
    images : path or list
        Gray or sRGB arrays, files, folders or globs. At least ``1 / false_reject − 1`` parts, and
        3.
    false_reject : float
        The share of good parts that may fail, between 0 and 1.
    defective : path or list
        Known bad parts, which are never good samples. The detectors attend to what they show, and
        the subfolders of a folder name the kinds of defect.
    update : Reference or path
        Teach this reference that the `images` are good, and what is like them. Its settings and its
        threshold stay, and its old photographs are not needed.
    keep_all : bool
        Set no sample aside. Those that look bad then raise the threshold.
    mask : path, array_like or list
        One for all images, which is stored; or a list with one for each.
    groups : list or path
        A label for each image, or a table of ``file`` and ``group``. Images with one label show the
        same part.
    by_folder : bool
        The images in a folder show the same part.
    crop : sequence of int
        Look only at ``(x, y, width, height)``, in pixels from the top left.
    part : str
        Without a mask: ``"find"`` looks for a part on a plain background, ``"web"`` leaves out the
        backdrop and selvage beside a web, ``"frame"`` takes every pixel, and ``"auto"`` goes by the
        samples.
    gray_card : sequence of int
        Correct the light by the card at ``(x, y, width, height)``.
    pixel_size : float
        In millimeters, above 0; by default the size that the files agree on.
    bits : int
        The camera's depth in 16-bit pixels, from 8 to 16; by default the fewest of 8, 10, 12, 14
        and 16 that hold all samples.
    network : bool
        Add a detector on DINOv2-small [2]_, for structured parts. It needs the ``network`` extra.
    strict : bool
        Raise on an unreadable file, in place of leaving it out.
    output : path
        The reference file to write.
    report : path
        An HTML page to write, which shows what is inspected.

    Returns
    -------
    Reference
        Print it for its rates, and the smallest faults that it catches.

    Raises
    ------
    ValueError
        If there are too few parts, a setting is wrong, or a file cannot be read.
    OSError
        If a file is missing, or an output exists.

    Warns
    -----
    LeftOutWarning
        For each sample that is blank, saturated or shows no part.

    References
    ----------
    .. [1] V. Vovk, A. Gammerman and G. Shafer, 2005, for conformal prediction.
    .. [2] M. Oquab and others, 2023.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> reference.check(good[0] + 0.02).reason
    'color'
    """
    false_reject = as_real(false_reject, "false_reject", 0, 1, strict=True)
    pixel_size = None if pixel_size is None else as_real(pixel_size, "pixel_size", 0, strict=True)
    bits = None if bits is None else as_int(bits, "bits", 8, 16)
    loading = LoadOptions.for_color(channel, spacing)
    if pixel_size and spacing:
        raise ValueError("spacing sets the size of a pixel, from the files'; leave out pixel_size")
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
    if resume and output is None:
        raise ValueError("resume needs the reference to complete; name it as the output")
    check_page(report, overwrite=overwrite or resume)
    items, inputs = good_images(images, mask, masks, groups, by_folder, encoding)
    known, items, known_files = known_defective(defective, items, mask, masks)
    input_files = [*inputs.files(), *known_files, *filter(is_path, (groups, update))]
    as_flag(keep_all, "keep_all")
    check_apart([output, report], input_files)
    old, shared_mask = None, None if mask_list(mask) else mask
    if update is not None:
        old = (update if isinstance(update, Reference) else load_reference(update)).with_weights(
            weights
        )
        fixed = {"defective": defective, "mask": shared_mask, "crop": crop, "gray_card": gray_card}
        fixed |= {"pixel_size": pixel_size, "network": network or None, "bits": bits}
        fixed |= {"channel": channel, "spacing": spacing}
        fixed |= {"part": None if part == "auto" else part}
        fixed |= {
            "false_reject": None if false_reject in (0.05, old.false_reject) else false_reject
        }
        if given := [name for name, value in fixed.items() if value is not None]:
            raise ValueError(
                f"an update keeps the reference's settings; leave out {given[0]}, or learn again "
                "from all the samples"
            )
    uses_network = old is None and (as_flag(network, "network") or weights is not None)
    network_weights = NetworkWeights.of(weights or DEFAULT) if uses_network else None
    outputs.log_passed_over(inputs)

    all_are_files = all(item.is_file for item in (*items, *known))

    def fit(journal: Journal | None) -> Reference:
        with limited(threads), running.runner() as runner:
            files = [*filter(None, input_files)]
            if jobs and all_are_files and are_small_and_safe(runner, files, loading):
                runner = replace(runner, executor=None, threads=threads or min(jobs, available()))
            if old is not None:
                return update_reference(old, items, runner, strict=strict)
            framing = choose_framing(
                items, runner, shared_mask, crop, part, gray_card, bits, loading
            )
            return learn_items(
                items,
                known,
                framing,
                replace(runner, journal=journal),
                false_reject=false_reject,
                strict=strict,
                keep_all=keep_all,
                weights=network_weights,
                pixel_size=pixel_size,
            )

    def write_page(reference: Reference, *, overwrite: bool) -> None:
        if report is not None:
            from texgauge.report.learn import learn_report

            write_text(report, learn_report(reference, items), overwrite=overwrite)

    if output is None:
        write_page(reference := fit(None), overwrite=overwrite)
    else:
        settings = {
            "false_reject": false_reject,
            "crop": crop,
            "part": part,
            "gray_card": gray_card,
            "pixel_size": pixel_size,
            "bits": bits,
            "channel": loading.channel,
            "spacing": spacing,
            "network": network_weights,
            "by_folder": by_folder,
            "keep_all": keep_all,
            "defective": sorted(map(str, known_files)),
            "update": old and digest(old),
        }
        run = Run([output, *([report] if report else [])], settings, input_files, running)
        # Arrays and lists of labels may have changed unseen, so they are learned again.
        is_in_files = all_are_files and all(
            value is None or is_path(value) for value in (mask, groups)
        )
        with run.opened() as journal:
            if run.is_up_to_date and is_in_files:
                return _with_warnings(load_reference(output))
            try:
                reference = fit(journal)
            except ValueError as error:
                # After a refusal, such as of too few images, there is nothing to resume.
                if not (run.is_resumed or is_bug(error)):
                    journal.clear()
                raise
            with run.writing():
                reference.save(output, overwrite=True)
                write_page(reference, overwrite=True)
    return _with_warnings(reference)


def _with_warnings(reference: Reference) -> Reference:
    for name, message in reference.left_out:
        warnings.warn(f"{name} was left out: {message}", LeftOutWarning, stacklevel=3)
    return reference
