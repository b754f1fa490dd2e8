"""The page of a calibration: its figures, and its tables as people read them.

Each function that draws a figure returns it as a ``data:`` address.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from texgauge.calibration.resolution import DETECTED, Resolution, Threshold
from texgauge.calibration.results import Calibration
from texgauge.calibration.scales import SCALES
from texgauge.calibration.survey import Survey, differences
from texgauge.core.color import ColorImage
from texgauge.core.types import Row
from texgauge.report.page import PALETTE, figure_uri, image_uri, literal, new_figure, render

Run = Mapping[str, Calibration]

_CHANGE_LABELS = {
    "color": "color, ΔE",
    "contrast": "contrast, relative rise",
    "hurst": "roughness, ΔH",
}
_DOTTED: dict[str, Any] = {"color": "#1c2329", "linestyle": ":", "linewidth": 1.3}
_ABOUT_SCALES = {
    "paper": "Imitates the published database: 8-bit images from a biased generator, whose mean "
    "colors scatter about their targets.",
    "clean": "The same grid without the bias: exact fractals with exact mean colors.",
    "fine": "Near the limit: small images, and small steps in color, contrast and roughness.",
}
_THUMBNAILS = 12


def measure_name(calibration: Calibration) -> str:
    """Return ``MP@5``, or the like for other class sizes."""
    sizes = set(np.bincount(calibration.collection.labels).tolist())
    return f"MP@{sizes.pop()}" if len(sizes) == 1 else "precision at class size"


def plot_scores(run: Run) -> str:
    """Draw a panel per experiment: each descriptor's precision and its interval, against chance."""
    first = _first(run)
    figure = new_figure(4 + 1.4 * len(first.experiments), 1.2 + 0.3 * len(run))
    panels = figure.subplots(1, len(first.experiments), sharey=True, squeeze=False)[0]
    for axes, experiment in zip(panels, first.experiments, strict=True):
        for row, calibration in enumerate(run.values()):
            score = calibration.score(experiment)
            axes.barh(row, 100 * score.precision, 0.65, color=_style(row)["color"], alpha=0.8)
            axes.plot(np.multiply(100, score.interval), [row, row], color="black", linewidth=1.5)
        axes.axvline(100 * score.chance, **_DOTTED)
        axes.set(title=experiment, xlim=(0, 100), xlabel=f"{measure_name(first)}, %")
    panels[0].set_yticks(range(len(run)), [_short_label(name) for name in run])
    panels[0].invert_yaxis()
    return figure_uri(figure)


def plot_by_hurst(run: Run) -> str:
    """Draw a panel per experiment: precision against the query's Hurst value."""
    first = _first(run)
    figure = new_figure(9.6, 3.4)
    panels = figure.subplots(1, len(first.experiments), sharey=True, squeeze=False)[0]
    for axes, experiment in zip(panels, first.experiments, strict=True):
        for index, calibration in enumerate(run.values()):
            _curve(axes, calibration.by_hurst(experiment), index)
        axes.axhline(100 * first.score(experiment).chance, **_DOTTED)
        axes.set(title=experiment, xlabel="H", ylim=(0, 103))
    panels[0].set_ylabel(f"{measure_name(first)}, %")
    _legend(figure, dict(enumerate(run)), "chance")
    return figure_uri(figure)


def plot_by_offset(run: Run) -> str:
    """Draw a column per experiment: C2O and RC2O at each distance (above) and angle (below)."""
    first = _first(run)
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
            axes.axhline(100 * first.score(experiment).chance, **_DOTTED)
    for axes in panels[:, 0]:
        axes.set_ylabel(f"{measure_name(first)}, %")
    _legend(figure, {index: c.descriptor for index, c in shown.items()}, "chance")
    return figure_uri(figure)


def plot_confusions(run: Run) -> str:
    """Draw a matrix per descriptor: the classes found (across) for each class of query (down)."""
    columns = min(len(run), 3)
    rows = math.ceil(len(run) / columns)
    figure = new_figure(1 + 2.9 * columns, 3.1 * rows)
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    for axes, calibration in zip(panels, run.values(), strict=False):
        image = axes.imshow(
            100 * calibration.confusion(), cmap="Blues", norm=PowerNorm(0.5, 0, 100)
        )
        axes.set_title(_short_label(calibration.descriptor), fontsize=10)
        places, names = _class_ticks(calibration)
        axes.set_xticks(places, names, rotation=90, fontsize=7)
        axes.set_yticks(places, names, fontsize=7)
    for axes in panels[len(run) :]:
        axes.set_axis_off()
    figure.colorbar(image, ax=panels, label="share of first results, %", shrink=0.8 / rows)
    return figure_uri(figure)


