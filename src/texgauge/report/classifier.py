"""The page of a classifier, and the figure of a segmentation."""

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from texgauge.classification.discriminant import probabilities
from texgauge.classification.segmentation import Segmentation
from texgauge.classification.training import Training
from texgauge.core.types import Array
from texgauge.report.maps import add_scale_bar
from texgauge.report.page import PALETTE, figure_uri, image_uri, literal, new_figure, render

_MISTAKES, _SHOWN = 18, 4
#: With more classes than this, the confusion matrix has no numbers.
_MAX_NUMBERED = 15


def classifier_page(training: Training) -> str:
    model, held = training.classifier, training.held_out
    values: dict[str, object] = {"model": model, "confusion": None}
    labels = held.labels[:: len(held.labels) // len(training.names)]
    values["classes"] = [
        (name, count, [_picture(training, n) for n in np.flatnonzero(labels == label)[:_SHOWN]])
        for label, (name, count) in enumerate(zip(model.classes, model.examples, strict=True))
    ]
    if model.confusion is not None:
        chances = probabilities(held.squares, model.temperature).mean(axis=0)
        given, sure = chances.argmax(axis=1), chances.max(axis=1)
        wrong = [n for n in np.argsort(-sure) if given[n] != labels[n]]
        values |= {
            "confusion": figure_uri(_confusion(model.confusion, model.classes)),
            "curve": figure_uri(_curve(training.learning_curve(), len(model.classes))),
            "wrong": len(wrong),
            "unknown": (held.strangeness > model.limit).mean(),
            "mistakes": [
                (*_picture(training, n), model.classes[labels[n]], model.classes[given[n]], sure[n])
                for n in wrong[:_MISTAKES]
            ],
        }
    return render("classifier.html", **values)


def segmentation_figure(found: Segmentation, overview: Array | None, title: str) -> Figure:
    """Draw the image, and beside it the classes over its gray, with their areas in a legend."""
    rows, cols = found.stored_shape
    aspect, areas = float(np.clip(rows / cols, 0.2, 2)), found.areas
    side = 4.5 / max(aspect, 1)
    figure = new_figure(
        max(2 * side + 0.4, 7), side * aspect + 0.8 + 0.25 * -(-len(areas) // 2), 150
    )
    plain, painted = figure.subplots(1, 2)
    frame = (0, cols, rows, 0)
    if overview is not None:
        plain.imshow(overview, extent=frame)
        painted.imshow(overview.mean(axis=2), cmap="gray", extent=frame, vmin=0, vmax=1)
    colors = to_rgba_array(["none", *found.colors]) * [1, 1, 1, 0.65]
    skip = max(found.labels.shape) // 2000 + 1
    height, width = np.multiply(found.labels.shape, found.step) * (rows, cols) / found.shape
    shown = colors[found.numbers[::skip, ::skip]]
    painted.imshow(shown, extent=(0, width, height, 0), interpolation="nearest")
    for axes in (plain, painted):
        axes.set(xticks=[], yticks=[], xlim=frame[:2], ylim=frame[2:])
    add_scale_bar(plain, cols, found.stored_spacing and found.stored_spacing[1])
    entries = [
        f"{row['class']}: {row['share']:.1%}"
        + (f", {row['area_mm2']:.3g} mm²" if row["area_mm2"] is not None else "")
        for row in areas
    ]
    handles = [Patch(color=color) for color in found.colors]
    figure.legend(
        handles, map(literal, entries), loc="outside lower center", ncols=2, frameon=False
    )
    figure.suptitle(literal(title))
    return figure


def _picture(training: Training, example: int) -> tuple[str, str]:
    return image_uri(training.pictures[example]), training.names[example]


def _confusion(shares: Array, classes: list[object]) -> Figure:
    side = float(np.clip(0.45 * len(classes) + 2.2, 4, 10))
    figure = new_figure(side, side)
    axes, names = figure.subplots(), [literal(str(name)[:24]) for name in classes]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="named as", ylabel="true class")
    axes.tick_params(labelsize=9 if len(classes) <= 30 else 6)
    for (row, col), share in np.ndenumerate(shares if len(classes) <= _MAX_NUMBERED else []):
        if share:
            color = "white" if share > 0.5 else "black"
            axes.text(col, row, f"{100 * share:.0f}", ha="center", va="center", color=color)
    return figure


def _curve(accuracies: dict[int, float], classes: int) -> Figure:
    figure = new_figure(4.5, 3.3)
    axes, counts = figure.subplots(), list(accuracies)
    axes.plot(counts, [100 * share for share in accuracies.values()], "o-", color=PALETTE[0])
    axes.axhline(100 / classes, color=PALETTE[-1], ls=":", label="chance")
    axes.set(xscale="log", ylim=(0, 103), xlabel="subjects a class", ylabel="balanced accuracy (%)")
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.legend(frameon=False, loc="lower right")
    return figure
