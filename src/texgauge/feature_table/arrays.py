"""`features`: the feature table of an array."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import parallel
from texgauge.core.errors import BadMaskError
from texgauge.core.gray import to_gray
from texgauge.core.regions import as_mask, as_volume_mask, round_labels
from texgauge.core.types import Array, PathName, Shape
from texgauge.core.validation import MAX_M, as_array, as_int, as_numbers, as_real, check_pixels
from texgauge.entropy.templates import as_sides
from texgauge.feature_table.catalog import DEFAULT_SETS
from texgauge.feature_table.regions import Cutout, FeatureSets
from texgauge.io.image import LoadedImage
from texgauge.io.masks.regions import Regions


@glossary.documented(glossary.MEASURING, glossary.TABULATING)
def features(
    image: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    sets: str | Iterable[str] = DEFAULT_SETS,
    levels: int | None = None,
    bin_width: float | None = None,
    m: Shape = 2,
    shuffled: bool = False,
    weights: PathName | None = None,
    channel_axis: int | None = None,
    pixel_size: float | Sequence[float] | None = None,
    threads: int | None = None,
) -> dict[str, Array]:
    """The shape, intensity and texture of each region of an image or a volume.

    Parameters
    ----------
    image : array_like
        Values ``(rows, cols)`` on any scale, or a volume ``(slices, rows, cols)``. Color
        ``(rows, cols, 3)`` becomes gray. NaN and masked pixels are in no region.
    labels : array_like
        Of the image's shape. Each value but 0 is a region.
    mask : array_like
        Of the image's shape. Only where it is not zero counts; without `labels` that is one region.
    channel_axis : int
        The axis of the channels, if the image has one. Each gets its own columns, which end in its
        number.
    pixel_size : float or list of float
        The side of a pixel in millimeters, or one for each axis, for the area or volume in those.

    Returns
    -------
    dict of numpy.ndarray
        An array for each column, as from scikit-image's ``regionprops_table``. ``region`` is the
        label. A feature that a region is too small for is NaN, and ``message`` says why.

    Raises
    ------
    ValueError
        If a setting is wrong, or the labels or the mask do not fit the image.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> labels = np.repeat([1, 2], 200).reshape(20, 20)
    >>> columns = tg.features(tg.fbm(20, 0.5, rng=0), labels=labels, sets=("shape", "glcm"))
    >>> columns["region"].tolist(), columns["shape_area"].tolist()
    ([1, 2], [200.0, 200.0])
    """
    values, sides = as_array(image), len(as_sides(m, "m", MAX_M))
    if channel_axis is not None:
        axis = as_int(channel_axis, "channel_axis", -values.ndim, values.ndim - 1)
        channels = list(np.moveaxis(values, axis, 0))
    else:
        declares_volume = sides == 3 or 3 in (np.ndim(labels), np.ndim(mask))  # type: ignore[arg-type]
        channels = [to_gray(values) if values.shape[2:] == (3,) and not declares_volume else values]
    shape = channels[0].shape if channels else ()
    if len(shape) not in (2, 3) or len(shape) < sides:
        raise ValueError(
            f"the image has shape {values.shape}; pass (rows, cols), or for a volume or an m of "
            "three sides (slices, rows, cols), and name any axis of channels with channel_axis"
        )
    check_pixels(*shape)
    as_numbers(values)
    chosen = FeatureSets.of(sets, levels, bin_width, m, len(shape) == 3, shuffled, weights)
    regions = _regions(labels, mask, shape)
    images = [
        LoadedImage(channel, regions, shape, shape, channel=str(number))
        for number, channel in enumerate(channels)
    ]
    names = chosen.names([f"_{own.channel}" * (len(images) > 1) for own in images])
    sizes = _sizes(pixel_size, len(shape))

    count, each = regions.split() if labels is None or np.any(regions.inside) else (0, ())
    table, numbers = np.full((count, len(names)), np.nan), np.ones(count, np.int64)
    messages = ["the region is empty"] * count
    with parallel.limited(threads):
        for row, region in enumerate(each):
            numbers[row] = int(region.name or 1)
            if any(cutouts := [Cutout.of(own, region) for own in images]):
                table[row], messages[row] = chosen.measure(images, cutouts, sizes)
    columns = dict(zip(names, np.ascontiguousarray(table.T), strict=True))
    return {"region": numbers, **columns, "message": np.array(messages, object)}


def _regions(labels: ArrayLike | None, mask: ArrayLike | None, shape: tuple[int, ...]) -> Regions:
    box, inside = (slice(None),) * len(shape), None
    if mask is not None:
        inside = as_mask(mask, shape) if len(shape) == 2 else as_volume_mask(mask, shape)
    if labels is None:
        return Regions(inside, box=box)
    numbers = round_labels(as_numbers(np.ma.filled(as_array(labels), 0), "labels"))
    if numbers.shape != shape:
        raise ValueError(
            f"the labels have shape {numbers.shape} and the image {shape}; make them equal"
        )
    if numbers.dtype.kind in "fb":
        if (numbers % 1).any():
            raise BadMaskError("the labels are not whole numbers; for one region, pass mask=")
        numbers = numbers.astype(np.int64)
    inside = numbers != 0 if inside is None else inside & (numbers != 0)
    return Regions(inside, numbers, box=box)


def _sizes(pixel_size: float | Sequence[float] | None, axes: int) -> list[float | None]:
    if pixel_size is None:
        return [None] * axes
    if np.shape(pixel_size) not in ((), (axes,)):
        raise ValueError(f"pixel_size={pixel_size!r} does not fit; give one number, or {axes}")
    sides = np.broadcast_to(pixel_size, axes).tolist()
    return [as_real(side, "pixel_size", 0, strict=True) for side in sides]