def plot_detection(resolutions: Sequence[Resolution]) -> str:
    """Draw the share of triplets that detect each change, in a row of panels per spread."""
    spreads = list(dict.fromkeys(resolution.spread for resolution in resolutions))
    names = list(dict.fromkeys(resolution.descriptor for resolution in resolutions))
    figure = new_figure(9.6, 0.9 + 2.4 * len(spreads))
    panels = figure.subplots(len(spreads), 3, sharey=True, sharex="col", squeeze=False)
    for resolution in resolutions:
        row = panels[spreads.index(resolution.spread)]
        row[0].set_ylabel(f"spread: {resolution.spread}\ndetected, %")
        for axes, threshold in zip(row, resolution.thresholds.values(), strict=True):
            shares = dict(zip(threshold.changes, threshold.shares, strict=True))
            _curve(axes, shares, names.index(resolution.descriptor))
    for axes in panels.ravel():
        axes.axhline(100 * DETECTED, **_DOTTED)
        axes.set_xscale("log")
    for axes, label in zip(panels[-1], _CHANGE_LABELS.values(), strict=True):
        axes.set_xlabel(label)
    _legend(figure, dict(enumerate(names)), f"{DETECTED:.0%}")
    return figure_uri(figure)


def _first(run: Run) -> Calibration:
    """Return one calibration of a run, for what they all share: images, experiments, chance."""
    return next(iter(run.values()))


def _style(index: int) -> dict[str, Any]:
    """Return the color and marker of the descriptor at this place in a run."""
    lap, color = divmod(index, len(PALETTE))
    line = {"color": PALETTE[color], "linestyle": "--" if lap % 2 else "-"}
    return {**line, "marker": "os^Dv"[index % 5], "markersize": 4}


def _curve(axes: Axes, values: Mapping[float, float], index: int) -> None:
    places = sorted(values)
    axes.plot(places, [100 * values[place] for place in places], linewidth=1.3, **_style(index))


def _legend(figure: Figure, names: Mapping[int, str], dotted: str) -> None:
    lines = [*(Line2D([], [], **_style(index)) for index in names), Line2D([], [], **_DOTTED)]
    labels = [*map(_short_label, names.values()), dotted]
    columns = min(len(labels), int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, labels)))))
    figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)


def _short_label(text: str) -> str:
    return literal(text if len(text) <= 28 else f"{text[:13]}…{text[-14:]}")


def _class_ticks(calibration: Calibration) -> tuple[list[int], list[str]]:
    """Return up to 16 ticks. On a large scale, they mark where the Hurst values start over."""
    hurst, names = calibration.collection.hurst, calibration.classes
    places = list(range(len(names)))
    if hurst is not None and len(names) > 16:
        places = np.flatnonzero(hurst == hurst[0]).tolist()
        names = [name.partition("-H")[0] for name in names]
    places = places[:: math.ceil(len(places) / 16)]
    return places, [_short_label(names[place]) for place in places]


def page(survey: Survey, settings: Mapping[str, object] | None = None) -> str:
    """Return one self-contained HTML page; `settings` are listed at its foot."""
    return render(
        "calibration.html",
        overview=overview(survey.runs),
        sections=[_section_of(run) for run in survey.runs],
        resolutions=resolution_table(survey.resolutions),
        detection=plot_detection(survey.resolutions) if survey.resolutions else None,
        settings=settings or {},
    )


def summary(run: Run) -> list[Row]:
    """Return a row per descriptor and one for chance, with each experiment's precision in %."""
    first = _first(run)
    rows = {name: {e: c.precision(e) for e in c.experiments} for name, c in run.items()}
    rows["chance"] = {
        experiment: first.score(experiment).chance for experiment in first.experiments
    }
    return [
        {"descriptor": name, **{key: percent(value) for key, value in row.items()}}
        for name, row in rows.items()
    ]


def overview(runs: Sequence[Run]) -> list[Row]:
    """Return a column per scale: the precision when everything varies."""
    tables = [summary(run) for run in runs]
    scales = [_first(run).scale for run in runs]
    return [
        {"descriptor": rows[0]["descriptor"]}
        | {f"on {scale}": row["all"] for scale, row in zip(scales, rows, strict=True)}
        for rows in zip(*tables, strict=True)
    ]


