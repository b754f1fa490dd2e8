"""The figure of an entropy map."""

from collections.abc import Mapping, Sequence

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
    panels: Sequence[tuple[str, Array, Mapping[str, Array]]],
    window: tuple[int, int],
    step: tuple[int, int],
    measure: str,
) -> Figure:
    """For each title, its gray image, and beside it each of its maps in its true position."""
    (rows, cols), count = panels[0][1].shape, 1 + len(panels[0][2])
    aspect = float(np.clip(rows / cols, 0.05, 2.5))
    if aspect < 0.5:  # wide images stack
        figure = new_figure(11, len(panels) * count * (9.5 * aspect + 0.7) + 0.4)
        grid = (len(panels) * count, 1)
    else:
        side = 4 / max(aspect, 1)
        figure = new_figure(count * (side + 0.9), len(panels) * (side * aspect + 0.7) + 0.4)
        grid = (len(panels), count)
    frame = (-0.5, cols - 0.5, rows - 0.5, -0.5)
    lines = figure.subplots(*grid, sharex=True, sharey=True, squeeze=False).reshape(-1, count)
    for axes, (title, image, maps) in zip(lines, panels, strict=True):
        thin = max(max(rows, cols) // 2000, 1)
        axes[0].imshow(image[::thin, ::thin], cmap="gray", extent=frame)
        axes[0].set_title(literal(title))
        for panel, (name, values) in zip(axes[1:], maps.items(), strict=True):
            thin, extent = max(max(values.shape) // 2000, 1), map_extent(values.shape, window, step)
            shown = panel.imshow(values[::thin, ::thin], extent=extent)
            panel.set(title=f"{measure} entropy" if name == "value" else name, facecolor="#e6e6e6")
            figure.colorbar(shown, ax=panel, shrink=0.85)
        axes[0].set(xlim=frame[:2], ylim=frame[2:])
    figure.supxlabel(
        f"Window {window[0]} × {window[1]}, step {step[0]} × {step[1]}; axes in pixels. "
        "Light gray has no value.",
        fontsize="small",
    )
    return figure
