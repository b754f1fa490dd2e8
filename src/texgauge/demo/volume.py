"""Two volumes whose slices have one texture, and which only cubes tell apart."""

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array, Row
from texgauge.entropy.registry import measure
from texgauge.report.page import image_uri

_SIDE, _GRAIN, _ZOOM = 48, 1.5, 3


def volume_demo() -> tuple[list[Row], dict[str, str]]:
    """A row for each volume, and cuts through them as ``data:`` addresses."""
    rng = np.random.default_rng(0)
    whole = ndimage.gaussian_filter(rng.normal(size=(_SIDE,) * 3), _GRAIN, mode="wrap")
    ball = np.linalg.norm(np.indices(whole.shape) - (_SIDE - 1) / 2, axis=0) < _SIDE / 2
    rows: list[Row] = []
    cuts = {}
    for name, volume in {"grains": whole, "slices shuffled": rng.permutation(whole)}.items():
        flat, cubes = (measure(volume, "dispersion", m=(n, 2, 2), mask=ball) for n in (1, 2))
        rows.append({"volume": name, "flat templates": flat.value, "cubes": cubes.value})
        shown = np.where(ball, volume, np.nan)
        cuts[f"{name}: a slice"] = _cut_uri(shown[_SIDE // 2])
        cuts[f"{name}: across the slices"] = _cut_uri(shown[:, _SIDE // 2])
    return rows, cuts


def _cut_uri(plane: Array) -> str:
    return image_uri(plane.repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1))
