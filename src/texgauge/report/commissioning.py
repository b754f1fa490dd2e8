"""The part of a check's page that an auditor reads: errors, detection and repeatability."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from matplotlib.ticker import NullFormatter, PercentFormatter

from texgauge.core.types import Row
from texgauge.inspection import commissioning
from texgauge.inspection import parameters as params
from texgauge.inspection.commissioning import OperatingPoint, Repeats, Shot
from texgauge.inspection.evaluation import Rate
from texgauge.inspection.job import CheckJob
from texgauge.inspection.verdict import UNUSABLE
from texgauge.report.page import PALETTE, figure_uri, new_figure

#: The table of settings has those of these rates that the reference has enough parts for.
_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_MAX_ROWS = 500


def trial_values(job: CheckJob, shots: Sequence[Shot]) -> Row:
    """Return what the template ``commissioning.html`` shows. Files are read anew."""
    shots = commissioning.identify_parts(job, shots)
    good, defective = ([s for s in shots if s.is_defective == flag] for flag in (False, True))
    return {
        "good": _count(good),
        "defective": _count(defective),
        "samples": sum(shot.is_sample for shot in good),
        "errors": _errors(job, shots) if good and defective else None,
        "spots": _spots(job, shots) if defective else None,
        "repeats": _repeats(commissioning.repeats(job, shots), job.reference.unit),
    }


def _count(shots: Sequence[Shot]) -> Row:
    return {"images": len(shots), "parts": len(commissioning.by_part(shots))}


def _errors(job: CheckJob, shots: Sequence[Shot]) -> Row:
    in_use = job.reference.threshold
    settings = {in_use: "in use"}
    for rate in _RATES:
        with suppress(ValueError):  # The reference has too few parts for this rate.
            settings.setdefault(job.reference.at_rate(rate).threshold, f"--false-reject {rate:g}")
    scores = {shot.row["score"] for shot in shots if shot.row["score"] < UNUSABLE / 2 * in_use}
    points = commissioning.operating_points(shots, sorted({*scores, *settings}))

    def line(point: OperatingPoint) -> Row:
        return {
            "threshold": f"{point.threshold:.4g}",
            "false rejects": _with_interval(point.false_rejects),
            "escapes": _with_interval(point.escapes),
        }

    chosen = [point for point in points if point.threshold in settings]
    return {
        "figure": _errors_uri(points, in_use),
        "settings": [{"setting": settings[point.threshold]} | line(point) for point in chosen],
        "all": [line(point) for point in points[:: -(-len(points) // _MAX_ROWS)]],
    }


def _errors_uri(points: Sequence[OperatingPoint], in_use: float) -> str:
    figure = new_figure(9, 3.2)
    axes = figure.subplots()
    thresholds, *curves = zip(*points, strict=True)
    for rates, label, color in zip(curves, ("false rejects", "escapes"), PALETTE, strict=False):
        low, high = np.transpose([rate.interval for rate in rates])
        axes.fill_between(thresholds, low, high, step="post", color=color, alpha=0.18, linewidth=0)
        shares = [rate.share for rate in rates]
        axes.step(thresholds, shares, where="post", color=color, label=label)
    axes.axvline(in_use, color="#1c2329", linewidth=0.8, label="threshold in use")
    axes.set(xscale="log", xlabel="Threshold", ylabel="Share of parts", ylim=(-0.02, 1.02))
    # Scores span decades, and what matters is near the threshold in use.
    left, right = axes.get_xlim()
    axes.set_xlim(max(left, in_use / 10), min(right, in_use * 30))
    axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure_uri(figure)


def _spots(job: CheckJob, shots: Sequence[Shot]) -> list[Row]:
    lines = []
    for diameter, rates in commissioning.spot_detection(job, shots).items():
        size = f"{diameter} pixels"
        if pixel_size := job.reference.pixel_size:
            size = f"{diameter * pixel_size:.3g} mm ({size})"
        cells = {
            f"ΔE {delta_e}": (rate.share, "{:.0%} to {:.0%}".format(*rate.interval))
            for delta_e, rate in zip(params.TRIAL_DELTA_ES, rates, strict=True)
        }
        lines.append({"size": size, "parts": rates[0].trials, "cells": cells})
    return lines


def _repeats(parts: Sequence[Repeats], unit: str) -> Row | None:
    if not parts:
        return None

    def line(part: Repeats) -> Row:
        ratios = [shot.row["score"] / shot.row["threshold"] for shot in part.shots]
        return {
            "first photograph": part.shots[0].row["file"],
            "named as defective": "yes" if part.shots[0].is_defective else "no",
            "failed": f"{part.failed:,} of {len(part.shots):,}",
            "score / threshold": _span([ratio for ratio in ratios if ratio < UNUSABLE / 2]),
            "with a defect": len(part.lengths),
            f"longest defect, {unit}": _span(part.lengths),
        }

    return {
        "agreement": _with_interval(Rate(sum(part.agrees for part in parts), len(parts))),
        "variation": commissioning.pooled_variation([part.lengths for part in parts]),
        "sized": sum(len(part.lengths) > 1 for part in parts),
        "parts": len(parts),
        "table": [line(part) for part in sorted(parts, key=lambda part: part.agrees)[:_MAX_ROWS]],
    }


def _with_interval(rate: Rate) -> str:
    low, high = rate.interval
    counts = f"{round(rate.events, 1):g} of {rate.trials:,}"
    return f"{counts}: {rate.share:.1%} ({low:.1%} to {high:.1%})"


def _span(values: Sequence[float]) -> str | None:
    ends = (min(values), max(values)) if values else ()
    return " to ".join(dict.fromkeys(f"{end:,.{2 * (end < 100)}f}" for end in ends)) or None
