"""The figure of an entropy map."""

import math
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
_BLANK = 0.08  # a window with less of the deviation that the liveliest have


def map_extent(
    shape: tuple[int, ...], window: Sequence[int], step: Sequence[int]
) -> tuple[float, float, float, float]:
    """(left, right, bottom, top) in the image's pixels: each cell is centered on its window."""
    top, left = ((window[axis] - 1 - step[axis]) / 2 for axis in (0, 1))
    return left, left + shape[1] * step[1], top + shape[0] * step[0], top


def save_map_figure(
    path: Path, name: str, panels: Sequence[MappedChannel], window: Sides, step: Sides, measure: str
) -> None:
    """As PNG, SVG or PDF, whose text stays text."""
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure = map_figure(name, panels, window, step, measure)
        figure.savefig(path, dpi=150 if path.suffix.lower() == ".png" else 300)


def map_figure(
    name: str, panels: Sequence[MappedChannel], window: Sides, step: Sides, measure: str
) -> Figure:
    """For each panel its gray image, and beside it each of its maps, laid over that image.

    Of a volume, it shows the slice with the most values.
    """
    (rows, cols), count = panels[0].image.shape[-2:], 1 + len(panels[0].maps)
    _, height, width = panels[0].sizes
    tall = height / width if height and width else 1.0
    aspect = float(np.clip(tall * rows / cols, 0.05, 2.5))
    if aspect < 0.5:  # wide images stack
        figure = new_figure(11, len(panels) * count * (9.5 * aspect + 0.5) + 0.4)
        grid = (len(panels) * count, 1)
    else:
        side = 4 / max(aspect, 1)
        figure = new_figure(max(count * (side + 0.6), 6), len(panels) * (side * aspect + 0.4) + 0.4)
        grid = (len(panels), count)
    frame = (-0.5, cols - 0.5, rows - 0.5, -0.5)
    lines = figure.subplots(*grid, sharex=True, sharey=True, squeeze=False).reshape(-1, count)
    for axes, panel in zip(lines, panels, strict=True):
        place, image, inside, maps = _shown(panel, window, step)
        axes[0].set_title(
            literal(name + f", channel {panel.channel}" * (panel.channel != "gray") + place)
        )
        specimen = _specimen(image, inside, window[-2:], step[-2:], maps["value"].shape)
        for each in axes:
            if not panel.annotated:
                low, high = _span(np.ma.compressed(_thinned(image)), 0.1)
                each.imshow(
                    _thinned(image), cmap="gray", extent=frame, vmin=low, vmax=high, aspect=tall
                )
            each.set(xticks=[], yticks=[])
        for each, (title, values) in zip(axes[1:], maps.items(), strict=True):
            low, high = _span(
                values[specimen] if np.isfinite(values[specimen]).any() else values, 1
            )
            extent = map_extent(values.shape, window[-2:], step[-2:])
            shown = each.imshow(
                _thinned(values),
                extent=extent,
                vmin=low,
                vmax=high,
                alpha=_OPACITY,
                aspect=tall,
                interpolation="nearest",
            )
            each.set_title(f"{measure} entropy" if title == "value" else title)
            figure.colorbar(shown, ax=each, shrink=0.85, extend="both")
        axes[0].set(xlim=frame[:2], ylim=frame[2:])
        for each in axes:
            _scale_bar(each, cols, width)
    sizes = (" × ".join(map(str, sides)) for sides in (window, step))
    figure.supxlabel("Window {}, step {}, in pixels.".format(*sizes), fontsize="small")
    return figure


def _shown(
    panel: MappedChannel, window: Sides, step: Sides
) -> tuple[str, Array, Array | None, Mapping[str, Array]]:
    """Which slice it is, its gray values and region, and its maps; none off the region."""
    image = np.ma.masked_invalid(panel.image)
    image = image.mean(axis=0) if image.ndim > len(window) else image
    place, inside, maps = "", panel.inside, panel.maps
    if inside is not None:
        middles = np.ix_(
            *(at.round().astype(int) for at in centers(window, step, maps["value"].shape))
        )
        maps = {title: np.where(inside[middles], values, np.nan) for title, values in maps.items()}
    if len(window) == 3:
        counts = np.isfinite(maps["value"]).sum(axis=(1, 2))
        fullest = np.flatnonzero(counts == counts.max())
        at = fullest[len(fullest) // 2]
        number = round(centers(window, step, maps["value"].shape)[0][at])
        place, image, maps = f", slice {number}", image[number], {t: v[at] for t, v in maps.items()}
        inside = None if inside is None else inside[number]
    return place, image, inside, maps


def _specimen(
    image: Array, inside: Array | None, window: Sides, step: Sides, shape: Sides
) -> Array:
    """The windows that set the colors. Without a mask, blank ones do not: they hold only noise."""
    if inside is not None:
        return np.ones(shape, bool)
    thin = max(min(window) // 8, max(image.shape) // 4000, 1)
    values = np.ma.filled(image[::thin, ::thin].astype(float) - image.mean(), 0)
    size = [max(side // thin, 2) for side in window]
    variance = ndimage.uniform_filter(values**2, size) - ndimage.uniform_filter(values, size) ** 2
    own = variance[np.ix_(*((at // thin).astype(int) for at in centers(window, step, shape)))]
    # A window on the specimen's edge holds some of it, and still reads as the blank.
    filled = own >= _BLANK**2 * np.quantile(own, 0.98)
    inner = ndimage.minimum_filter(
        filled, [2 * (w // s) + 1 for w, s in zip(window, step, strict=True)], mode="nearest"
    )
    return np.asarray(inner if inner.any() else filled)


def _span(values: Array, percent: float) -> tuple[float | None, float | None]:
    """Without this share at each end."""
    known = values[np.isfinite(values)].astype(float)
    if not known.size:
        return None, None
    low, high = np.percentile(known, [percent, 100 - percent]).tolist()
    return (low, high) if low < high else (None, None)


def _thinned(values: Array) -> Array:
    thin = max(max(values.shape) // 2000, 1)
    return values[::thin, ::thin]


def _scale_bar(axes: Axes, cols: int, width: float | None) -> None:
    """Of a round length, near a fifth of the image; in pixels if their size is not known."""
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
