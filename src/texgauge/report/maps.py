"""The figure of an entropy map."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.entropy.maps import MappedChannel, centers
from texgauge.entropy.templates import Sides
from texgauge.report.page import literal, new_figure

_OPACITY = 0.7
#: A title has room for this many letters in an inch, and its lines are this many inches high.
_LETTERS_PER_INCH, _LINE_HEIGHT = 8, 0.2
#: A window is blank if its deviation is below this share of the windows' 98th percentile.
_BLANK = 0.08


def map_extent(
    shape: tuple[int, ...], window: Sequence[int], step: Sequence[int]
) -> tuple[float, float, float, float]:
    """Return (left, right, bottom, top) in image pixels, so that cells center on their windows."""
    top, left = ((window[axis] - 1 - step[axis]) / 2 for axis in (0, 1))
    return left, left + shape[1] * step[1], top + shape[0] * step[0], top


def save_map_figure(
    path: Path, name: str, panels: Sequence[MappedChannel], window: Sides, step: Sides, measure: str
) -> None:
    """Save the figure as PNG, SVG or PDF. In the last two, text stays text."""
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure = map_figure(name, panels, window, step, measure)
        # The layout of axes with a fixed aspect can leave a title past the edge.
        dpi = 150 if path.suffix.lower() == ".png" else 300
        figure.savefig(path, dpi=dpi, bbox_inches="tight")


def map_figure(
    name: str, panels: Sequence[MappedChannel], window: Sides, step: Sides, measure: str
) -> Figure:
    """Draw each panel's gray image, and beside it each of its maps, laid over that image.

    Of a volume, it shows the slice with the most values.
    """
    (rows, cols), count = panels[0].frame or panels[0].image.shape[-2:], 1 + len(panels[0].maps)
    _, height, width = panels[0].sizes
    pixel_aspect = height / width if height and width else 1.0
    aspect = float(np.clip(pixel_aspect * rows / cols, 0.05, 2.5))
    side = 9.5 if aspect < 0.5 else 4 / max(aspect, 1)
    planes = [_plane_to_show(panel, window, step) for panel in panels]
    headings = [
        textwrap.wrap(
            name + f", channel {panel.channel}" * (panel.channel != "gray") + slice_label,
            int(side * _LETTERS_PER_INCH),
        )
        for panel, (slice_label, *_) in zip(panels, planes, strict=True)
    ]
    margins = 0.4 + _LINE_HEIGHT * sum(len(heading[1:]) for heading in headings)
    if aspect < 0.5:  # Wide images are stacked.
        figure = new_figure(11, len(panels) * count * (side * aspect + 0.5) + margins)
        grid = (len(panels) * count, 1)
    else:
        figure_height = len(panels) * (side * aspect + 0.4) + margins
        figure = new_figure(max(count * (max(side, 2) + 0.6), 6), figure_height)
        grid = (len(panels), count)
    subplots = figure.subplots(*grid, sharex=True, sharey=True, squeeze=False).reshape(-1, count)
    frame = (-0.5, cols - 0.5, rows - 0.5, -0.5)
    for line, panel, plane, heading in zip(subplots, panels, planes, headings, strict=True):
        _, image, inside, maps = plane
        line[0].set_title(literal("\n".join(heading)))
        if not panel.annotated:
            gray = _subsampled(image)
            low, high = _color_limits(np.ma.compressed(gray), 0.1)
            for axes in line:
                axes.imshow(
                    gray, cmap="gray", extent=frame, vmin=low, vmax=high, aspect=pixel_aspect
                )
        specimen = np.ones(maps["value"].shape, bool)
        if not panel.frame:
            specimen = _specimen_windows(image, inside, window[-2:], step[-2:], specimen.shape)
        for axes, (title, values) in zip(line[1:], maps.items(), strict=True):
            has_specimen = np.isfinite(values[specimen]).any()
            low, high = _color_limits(values[specimen] if has_specimen else values, 1)
            overlay = axes.imshow(
                _subsampled(values),
                extent=map_extent(values.shape, window[-2:], step[-2:]),
                vmin=low,
                vmax=high,
                alpha=_OPACITY,
                aspect=pixel_aspect,
                interpolation="nearest",
            )
            axes.set_title(f"{measure} entropy" if title == "value" else title)
            figure.colorbar(overlay, ax=axes, shrink=0.85, extend="both")
        for axes in line:
            axes.set(xticks=[], yticks=[], xlim=frame[:2], ylim=frame[2:])
            add_scale_bar(axes, cols, width)
    sizes = (" × ".join(map(str, sides)) for sides in (window, step))
    figure.supxlabel("Window {}, step {}, in pixels.".format(*sizes), fontsize="small")
    return figure


def _plane_to_show(
    panel: MappedChannel, window: Sides, step: Sides
) -> tuple[str, Array, Array | None, Mapping[str, Array]]:
    """Return the slice's label, gray values, region and maps. Maps are NaN off the region."""
    image = np.ma.masked_invalid(panel.image)
    image = image.mean(axis=0) if image.ndim > len(window) else image
    slice_label, inside, maps = "", panel.inside, panel.maps
    if inside is not None:
        middles = np.ix_(
            *(at.round().astype(int) for at in centers(window, step, maps["value"].shape))
        )
        maps = {title: np.where(inside[middles], values, np.nan) for title, values in maps.items()}
    if len(window) == 3:
        counts = np.isfinite(maps["value"]).sum(axis=(1, 2))
        fullest = np.flatnonzero(counts == counts.max())
        index = fullest[len(fullest) // 2]
        number = round(centers(window, step, maps["value"].shape)[0][index])
        slice_label, image = f", slice {number}", image[number]
        maps = {title: values[index] for title, values in maps.items()}
        inside = None if inside is None else inside[number]
    return slice_label, image, inside, maps


def _specimen_windows(
    image: Array, inside: Array | None, window: Sides, step: Sides, shape: Sides
) -> Array:
    """Mark the windows that set the colors. Without a mask, blank ones (only noise) do not."""
    if inside is not None:
        return np.ones(shape, bool)
    stride = max(min(window) // 8, max(image.shape) // 4000, 1)
    values = np.ma.filled(image[::stride, ::stride].astype(float) - image.mean(), 0)
    size = [max(side // stride, 2) for side in window]
    variance = ndimage.uniform_filter(values**2, size) - ndimage.uniform_filter(values, size) ** 2
    by_window = variance[
        np.ix_(*((at // stride).astype(int) for at in centers(window, step, shape)))
    ]
    # A window on the specimen's edge holds some of it, and still reads as the blank.
    filled = by_window >= _BLANK**2 * np.quantile(by_window, 0.98)
    inner = ndimage.minimum_filter(
        filled, [2 * (w // s) + 1 for w, s in zip(window, step, strict=True)], mode="nearest"
    )
    return np.asarray(inner if inner.any() else filled)


def _color_limits(values: Array, percent: float) -> tuple[float | None, float | None]:
    """Return the range of the values without `percent` of them at each end."""
    known = values[np.isfinite(values)].astype(float)
    if not known.size:
        return None, None
    low, high = np.percentile(known, [percent, 100 - percent]).tolist()
    return (low, high) if low < high else (None, None)


def _subsampled(values: Array) -> Array:
    stride = max(max(values.shape) // 2000, 1)
    return values[::stride, ::stride]


def add_scale_bar(axes: Axes, cols: int, width: float | None) -> None:
    """Draw a round length near a fifth of the image, in pixels if their `width` is unknown."""
    wanted = cols * (width or 1) / 4
    power = 10.0 ** math.floor(math.log10(wanted))
    length = power * max(factor for factor in (1, 2, 5) if factor * power <= wanted * 1.001)
    unit, factor = ("mm", 1) if length >= 1 else ("µm", 1e3) if length >= 1e-3 else ("nm", 1e6)
    label = f"{length * factor:g} {unit}" if width else f"{length:g} pixels"
    bar = AnchoredSizeBar(
        axes.transData,
        length / (width or 1),
        label,
        "lower right",
        pad=0.3,
        borderpad=0.4,
        sep=3,
        size_vertical=cols / 200,
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    axes.add_artist(bar)
