"""``texgauge map``."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from texgauge import glossary
from texgauge.api.outputs import FIGURES, listed
from texgauge.core import progress
from texgauge.core.errors import SettingError
from texgauge.core.parallel import limited
from texgauge.core.regions import as_volume_mask
from texgauge.core.types import Array, PathName, Shape
from texgauge.core.validation import as_flag
from texgauge.entropy.maps import MappedChannel, all_maps, map_affine, window_sides
from texgauge.entropy.registry import configured_all
from texgauge.entropy.templates import spans_slices
from texgauge.io.areas import check_cubic
from texgauge.io.channels import EACH, JOINT, as_channel
from texgauge.io.export import require_nifti, write_array, write_nifti
from texgauge.io.files import ImageFile
from texgauge.io.loader import Page, Paths, Source, is_path, read_views
from texgauge.io.masks.regions import close_masks, read_regions
from texgauge.io.output import atomic, check_apart, check_free
from texgauge.io.stacks import Stack, only_stack

_ARRAYS, _SCANS = (".npy", ".tif", ".tiff"), (".nii", ".nii.gz")


@glossary.documented(glossary.MEASURING)
def map_file(
    image: PathName,
    measure: str = "distribution",
    *,
    output: Paths | None = None,
    window: Shape = 32,
    step: Shape = 1,
    keep_range: bool = False,
    page: int | None = None,
    channel: str | int | None = None,
    volume: bool = False,
    mask: Source | None = None,
    invert_mask: bool = False,
    resample_mask: bool = False,
    threads: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Array:
    """Map a file: what ``texgauge map`` does.

    Parameters
    ----------
    image : path
        A file, or a folder of DICOM slices.
    output : path or list of paths
        For the numbers, ``.tif``, ``.npy``, or ``.nii.gz`` in register with the scan; for a figure,
        ``.png``, ``.svg`` or ``.pdf``.
    keep_range : bool
        Every window uses the range, mean and deviation of the whole image.
    page : int
        Which of a file's planes, from 0; of several volumes, the one that holds it.
    channel : str or int
        As for `read_image`, or ``"joint"`` for all channels in each template.
    mask : path or array_like
        Only what is inside counts.

    Returns
    -------
    numpy.ndarray
        As from `entropy_map`. With ``channel="each"``, the maps are stacked along a first axis.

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
    if mask is None and (invert_mask or resample_mask):
        raise ValueError("invert_mask and resample_mask need a mask; give one")
    files, channel = listed(output), as_channel(channel)
    for path in files:
        if not path.name.lower().endswith(endings := _ARRAYS + _SCANS + FIGURES):
            raise ValueError(f"cannot write a map to {path}; end the name in {', '.join(endings)}")
        if path.name.lower().endswith(_SCANS):
            require_nifti()
    check_apart(files, [image, mask if is_path(mask) else None])
    check_free(*files, overwrite=overwrite)
    if as_flag(volume, "volume"):
        chosen = chosen.on_volumes()
    size, stride = window_sides(window, "window", chosen.m), window_sides(step, "step", chosen.m)
    drawn = any(path.suffix.lower() in FIGURES for path in files)
    masking = {"invert": invert_mask, "resample": resample_mask}
    if len(chosen.m) == 3 or channel == JOINT:
        panels = list(_of_stacks(image, page, channel, chosen.m, mask, **masking))
    else:
        panels = list(_of_pages(image, page, channel, mask, **masking))
    for at, panel in enumerate(panels):
        with limited(threads), progress.step(at, len(panels)):
            joint = 0 if channel == JOINT else None
            panel.maps.update(
                all_maps(
                    panel.image,
                    chosen,
                    size,
                    stride,
                    keep_range,
                    panel.inside,
                    channel_axis=joint,
                    complete=drawn,
                )
            )
    stack = np.array([panel.maps["value"] for panel in panels])
    for path in files:
        if path.suffix.lower() in FIGURES:
            from texgauge.report.maps import save_map_figure

            with atomic(path, overwrite=overwrite) as draft:
                save_map_figure(draft, Path(image).name, panels, size, stride, name)
        elif path.name.lower().endswith(_SCANS):
            write_nifti(path, stack, map_affine(panels[0], size, stride), overwrite=overwrite)
        else:
            write_array(path, stack if channel == EACH else stack[0], overwrite=overwrite)
    return stack if channel == EACH else np.asarray(stack[0])


def _of_pages(
    path: PathName, page: int | None, channel: str | None, mask: Source | None, **masking: bool
) -> Iterator[MappedChannel]:
    for decoded, view in read_views(path, page, channel):
        assert decoded.file is not None
        affine = Stack(decoded.file, [[decoded.number]], channel).affine
        inside = decoded.inside(mask, **masking)
        yield MappedChannel(
            view.channel, view.image, inside, decoded.sizes, affine, decoded.picture.annotated, {}
        )


def _of_stacks(
    path: PathName,
    page: int | None,
    channel: str | None,
    m: tuple[int, ...],
    mask: Source | None,
    **masking: bool,
) -> Iterator[MappedChannel]:
    volume = len(m) == 3
    with ImageFile(path) as file:
        try:
            for stack in only_stack(file, channel, volume, page):
                stack.check()
                sizes = _first_page(stack).sizes
                if spans_slices(m):
                    check_cubic(sizes, "resample it to")
                inside = _inside(stack, mask, volume, **masking)
                for view in stack.views():
                    image = view.image if volume else view.image[:, 0]
                    yield MappedChannel(
                        view.channel, image, inside, sizes, stack.affine, stack.first.annotated, {}
                    )
        except SettingError as error:
            raise SettingError(f"{path}: {error}") from None
        finally:
            close_masks()


def _first_page(stack: Stack) -> Page:
    return Page(stack.first, stack.file, stack.pages[0][0])


def _inside(stack: Stack, mask: Source | None, volume: bool, **masking: bool) -> Array | None:
    if not volume or mask is None:
        return _first_page(stack).inside(mask, **masking)
    if not is_path(mask):
        return as_volume_mask(mask, stack.shape) ^ masking["invert"]
    regions = read_regions(mask, stack.shape[1:], stack.file, stack.pages[0], **masking)
    inside = np.zeros(stack.shape, bool)
    inside[regions.box] = regions.inside
    return inside
