"""``texgauge map``."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from texgauge import glossary
from texgauge.api.outputs import FIGURES, listed
from texgauge.batch.engine import OnProgress
from texgauge.batch.options import RunOptions
from texgauge.batch.resume import Run
from texgauge.core import progress
from texgauge.core.parallel import limited
from texgauge.core.types import Array, PathName, Paths, Shape, Source, is_path
from texgauge.core.validation import as_flag, as_names
from texgauge.entropy.maps import MappedChannel, all_maps, map_affine, map_to_stored, window_sides
from texgauge.entropy.outliers import Outliers
from texgauge.entropy.registry import configured_all
from texgauge.entropy.slide_maps import map_slide
from texgauge.entropy.templates import Sides, spans_slices
from texgauge.io.channels import EACH, JOINT, as_channel
from texgauge.io.export import require_nifti, write_imagej, write_nifti, write_npy
from texgauge.io.loader import (
    LoadOptions,
    Page,
    is_read_in_pieces,
    load_channels,
    opened,
    select_one_place,
)
from texgauge.io.model import CHANNEL
from texgauge.io.output import atomic, check_apart, check_free

_ARRAYS, _SCANS = (".npy", ".tif", ".tiff"), (".nii", ".nii.gz")


@glossary.documented(glossary.MEASURING)
def map_file(
    image: PathName,
    measure: str = "distribution",
    *,
    output: Paths | None = None,
    window: Shape = 32,
    step: Shape = 1,
    keep_range: bool = True,
    page: int | None = None,
    channel: str | int | None = None,
    volume: bool = False,
    spacing: float | None = None,
    keep_values: tuple[float, float] | None = None,
    mask: Source | None = None,
    region: str | int | Iterable[str | int] | None = None,
    invert_mask: bool = False,
    resample_mask: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Array:
    """Map a file: what ``texgauge map`` does.

    A slide is mapped in tiles, which can be resumed and spread over workers, and only within the
    box around its mask. Any other image is mapped in this process.

    Parameters
    ----------
    image : path
        A file, or a folder of DICOM slices.
    output : path or list of paths
        For the numbers, ``.npy``, or in register with the image ``.tif`` (ImageJ's form, in single
        precision) or ``.nii.gz``; for a figure, ``.png``, ``.svg`` or ``.pdf``.
    page : int
        Which of a file's planes, from 0; of several volumes, the one that holds it.
    channel : str or int
        As for `read_image`, or ``"joint"`` for all channels in each template. By default every
        channel of a file, unless `page` picks one, and a photograph's gray.
    mask : path or array_like
        Only what is inside counts.

    Returns
    -------
    numpy.ndarray
        As from `entropy_map`. The maps of several channels, or of ``channel="each"``, are stacked
        along a first axis.

    Raises
    ------
    ValueError
        If a setting is wrong, the mask does not fit, or the file cannot be read.
    OSError
        If the file is missing, or an output exists.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("noise.npy", tg.mix2d(64, 0.5, rng=0))
    >>> tg.map_file("noise.npy", "permutation", step=8, output="map.tif").shape
    (5, 5)
    """
    (name, chosen), *others = configured_all(measure, options).items()
    if others:
        raise ValueError("a map shows one measure; make one map for each")
    if mask is None and (region is not None or invert_mask or resample_mask):
        raise ValueError("region, invert_mask and resample_mask need a mask; give one")
    files, channel = listed(output), as_channel(channel)
    for path in files:
        if not path.name.lower().endswith(endings := _ARRAYS + _SCANS + FIGURES):
            raise ValueError(f"cannot write a map to {path}; end the name in {', '.join(endings)}")
        if path.name.lower().endswith(_SCANS):
            require_nifti()
    check_apart(files, [image, mask if is_path(mask) else None])
    check_free(*files, overwrite=overwrite or resume)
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
    if as_flag(volume, "volume"):
        chosen = chosen.on_volumes()
    size, stride = window_sides(window, "window", chosen.m), window_sides(step, "step", chosen.m)
    drawn = any(path.suffix.lower() in FIGURES for path in files)
    loading = LoadOptions(
        channel=channel,
        volume=len(chosen.m) == 3,
        spacing=spacing,
        keep_values=keep_values,
        region=as_names(region),
        invert_mask=invert_mask,
        resample_mask=resample_mask,
        cubic=spans_slices(chosen.m),
    )
    keep_range = as_flag(keep_range, "keep_range")
    with ExitStack() as stack:
        file = stack.enter_context(opened(image))
        has_channels = any(series.length(CHANNEL) > 1 for series in file.series)
        if channel is None and page is None and has_channels:
            loading = replace(loading, channel=EACH)
        pages = [Page.read(file, number) for number in select_one_place(file, loading, page)]
        is_tiled, journal = is_read_in_pieces(pages[0], loading), None
        if files and (is_tiled or resume):
            settings = {"measure": chosen, "window": size, "step": stride, "keep_range": keep_range}
            settings |= {"loading": loading, "page": page}
            run = Run(files, settings, [image, mask if is_path(mask) else None], running)
            journal = stack.enter_context(run.opened())
        if is_tiled:
            runner = replace(stack.enter_context(running.runner()), journal=journal)
            how = chosen, size, stride, keep_range, drawn, runner
            panels = [panel for own in pages for panel in map_slide(own, mask, loading, *how)]
        else:
            panels = [panel for own in pages for panel in _channels(own, mask, loading)]
            if on_progress:
                stack.enter_context(progress.listening(lambda share: on_progress(share, 1)))
        for at, panel in enumerate(() if is_tiled else panels):
            with limited(threads), progress.step(at, len(panels)):
                maps = all_maps(
                    panel.image,
                    chosen,
                    size,
                    stride,
                    keep_range,
                    panel.inside,
                    channel_axis=0 if channel == JOINT else None,
                    complete=drawn,
                    on_outliers=partial(_log_outliers, image, panel.channel),
                )
            panel.maps.update(maps)
        values = panels[0].maps["value"]
        if channel == EACH or len(panels) > 1:
            values = np.array([panel.maps["value"] for panel in panels])
        with run.writing() if journal else nullcontext():
            for path in files:
                _write(
                    path, Path(image).name, panels, values, size, stride, name, overwrite or resume
                )
    return values


def _write(
    path: Path,
    title: str,
    panels: list[MappedChannel],
    values: Array,
    size: Sides,
    stride: Sides,
    measure: str,
    overwrite: bool,
) -> None:
    stack = values.reshape(len(panels), *panels[0].maps["value"].shape)
    if path.suffix.lower() in FIGURES:
        from texgauge.report.maps import save_map_figure

        with atomic(path, overwrite=overwrite) as draft:
            save_map_figure(draft, title, panels, size, stride, measure)
    elif path.name.lower().endswith(_SCANS):
        write_nifti(path, stack, map_affine(panels[0], size, stride), overwrite=overwrite)
    elif path.suffix.lower() == ".npy":
        write_npy(path, values, overwrite=overwrite)
    else:
        steps = (1, *stride)[-3:]
        sizes = [mm and mm * by for mm, by in zip(panels[0].sizes, steps, strict=True)]
        names, placed = [p.channel for p in panels], map_to_stored(panels[0], size, stride)
        write_imagej(path, stack, names, sizes, placed, overwrite=overwrite)


def _log_outliers(path: PathName, channel: str, outliers: Outliers) -> None:
    where = path if channel == "gray" else f"{path}, channel {channel}"
    logging.getLogger(__name__).warning(f"{where}: {outliers.remark}.")


def _channels(page: Page, mask: Source | None, loading: LoadOptions) -> Iterator[MappedChannel]:
    for image in load_channels(page, mask, loading, whole=True):
        is_resampled = image.resampled != image.shape
        pixels = image.pixels if is_resampled else image.stored
        inside = image.union_mask() if is_resampled or mask is not None else None
        if loading.channel == JOINT and not loading.volume:  # It is a stack of one slice.
            pixels, inside = pixels[:, 0], None if inside is None else inside[0]
        yield MappedChannel(
            image.channel,
            pixels,
            inside,
            image.resampled_sizes(page.sizes),
            page.stack(loading).affine,
            page.header.annotated,
            {},
            image.to_stored,
        )
