"""The page of a calibration, and the tables that people read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from texgauge.calibration.resolution import Resolution, Threshold
from texgauge.calibration.results import Calibration
from texgauge.calibration.scales import SCALES
from texgauge.calibration.survey import Survey, differences
from texgauge.core.color import ColorImage
from texgauge.core.types import Row
from texgauge.report import calibration_figures as figures
from texgauge.report.calibration_figures import Run
from texgauge.report.page import image_uri, render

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
        detection=figures.detection(survey.resolutions) if survey.resolutions else None,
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
        | {figures.CHANGES[kind]: _threshold(each) for kind, each in found.thresholds.items()}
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
        "measure": figures.measure_name(first),
        "samples": samples(first),
        "scores": figures.scores(run),
        "precision": score_table(run),
        "map": score_table(run, "map"),
        "trailing": [name for name, c in run.items() if c.precision() < c.score().baseline],
        "differences": difference_table(run),
        "by_hurst": figures.by_hurst(run) if images.hurst is not None else None,
        "by_offset": figures.by_offset(run) if any(c.offsets for c in run.values()) else None,
        "confusions": figures.confusions(run),
        "confused": [
            {"descriptor": name, "class": query, "mistaken for": found, "share, %": percent(share)}
            for name, calibration in run.items()
            for query, found, share in calibration.confused(count=3)
        ],
        "robustness": robustness_table(run),
    }
