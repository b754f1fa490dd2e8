"""Inspection in a few seconds: learn from generated tiles, then check faulty ones."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.color import quantize
from texgauge.core.types import Array, Row
from texgauge.report.inspection_figures import heat_uri, outlines_uri
from texgauge.runs.learning import learn
from texgauge.synthesis.color import color_fbm

_SIDE, _FRAME, _SAMPLES = 96, 144, 39


class InspectionDemo(NamedTuple):
    #: For each tile: ``surface``, ``passed``, ``reason``, ``score`` and ``message``.
    rows: list[Row]
    #: For each row, its heat map over the photograph, as a ``data:`` address.
    figures: list[str]
    #: A row for each defect of a tile that has several, and that tile with their outlines.
    defects: list[Row]
    outlines: str


def inspection_demo() -> InspectionDemo:
    """Tiles that lie anywhere on a plain table; the same on every run."""
    rng = np.random.default_rng(0)

    def tile(redder: float = 0, contrast: float = 1, hurst: float = 0.5) -> Array:
        mean = rng.normal((55, 14 + redder, 20), 0.2)
        covariance = np.diag(np.square(contrast * np.array([5, 2, 2])))
        return color_fbm(_SIDE, hurst, mean, covariance, rng=rng)

    def photograph(surface: Array) -> Array:
        frame = rng.normal(0.88, 0.004, (_FRAME, _FRAME, 3))
        top, left = rng.integers(8, _FRAME - _SIDE - 8, 2)
        frame[top : top + _SIDE, left : left + _SIDE] = surface
        return quantize(frame)

    reference = learn([photograph(tile()) for _ in range(_SAMPLES)], pixel_size=0.25)
    scratched, pitted = tile(), tile()
    scratched[np.arange(25, 60), np.arange(30, 65)] += 0.08
    pitted[60:64, 34:38] -= 0.1
    images = {
        "good": photograph(tile()),
        "redder by ΔE 2": photograph(tile(redder=2)),
        "contrast × 1.2": photograph(tile(contrast=1.2)),
        "H − 0.15": photograph(tile(hurst=0.35)),
        "scratched": photograph(scratched),
        "pitted": photograph(pitted),
        "out of focus": ndimage.gaussian_filter(photograph(tile()), (0.8, 0.8, 0)),
    }
    verdicts = {name: reference.check(image) for name, image in images.items()}
    cells = ("passed", "reason", "score", "message")
    damaged = tile()
    damaged[np.arange(30, 80) // 2, np.arange(20, 70)] += 0.12
    damaged[70:74, 20:24] -= 0.2
    damaged[np.hypot(*(np.indices((_SIDE, _SIDE)) - 70)) < 5] -= (0.02, 0.15, 0.1)
    several = reference.check(damaged := photograph(damaged))
    return InspectionDemo(
        [{"surface": n, **{cell: getattr(v, cell) for cell in cells}} for n, v in verdicts.items()],
        [heat_uri(images[name], verdict) for name, verdict in verdicts.items()],
        [
            {"defect": number, "kind": each.kind, "x": each.box.x, "y": each.box.y}
            | {name: getattr(each, name) for name in ("length_mm", "area_mm2", "delta_e")}
            for number, each in enumerate(several.defects, 1)
        ],
        outlines_uri(damaged, several),
    )
