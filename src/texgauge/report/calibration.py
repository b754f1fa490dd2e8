"""The figures of a calibration, each as a ``data:`` address.

The page of a calibration, and the tables that people read.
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


_ABOUT = {
    "paper": "Imitates the published database: 8-bit images from a biased generator, whose mean "
    "colors scatter about their targets.",
    "clean": "The same grid without the bias: exact fractals with exact mean colors.",
    "fine": "Near the limit: small images, and small steps in color, contrast and roughness.",
}
_SHOWN = 12  # sample images


def page(survey: Survey, settings: Mapping[str, object] | None = None) -> str:
    """One self-contained HTML page; `settings` are listed at its foot."""
    return render(
        "calibration.html",
        overview=overview(survey.runs),
        sections=[_section(run) for run in survey.runs],
        resolutions=resolution_table(survey.resolutions),
        detection=detection(survey.resolutions) if survey.resolutions else None,
        settings=settings or {},
    )


def summary(run: Run) -> list[Row]:
    """A row per descriptor and one for chance, with each experiment's precision in per cent."""
    first = next(iter(run.values()))
    rows = {name: {e: c.precision(e) for e in c.experiments} for name, c in run.items()}
    rows["chance"] = {
        experiment: first.score(experiment).chance for experiment in first.experiments
    }
    return [
        {"descriptor": name, **{key: percent(value) for key, value in row.items()}}
        for name, row in rows.items()
    ]


def overview(runs: Sequence[Run]) -> list[Row]:
    """A column per scale: the precision when everything varies."""
    tables = [summary(run) for run in runs]
    scales = [next(iter(run.values())).scale for run in runs]
    return [
        {"descriptor": rows[0]["descriptor"]}
        | {f"on {scale}": row["all"] for scale, row in zip(scales, rows, strict=True)}
        for rows in zip(*tables, strict=True)
    ]


def score_table(run: Run, measure: str = "precision") -> list[Row]:
    """`summary` with intervals, for ``precision`` or ``map``."""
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
    """Each descriptor against the next in rank, when everything varies."""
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
    """The points of precision that each degradation costs, when everything varies."""
    return [
        {"descriptor": name}
        | {change: f"{100 * found.value:+z.1f}" for change, found in c.robustness().items()}
        for name, c in run.items()
        if c.degraded
    ]


def resolution_table(resolutions: Sequence[Resolution]) -> list[Row]:
    """The smallest changes detected, with their intervals."""
    return [
        {"descriptor": found.descriptor, "spread": found.spread}
        | {CHANGES[kind]: _threshold(each) for kind, each in found.thresholds.items()}
        for found in sorted(resolutions, key=lambda found: found.spread)
    ]


def samples(calibration: Calibration) -> list[tuple[str, str]]:
    """A thumbnail and the name of some classes, spread over the collection."""
    images = calibration.collection
    firsts = np.unique(images.labels, return_index=True)[1]
    shown = []
    for label in np.unique(np.linspace(0, len(firsts) - 1, _SHOWN).round().astype(int)):
        pixels = images.samples[firsts[label]].load()
        stride = math.ceil(max(pixels.shape[:2]) / 256)
        colors = ColorImage(pixels[::stride, ::stride]).srgb()
        shown.append((image_uri(colors, 256, "jpeg"), images.classes[label]))
    return shown


def percent(share: float) -> str:
    """A share in per cent, to one decimal."""
    return f"{round(100 * share, 10):.1f}"


def _threshold(found: Threshold) -> str:
    def size(value: float) -> str:
        return f"{value:.2g}" if math.isfinite(value) else "none"

    if math.isinf(found.value):
        return f"none up to {size(found.changes[-1])}"
    if found.value == found.changes[0]:
        return f"{size(found.value)} or less"
    return f"{size(found.value)} ({size(found.interval[0])}–{size(found.interval[1])})"


def _section(run: Run) -> dict[str, Any]:
    first = next(iter(run.values()))
    images = first.collection
    built_in = SCALES.get(first.scale)
    is_built_in = built_in is not None and built_in.references(first.seed) == images.samples
    return {
        "name": first.scale,
        "about": _ABOUT[first.scale] if is_built_in else "",
        "images": len(images.samples),
        "classes": len(images.classes),
        "repeats": len(first.results),
        "measure": measure_name(first),
        "samples": samples(first),
        "scores": scores(run),
        "precision": score_table(run),
        "map": score_table(run, "map"),
        "trailing": [name for name, c in run.items() if c.precision() < c.score().baseline],
        "differences": difference_table(run),
        "by_hurst": by_hurst(run) if images.hurst is not None else None,
        "by_offset": by_offset(run) if any(c.offsets for c in run.values()) else None,
        "confusions": confusions(run),
        "confused": [
            {"descriptor": name, "class": query, "mistaken for": found, "share, %": percent(share)}
            for name, calibration in run.items()
            for query, found, share in calibration.confused(count=3)
        ],
        "robustness": robustness_table(run),
    }
