"""``texgauge classify`` and ``texgauge segment``."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.engine import OnProgress
from texgauge.batch.options import RunOptions
from texgauge.batch.resume import Run, digest
from texgauge.batch.tables import TableOutputs, TableRun
from texgauge.classification.classifier import Classifier, load_classifier
from texgauge.classification.discriminant import require_sklearn
from texgauge.classification.job import ClassifyJob, ClassRow
from texgauge.classification.reading import Reading
from texgauge.classification.segmentation import Segmentation
from texgauge.classification.segmenting import MAX_CLASSES, Segmenter, SegmentJob, find_clusters
from texgauge.core.types import Array, PathName, Paths
from texgauge.core.validation import as_flag, as_int, as_names
from texgauge.io.discovery import find_inputs
from texgauge.io.files import stamp
from texgauge.io.loader import LoadOptions, Page, opened, pages_at_one_place, regions_on_grid
from texgauge.io.output import atomic, check_apart
from texgauge.io.tables import TABLE_ENDINGS

_TIFFS = (".tif", ".tiff")


@glossary.documented(glossary.MEASURING, glossary.IN_REGIONS, glossary.CLASSIFYING)
def classify_files(
    model: Classifier | PathName,
    paths: Paths | None = None,
    *,
    output: PathName | None = None,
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
    on_row: Callable[[ClassRow], object] | None = None,
) -> list[ClassRow]:
    """The class of each image or region of many files: what ``texgauge classify`` does.

    Returns
    -------
    list of ClassRow
        In the order of the files. One that cannot be read gets a row with the cause.

    Raises
    ------
    ValueError
        If the classifier cannot be used, no image is found, or a run cannot be resumed.
    FileExistsError
        If the output exists, and neither `overwrite` nor `resume` is set.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> images = [0.5 + tg.fbm(64, h, rng=n) / 20 for n, h in enumerate([0.2] * 6 + [0.8] * 5)]
    >>> model = tg.train(images[1:], ["rough"] * 5 + ["smooth"] * 5)
    >>> np.save("new.npy", images[0])
    >>> tg.classify_files(model, "new.npy")[0]["class"]
    'rough'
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
    classifier = model if isinstance(model, Classifier) else load_classifier(model, weights=weights)
    reading = classifier.reading.agreeing(channel, spacing)
    loading = LoadOptions(
        channel=reading.channel, labels=labels, region=as_names(region), resample_mask=resample_mask
    )
    job = ClassifyJob(
        classifier=classifier,
        reading=reading,
        loading=loading,
        mask=mask,
        masks=masks,
        manifest=manifest,
    )
    inputs = find_inputs(paths, mask=mask, masks=masks, manifest=manifest, encoding=encoding)
    job, files = job.for_entries(inputs.entries), TableOutputs(table=output)
    check_apart([output], [None if isinstance(model, Classifier) else model])
    files.check(job, inputs, running)
    outputs.log_passed_over(inputs)
    with running.runner() as runner:
        return TableRun(job, inputs.entries, files, running).rows(runner, on_row)