def score_table(run: Run, measure: str = "precision") -> list[Row]:
    """Return `summary` with intervals, for ``precision`` or ``map``."""
    prefix = "" if measure == "precision" else "map_"
    rows: list[Row] = [{"descriptor": name} for name in (*run, "chance")]
    for row, calibration in zip(rows, run.values(), strict=False):
        for experiment in calibration.experiments:
            score = vars(calibration.score(experiment))
            low, high = map(percent, score[f"{prefix}interval"])
            row[experiment] = f"{percent(score[measure])} ({low}–{high})"
            rows[-1][experiment] = percent(score[f"{prefix}chance"])
    return rows


def difference_table(run: Run) -> list[Row]:
    """Return a row for each descriptor against the next in rank, when everything varies."""
    pairs: dict[str, Row] = {}
    for row in differences(run):
        if row["experiment"] == "all":
            pairs.setdefault(row["descriptor"], row)
    return [
        {
            "descriptor": row["descriptor"],
            "against": row["other"],
            "points": f"{100 * row['difference']:+z.1f}",
            "95 % interval": f"{100 * row['low']:+z.1f} to {100 * row['high']:+z.1f}",
            "verdict": "better" if row["significant"] else "no clear difference",
        }
        for row in pairs.values()
    ]


def robustness_table(run: Run) -> list[Row]:
    """Return the points of precision that each degradation costs, when everything varies."""
    return [
        {"descriptor": name}
        | {change: f"{100 * cost.value:+z.1f}" for change, cost in c.robustness().items()}
        for name, c in run.items()
        if c.degraded
    ]


def resolution_table(resolutions: Sequence[Resolution]) -> list[Row]:
    """Return the smallest changes detected, with their intervals."""
    return [
        {"descriptor": resolution.descriptor, "spread": resolution.spread}
        | {
            _CHANGE_LABELS[kind]: _threshold_text(value)
            for kind, value in resolution.thresholds.items()
        }
        for resolution in sorted(resolutions, key=lambda resolution: resolution.spread)
    ]


def thumbnails(calibration: Calibration) -> list[tuple[str, str]]:
    """Return a thumbnail and the name of some classes, spread over the collection."""
    images = calibration.collection
    firsts = np.unique(images.labels, return_index=True)[1]
    shown = []
    for label in np.unique(np.linspace(0, len(firsts) - 1, _THUMBNAILS).round().astype(int)):
        pixels = images.samples[firsts[label]].load()
        stride = math.ceil(max(pixels.shape[:2]) / 256)
        colors = ColorImage(pixels[::stride, ::stride]).srgb()
        shown.append((image_uri(colors, 256, "jpeg"), images.classes[label]))
    return shown


def percent(share: float) -> str:
    """Return a share in per cent, to one decimal."""
    return f"{round(100 * share, 10):.1f}"


def _threshold_text(threshold: Threshold) -> str:
    def size(value: float) -> str:
        return f"{value:.2g}" if math.isfinite(value) else "none"

    if math.isinf(threshold.value):
        return f"none up to {size(threshold.changes[-1])}"
    if threshold.value == threshold.changes[0]:
        return f"{size(threshold.value)} or less"
    return f"{size(threshold.value)} ({size(threshold.interval[0])}–{size(threshold.interval[1])})"


def _section_of(run: Run) -> dict[str, Any]:
    first = _first(run)
    images = first.collection
    built_in = SCALES.get(first.scale)
    is_built_in = built_in is not None and built_in.references(first.seed) == images.samples
    return {
        "name": first.scale,
        "about": _ABOUT_SCALES[first.scale] if is_built_in else "",
        "images": len(images.samples),
        "classes": len(images.classes),
        "repeats": len(first.results),
        "measure": measure_name(first),
        "samples": thumbnails(first),
        "scores": plot_scores(run),
        "precision": score_table(run),
        "map": score_table(run, "map"),
        "trailing": [name for name, c in run.items() if c.precision() < c.score().baseline],
        "differences": difference_table(run),
        "by_hurst": plot_by_hurst(run) if images.hurst is not None else None,
        "by_offset": plot_by_offset(run) if any(c.offsets for c in run.values()) else None,
        "confusions": plot_confusions(run),
        "confused": [
            {"descriptor": name, "class": query, "mistaken for": other, "share, %": percent(share)}
            for name, calibration in run.items()
            for query, other, share in calibration.confused(count=3)
        ],
        "robustness": robustness_table(run),
    }
