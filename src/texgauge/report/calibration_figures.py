"""The figures of a calibration, each as a ``data:`` address."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from texgauge.calibration.resolution import DETECTED, Resolution
from texgauge.calibration.results import Calibration
from texgauge.report.page import PALETTE, figure_uri, literal, new_figure

Run = Mapping[str, Calibration]

CHANGES = {"color": "color, ΔE", "contrast": "contrast, relative rise", "hurst": "roughness, ΔH"}
_CHANCE: dict[str, Any] = {"color": "#1c2329", "linestyle": ":", "linewidth": 1.3}


def measure_name(calibration: Calibration) -> str:
    """``MP@5``, or the like for other class sizes."""
    sizes = set(np.bincount(calibration.collection.labels).tolist())
    return f"MP@{sizes.pop()}" if len(sizes) == 1 else "precision at class size"


def scores(run: Run) -> str:
    """A panel per experiment: each descriptor's precision and its interval, against chance."""
    first = next(iter(run.values()))
    figure = new_figure(4 + 1.4 * len(first.experiments), 1.2 + 0.3 * len(run))
    panels = figure.subplots(1, len(first.experiments), sharey=True, squeeze=False)[0]
    for axes, experiment in zip(panels, first.experiments, strict=True):
        for row, calibration in enumerate(run.values()):
            score = calibration.score(experiment)
            axes.barh(row, 100 * score.precision, 0.65, color=style(row)["color"], alpha=0.8)
            axes.plot(np.multiply(100, score.interval), [row, row], color="black", linewidth=1.5)
        axes.axvline(100 * score.chance, **_CHANCE)
        axes.set(title=experiment, xlim=(0, 100), xlabel=f"{measure_name(first)}, %")
    panels[0].set_yticks(range(len(run)), [_label(name) for name in run])
    panels[0].invert_yaxis()
    return figure_uri(figure)


def by_hurst(run: Run) -> str:
    """A panel per experiment: precision against the query's Hurst value."""
    first = next(iter(run.values()))
    figure = new_figure(9.6, 3.4)
    panels = figure.subplots(1, len(first.experiments), sharey=True, squeeze=False)[0]
    for axes, experiment in zip(panels, first.experiments, strict=True):
        for index, calibration in enumerate(run.values()):
            _curve(axes, calibration.by_hurst(experiment), index)
        axes.axhline(100 * first.score(experiment).chance, **_CHANCE)
        axes.set(title=experiment, xlabel="H", ylim=(0, 103))
    panels[0].set_ylabel(f"{measure_name(first)}, %")
    _legend(figure, dict(enumerate(run)), "chance")
    return figure_uri(figure)


def by_offset(run: Run) -> str:
    """A column per experiment: C2O and RC2O at each distance (above) and angle (below)."""
    first = next(iter(run.values()))
    shown = {index: c for index, c in enumerate(run.values()) if c.offsets}
    figure = new_figure(4 + 1.4 * len(first.experiments), 5)
    panels = figure.subplots(2, len(first.experiments), sharey=True, squeeze=False)
    for (above, below), experiment in zip(panels.T, first.experiments, strict=True):
        for index, calibration in shown.items():
            distances, angles = (
                calibration.by_distance(experiment),
                calibration.by_angle(experiment),
            )
            _curve(above, distances, index)
            _curve(below, angles, index)
        above.set(title=experiment, xlabel="distance, pixels", xticks=list(distances))
        below.set(xlabel="angle, degrees", xticks=list(angles), ylim=(0, 103))
        for axes in (above, below):
            axes.axhline(100 * first.score(experiment).chance, **_CHANCE)
    for axes in panels[:, 0]:
        axes.set_ylabel(f"{measure_name(first)}, %")
    _legend(figure, {index: c.descriptor for index, c in shown.items()}, "chance")
    return figure_uri(figure)


def confusions(run: Run) -> str:
    """A matrix per descriptor: the classes found (across) for each class of query (down)."""
    columns = min(len(run), 3)
    rows = math.ceil(len(run) / columns)
    figure = new_figure(1 + 2.9 * columns, 3.1 * rows)
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    for axes, calibration in zip(panels, run.values(), strict=False):
        image = axes.imshow(
            100 * calibration.confusion(), cmap="Blues", norm=PowerNorm(0.5, 0, 100)
        )
        axes.set_title(_label(calibration.descriptor), fontsize=10)
        places, names = _class_ticks(calibration)
        axes.set_xticks(places, names, rotation=90, fontsize=7)
        axes.set_yticks(places, names, fontsize=7)
    for axes in panels[len(run) :]:
        axes.set_axis_off()
    figure.colorbar(image, ax=panels, label="share of first results, %", shrink=0.8 / rows)
    return figure_uri(figure)


def detection(resolutions: Sequence[Resolution]) -> str:
    """The share of triplets that detect each change, in a row of panels per spread."""
    spreads = list(dict.fromkeys(found.spread for found in resolutions))
    names = list(dict.fromkeys(found.descriptor for found in resolutions))
    figure = new_figure(9.6, 0.9 + 2.4 * len(spreads))
    panels = figure.subplots(len(spreads), 3, sharey=True, sharex="col", squeeze=False)
    for found in resolutions:
        row = panels[spreads.index(found.spread)]
        row[0].set_ylabel(f"spread: {found.spread}\ndetected, %")
        for axes, threshold in zip(row, found.thresholds.values(), strict=True):
            shares = dict(zip(threshold.changes, threshold.shares, strict=True))
            _curve(axes, shares, names.index(found.descriptor))
    for axes in panels.ravel():
        axes.axhline(100 * DETECTED, **_CHANCE)
        axes.set_xscale("log")
    for axes, label in zip(panels[-1], CHANGES.values(), strict=True):
        axes.set_xlabel(label)
    _legend(figure, dict(enumerate(names)), f"{DETECTED:.0%}")
    return figure_uri(figure)


def style(index: int) -> dict[str, Any]:
    """The color and marker of the descriptor at this place in a run."""
    lap, color = divmod(index, len(PALETTE))
    line = {"color": PALETTE[color], "linestyle": "--" if lap % 2 else "-"}
    return {**line, "marker": "os^Dv"[index % 5], "markersize": 4}


def _curve(axes: Axes, values: Mapping[float, float], index: int) -> None:
    places = sorted(values)
    axes.plot(places, [100 * values[place] for place in places], linewidth=1.3, **style(index))


def _legend(figure: Figure, names: Mapping[int, str], dotted: str) -> None:
    lines = [*(Line2D([], [], **style(index)) for index in names), Line2D([], [], **_CHANCE)]
    labels = [*map(_label, names.values()), dotted]
    columns = min(len(labels), int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, labels)))))
    figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)


def _label(text: str) -> str:
    return literal(text if len(text) <= 28 else f"{text[:13]}…{text[-14:]}")


def _class_ticks(calibration: Calibration) -> tuple[list[int], list[str]]:
    """On a scale, a tick where each run of Hurst values starts; on a folder, evenly spaced."""
    hurst, names = calibration.collection.hurst, calibration.classes
    places = list(range(len(names)))
    if hurst is not None and len(names) > 16:
        places = np.flatnonzero(hurst == hurst[0]).tolist()
        names = [name.partition("-H")[0] for name in names]
    places = places[:: math.ceil(len(places) / 16)]
    return places, [_label(names[place]) for place in places]
