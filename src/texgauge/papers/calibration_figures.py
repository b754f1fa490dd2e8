"""The figures that set our calibration beside the published one."""

import numpy as np

from texgauge.calibration.scales import SCALES
from texgauge.core.types import Array, Row
from texgauge.report.page import PALETTE, figure_uri, new_figure


def mean_scatter(colors: Array) -> str:
    """Each image's mean color, from ``(means, images, 3)``, around the published ones."""
    figure = new_figure(9.6, 3.6)
    targets = np.array(SCALES["paper"].means)
    for axes, (x, y) in zip(figure.subplots(1, 2), ((1, 2), (1, 0)), strict=True):
        for number, cloud in enumerate(colors):
            label = f"mean {number + 1}"
            axes.scatter(cloud[:, x], cloud[:, y], 8, PALETTE[number], alpha=0.6, label=label)
        axes.scatter(targets[:, x], targets[:, y], 90, "black", marker="+", label="published")
        axes.set(xlabel="Lab"[x], ylabel="Lab"[y])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure_uri(figure)


def agreement(scores: list[Row]) -> str:
    """Our MP@5 and the published one, in a panel per experiment."""
    experiments = dict.fromkeys(row["experiment"] for row in scores)
    figure = new_figure(9.6, 3.8)
    panels = figure.subplots(1, len(experiments), sharey=True)
    for axes, experiment in zip(panels, experiments, strict=True):
        rows = [row for row in scores if row["experiment"] == experiment]
        column = {key: [row[key] for row in rows] for key in rows[0]}
        names = column["descriptor"]
        axes.hlines(names, column["low"], column["high"], PALETTE[0])
        axes.plot(column["ours"], names, "o", color=PALETTE[0], label="ours, with 95 % interval")
        axes.plot(column["published"], names, "D", color=PALETTE[1], mfc="none", label="published")
        axes.set(title=experiment, xlim=(20, 104), xlabel="MP@5, %")
        axes.grid(axis="y", color="#e3e8ec")
    axes.invert_yaxis()
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    return figure_uri(figure)