@glossary.documented(glossary.MEASURING, glossary.CLASSIFYING)
def segment_file(
    image: PathName,
    model: Classifier | PathName | None = None,
    *,
    clusters: int | None = None,
    output: Paths | None = None,
    window: int = 32,
    step: int = 8,
    keep_glass: bool = False,
    page: int | None = None,
    channel: str | int | None = None,
    spacing: float | None = None,
    mask: PathName | None = None,
    region: str | int | Iterable[str | int] | None = None,
    invert_mask: bool = False,
    resample_mask: bool = False,
    weights: PathName | None = None,
    overwrite: bool = False,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> Segmentation:
    """A class for each place of an image or a slide: what ``texgauge segment`` does.

    Parameters
    ----------
    image : path
        The file. A slide is read tile by tile.
    clusters : int
        In place of a `model`, find this many kinds of texture. This needs the ``sklearn`` extra.
    output : path or list of paths
        The labels as a pyramid (``.ome.tif``), their outlines (``.geojson``), a figure (``.png``,
        ``.svg``, ``.pdf``), or a table of the areas.
    mask : path
        Only what is inside gets a class.

    Returns
    -------
    Segmentation
        The labels, and the area of each class.

    Raises
    ------
    ValueError
        If a setting is wrong, or the file cannot be read.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("two.npy", 0.5 + np.hstack([tg.fbm(128, h, rng=0) for h in (0.1, 0.9)]) / 20)
    >>> [round(row["share"], 1) for row in tg.segment_file("two.npy", clusters=2).areas]
    [0.5, 0.5]
    """
    running = RunOptions(
        overwrite=overwrite,
        resume=resume,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
        threads=threads,
        on_progress=on_progress,
    )
    running.require_one_policy()
    files, endings = outputs.listed(output), (*_TIFFS, ".geojson", *outputs.FIGURES, *TABLE_ENDINGS)
    if odd := [path for path in files if path.suffix.lower() not in endings]:
        raise ValueError(f"cannot write {odd[0]}; end the name in .ome{', '.join(endings)}")
    if (model is None) == (clusters is None):
        raise ValueError("give either a model from train, or a number of clusters")
    if mask is None and (region is not None or invert_mask or resample_mask):
        raise ValueError("region, invert_mask and resample_mask need a mask; give one")
    check_apart(files, [image, mask, None if isinstance(model, Classifier) else model])
    loading = LoadOptions.for_color(channel, spacing)
    loading = replace(
        loading, region=as_names(region), invert_mask=invert_mask, resample_mask=resample_mask
    )
    if model is None:
        require_sklearn()
        count, identity = as_int(clusters, "clusters", 2, MAX_CLASSES), f"{clusters} clusters"
        classes, reading = (
            [f"cluster {n + 1}" for n in range(count)],
            Reading(loading.channel, spacing),
        )
        keep_glass = as_flag(keep_glass, "keep_glass")
        segmenter = Segmenter(
            reading=reading, window=window, step=step, keep_glass=keep_glass, may_doubt=False
        )
    else:
        model = model if isinstance(model, Classifier) else load_classifier(model, weights=weights)
        classes, identity = model.classes, model.digest
        segmenter = model.segmenter(
            model.reading.agreeing(channel, spacing), window, step, keep_glass
        )

    with ExitStack() as stack:
        file = stack.enter_context(opened(image))
        first = Page.read(file, pages_at_one_place(file, segmenter.reading.channel, page)[0])
        if spacing and not first.header.spacing:
            raise ValueError(f"spacing needs the pixel size, and {image} states none; leave it out")
        if model is None:
            segmenter = replace(segmenter, reading=segmenter.reading.fitted_to(first))
        canvas = stack.enter_context(segmenter.reading.canvas(first))
        (inside,) = regions_on_grid(first, mask, loading, canvas.shape, union=True)
        tiles = segmenter.tiles(canvas.shape, inside)
        settings = {"model": identity, "reading": segmenter.reading, "page": first.number}
        settings |= {"window": window, "step": step, "keep_glass": keep_glass, "mask": loading}
        runner = stack.enter_context(running.runner())
        if files:
            run = Run(files, settings, [image, mask], running)
            runner = replace(runner, journal=stack.enter_context(run.opened()))
        path, items = str(Path(image).absolute()), [tile for _, tile in tiles]
        job = SegmentJob(
            path=path, page=first.number, state=stamp(path), settings="", segmenter=segmenter
        )
        if model is None:
            segmenter = replace(segmenter, model=find_clusters(job, items, len(classes), runner))
        assert segmenter.model is not None
        job = replace(
            job, segmenter=segmenter, settings=digest(segmenter.model.radii.round(6).tolist())
        )
        results = ((at, own) for at, (own,) in runner.results(job, items))
        labels = segmenter.assemble(canvas.shape, tiles, results)
        found = Segmentation(classes, labels, step, canvas.shape, first.shape, first.header.spacing)
        if files:
            with run.writing():
                _write(found, files, first, segmenter.reading)
    return found


def _write(found: Segmentation, files: list[Path], page: Page, reading: Reading) -> None:
    def figure() -> Any:
        from texgauge.report.classifier import segmentation_figure

        assert page.file is not None
        overview: Array | None = None
        if not page.header.annotated:
            overview = np.nan_to_num(reading.overview(page).srgb(), nan=1).clip(0, 1)
        return segmentation_figure(found, overview, page.file.path.name)

    for path in files:
        if (ending := path.suffix.lower()) in (*_TIFFS, ".geojson"):
            with atomic(path, overwrite=True) as draft:
                (found.write_tiff if ending in _TIFFS else found.write_geojson)(draft)
        else:
            outputs.write([path], found.areas, str, figure, overwrite=True)
