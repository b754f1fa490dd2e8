"""The one kind of plot that the entropy paper's experiments need."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from texgauge.core.types import Array
from texgauge.report.page import PALETTE, figure_uri, new_figure


class Panel(NamedTuple):
    title: str
    x: Sequence[Any]
    #: For each curve, values by x and draw.
    series: Mapping[str, Array]


def curves(panels: Sequence[Panel], x_label: str, y_label: str) -> str:
    """Means with their deviations, in up to four panels a row."""
    cols = min(len(panels), 4)
    rows = -(-len(panels) // cols)
    figure = new_figure(min(4.2 * cols + 1.4, 9.6), 0.9 + 2.2 * rows)
    grid = figure.subplots(rows, cols, squeeze=False, sharey=True)
    for axes, panel in zip(grid.flat, panels, strict=False):
        for color, (label, values) in zip(PALETTE, panel.series.items(), strict=False):
            mean, deviation = values.mean(axis=1), values.std(axis=1)
            axes.errorbar(panel.x, mean, deviation, color=color, marker="o", ms=4, label=label)
        axes.set_title(panel.title, fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(y_label, fontsize="medium")
    return figure_uri(figure)
