"""What the experiments of the entropy paper share: their results, photographs and plots."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from skimage import data as samples

from texgauge.core.gray import to_gray
from texgauge.core.types import Array, Row
from texgauge.entropy.registry import measure
from texgauge.io.discovery import find_images
from texgauge.io.reading import read_image
from texgauge.report.page import PALETTE, figure_uri, new_figure


class Claim(NamedTuple):
    published: str
    #: This is `None` if the claim could not be tested.
    holds: bool | None
    ours: str


@dataclass(frozen=True)
class Experiment:
    title: str
    method: str
    claims: list[Claim]
    table: list[Row] = field(default_factory=list)
    figure: str | None = None


@dataclass(frozen=True)
class Context:
    """What every experiment is given. They draw from `rng` in turn, so their order matters."""

    #: The folder that may hold collections of photographs.
    data: Path | None
    draws: int
    rng: np.random.Generator


def entropies(images: Iterable[Array], name: str = "distribution", **options: Any) -> Array:
    return np.array([measure(image, name, **options).value for image in images])


def rises(values: Iterable[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def format_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3f}" for value in values)


def sample_photograph(name: str) -> Array:
    """Return one of the photographs that ship inside scikit-image, in gray."""
    return to_gray(getattr(samples, name)())


def read_collection(data: Path | None, name: str) -> dict[str, list[Array]]:
    """Read the gray images in ``data/name``, if it exists, by subfolder or else by file."""
    images: dict[str, list[Array]] = {}
    if data is not None and (data / name).is_dir():
        for entry in find_images(data / name).entries:
            images.setdefault(Path(entry.relative).parts[0], []).append(
                to_gray(read_image(entry.path))
            )
    return images


class Panel(NamedTuple):
    title: str
    x: Sequence[Any]
    #: For each curve, values by x and draw.
    series: Mapping[str, Array]


def plot_curves(panels: Sequence[Panel], x_label: str, y_label: str) -> str:
    """Draw means with their deviations, in up to four panels a row."""
    cols = min(len(panels), 4)
    rows = math.ceil(len(panels) / cols)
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
