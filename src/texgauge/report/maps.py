"""The figure of an entropy map."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from texgauge.core.types import Array
from texgauge.report.page import literal, new_figure


def map_extent(
    shape: tuple[int, ...], window: tuple[int, int], step: tuple[int, int]
) -> tuple[float, float, float, float]:
    """(left, right, bottom, top) in the image's pixels: each cell is centered on its window."""
    top, left = ((window[axis] - 1 - step[axis]) / 2 for axis in (0, 1))
    return left, left + shape[1] * step[1], top + shape[0] * step[0], top


def map_figure(
    image: Array,
    maps: Mapping[str, Array],
    window: tuple[int, int],
    step: tuple[int, int],
    measure: str,
    title: str,
) -> Figure:
    """The gray image, and beside it each map in its true position, with a color bar."""
    rows, cols = image.shape
    aspect, count = float(np.clip(rows / cols, 0.05, 2.5)), 1 + len(maps)
    if aspect < 0.5:  # wide images stack
        figure = new_figure(11, count * (9.5 * aspect + 0.7) + 0.4)
        axes = figure.subplots(count, 1, sharex=True, sharey=True)
    else:
        side = 4 / max(aspect, 1)
        figure = new_figure(count * (side + 0.9), side * aspect + 1.1)
        axes = figure.subplots(1, count, sharex=True, sharey=True)
    thin = max(max(rows, cols) // 2000, 1)
    frame = (-0.5, cols - 0.5, rows - 0.5, -0.5)
    axes[0].imshow(image[::thin, ::thin], cmap="gray", extent=frame)
    axes[0].set_title(literal(title))
    for panel, (name, values) in zip(axes[1:], maps.items(), strict=True):
        thin = max(max(values.shape) // 2000, 1)
        shown = panel.imshow(values[::thin, ::thin], extent=map_extent(values.shape, window, step))
        panel.set(title=f"{measure} entropy" if name == "value" else name, facecolor="#e6e6e6")
        figure.colorbar(shown, ax=panel, shrink=0.85)
    axes[0].set(xlim=frame[:2], ylim=frame[2:])
    figure.supxlabel(
        f"Window {window[0]} × {window[1]}, step {step[0]} × {step[1]}; axes in pixels. "
        "Light gray has no value.",
        fontsize="small",
    )
    return figure
