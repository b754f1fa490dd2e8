"""``texgauge train``."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.engine import OnProgress
from texgauge.batch.options import RunOptions
from texgauge.batch.resume import Run
from texgauge.classification import examples, training
from texgauge.classification.classifier import Classifier, listed
from texgauge.classification.discriminant import require_sklearn
from texgauge.classification.labeling import Labeling
from texgauge.core.types import PathName, Source, is_path
from texgauge.core.validation import as_array, as_names
from texgauge.descriptors.material import Material
from texgauge.io.discovery import Entry, find_inputs, require_masks
from texgauge.io.loader import LoadOptions
from texgauge.io.output import check_apart, check_page, write_text


@glossary.documented(glossary.MEASURING, glossary.IN_REGIONS, glossary.CLASSIFYING)
def train(
    images: Source | Iterable[Source] | None = None,
    names: Iterable[Any] | None = None,
    subjects: Iterable[Any] | None = None,
    network: bool = False,
    *,
    output: PathName | None = None,
    report: PathName | None = None,
    design: PathName | None = None,
    weights: PathName | None = None,
    channel: str | int | None = None,
    spacing: float | None = None,
    mask: PathName | None = None,
    masks: PathName | None = None,
    manifest: PathName | None = None,
    encoding: str | None = None,
    labels: bool = False,
    region: str | int | Iterable[str | int] | None = None,
    resample_mask: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> Classifier:
    """Learn to tell classes of texture apart: what ``texgauge train`` does.

    Five examples of each class are enough. This needs the ``sklearn`` extra.

    Parameters
    ----------
    images : path, or list of paths or arrays
        With `names`, one file or array for each. Otherwise files, folders or globs, whose classes
        come from the `design`, a manifest, the names of drawn regions, or the folders.
    names : list of str
        The class of each image.
    subjects : list of str
        The specimen or patient of each image, whose images are held out together. By default each
        file or subfolder is one, and copies and tiles are sought.
    network : bool
        Add the features of DINOv2, which needs the ``network`` extra.
    output : path
        The classifier's file to write.
    design : path
        A table of ``file``, ``class`` and perhaps ``subject``.
    channel : str or int
        Use one channel, as for `read_image`, as a gray image. The classifier records it.
    spacing : float
        First resample files to pixels of this many millimeters; by default to the coarsest that
        they state. The classifier records it.

    Returns
    -------
    Classifier
        With its cross-validated accuracy.

    Raises
    ------
    ValueError
        If there are fewer than two classes, or no example can be read.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

    Examples
    --------
    >>> import texgauge as tg
    >>> images = [0.5 + tg.fbm(64, h, rng=n) / 20 for n, h in enumerate([0.2] * 6 + [0.8] * 5)]
    >>> tg.train(images[1:], ["rough"] * 5 + ["smooth"] * 5).predict(images[:1])
    ['rough']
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
    running.require_one_policy()
    require_sklearn()
    loading = LoadOptions.for_color(channel, spacing)
    loading = replace(loading, labels=labels, region=as_names(region), resample_mask=resample_mask)
    descriptor = Material(network, weights)
    given = [] if images is None else listed(images)
    labeling = Labeling(
        _each(names, "names", given), _each(subjects, "subjects", given), design, encoding
    )
    if names is not None and (design or manifest):
        raise ValueError("names are the classes, and so is a design or a manifest; choose one")
    if names is None and not all(map(is_path, given)):
        raise ValueError("arrays need names; pass the class of each")
    if names is None and subjects is None:
        inputs = find_inputs(
            given or None, mask=mask, masks=masks, manifest=manifest, encoding=encoding
        )
        outputs.log_passed_over(inputs)
        sources = [examples.Source(entry) for entry in inputs.entries]
    else:
        sources = [_source(image, number, mask, masks) for number, image in enumerate(given)]
    require_masks([own.entry for own in sources], loading.mask_options)
    read = [
        design,
        manifest,
        *(path for own in sources for path in (own.entry.path, own.entry.mask)),
    ]
    files = [path for path in (output, report) if path is not None]
    check_page(report, overwrite=overwrite or resume)
    check_apart(files, read)
    if resume and not files:
        raise ValueError("resume needs the run to complete; name its classifier with -o")

    with ExitStack() as stack:
        runner = stack.enter_context(running.runner())
        if files:
            settings = {"loading": loading, "network": descriptor.located}
            run = Run(files, settings, read, running)
            runner = replace(runner, journal=stack.enter_context(run.opened()))
        trained = training.train(sources, labeling, loading, descriptor, runner)
        if files:
            with run.writing():
                if output:
                    trained.classifier.save(output, overwrite=True)
                if report:
                    from texgauge.report.classifier import classifier_page

                    write_text(report, classifier_page(trained), overwrite=True)
    return trained.classifier


def _each(values: Iterable[Any] | None, keyword: str, images: list[Any]) -> list[Any] | None:
    """Return whole numbers or texts, one for each image."""
    if values is None:
        return None
    own = [values] if isinstance(values, str) else list(values)
    if len(own) != len(images):
        raise ValueError(
            f"there are {len(images)} images and {len(own)} {keyword}; pass one for each"
        )
    if any(value is None or value != value for value in own):
        raise ValueError(
            f"some of the {keyword} are missing; fill them in, or leave those images out"
        )
    are_numbers = all(isinstance(value, int | np.integer) for value in own)
    return [*map(int if are_numbers else str, own)]


def _source(
    image: Any, number: int, mask: PathName | None, masks: PathName | None
) -> examples.Source:
    if not is_path(image):
        if mask or masks:
            raise ValueError("masks go with files; mask an array as numpy.ma does, or with NaN")
        return examples.Source(Entry(f"image {number}", "", ""), as_array(image))
    entries = find_inputs(image, mask=mask, masks=masks).entries
    if len(entries) != 1:
        raise ValueError(
            f"{image} is {len(entries)} images; with names or subjects, list each file"
        )
    return examples.Source(entries[0])
